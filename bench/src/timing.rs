//! How work is timed.
//!
//! A GPU's clock follows its load. An H100's sinks to a sixth of its top within a fraction of a
//! second of idling, as it does while the host makes rays or checks answers. So every tracer on the
//! device is timed only once the same [`Heater`] has brought the clock back up.

use std::time::{Duration, Instant};

use anyhow::Result;

/// The longest wait for the device; a large build on a software device takes minutes.
pub const GPU_TIMEOUT: Duration = Duration::from_secs(600);

/// Returns once the device's clock is up.
pub type Heater = dyn Fn() -> Result<()>;

#[derive(Clone, Copy)]
pub struct Timing<'a> {
    /// Timed runs, of which the median counts. With none, the warm-up's time does.
    pub runs: u32,
    /// The heater, and how long a kernel then runs before it is timed.
    pub heater: Option<(&'a Heater, Duration)>,
}

impl Timing<'_> {
    /// For work whose time does not matter.
    pub const ONCE: Self = Self { runs: 0, heater: None };

    pub fn at_most(self, runs: u32) -> Self {
        Self { runs: self.runs.min(runs), ..self }
    }

    /// The seconds that `run` reports, when it runs back to back from the warm-up on.
    pub fn kernel(self, mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
        if let Some((heat, warm_up)) = self.heater {
            // The first run may compile a kernel, while the clock sinks.
            run()?;
            heat()?;
            median_over(warm_up, &mut run)?;
        }
        self.median(run)
    }

    /// The seconds that `run` reports, where runs are too short or far apart to hold the clock up.
    pub fn build(self, mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
        self.median(|| self.heater.map_or(Ok(()), |(heat, _)| heat()).and_then(|()| run()))
    }

    /// The seconds that `run` reports after one warm-up, with no regard to the device.
    pub fn median(self, mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
        let warm_up = run()?;
        Ok(middle((0..self.runs).map(|_| run()).collect::<Result<_>>()?).unwrap_or(warm_up))
    }
}

fn middle(mut seconds: Vec<f64>) -> Option<f64> {
    seconds.sort_by(f64::total_cmp);
    seconds.get(seconds.len() / 2).copied()
}

/// The median of what `run` reports when it is repeated for `time`.
pub fn median_over(time: Duration, mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
    let (start, mut seconds) = (Instant::now(), Vec::new());
    while seconds.is_empty() || start.elapsed() < time {
        seconds.push(run()?);
    }
    Ok(middle(seconds).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_leaves_out_the_warm_up() {
        let median = |runs| {
            let mut times = [100.0, 3.0, 1.0, 2.0].into_iter();
            Timing { runs, heater: None }.kernel(|| Ok(times.next().unwrap())).unwrap()
        };
        assert_eq!((median(3), median(0)), (2.0, 100.0));
    }
}
