//! Timing work on the host.

use std::time::Instant;

use anyhow::Result;
use cpu_time::ProcessTime;

use crate::flags::Clock;

impl Clock {
    /// The seconds that `work` takes on this many threads.
    pub fn time<T>(self, threads: usize, work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
        let (wall, processor) = (Instant::now(), ProcessTime::try_now()?);
        let value = work()?;
        Ok(match self {
            Self::Wall => (wall.elapsed().as_secs_f64(), value),
            Self::Processor => (processor.try_elapsed()?.as_secs_f64() / threads as f64, value),
        })
    }
}
