//! One step of a job.

use raycastd_backend::{Report, Result};
use raycastd_gpu::CommandList;

use crate::gpu::Gpu;

/// A pass may read what those before it wrote. It is recorded again, in the next round, unless it
/// and all before it were done.
pub(super) trait Pass {
    /// Adds what needs no other pass, to the start of the round.
    fn begin(&mut self, _: &mut Gpu, _: &mut CommandList) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()>;

    /// Adds what no other pass needs, to the end of the round.
    fn end(&mut self, _: &mut CommandList) {}

    /// Whether it is likely to be done after this round, so that later passes are worth recording.
    fn may_end(&self) -> bool {
        true
    }

    /// Takes in a round that has ended, and says whether the pass is done.
    fn advance(&mut self, _: &mut Report) -> bool {
        true
    }
}

/// A pass that is only its commands.
pub(super) fn commands(
    record: impl FnMut(&mut Gpu, &mut CommandList) -> Result<()> + 'static,
) -> Box<dyn Pass> {
    Box::new(record)
}

impl<F: FnMut(&mut Gpu, &mut CommandList) -> Result<()>> Pass for F {
    fn record(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        self(gpu, list)
    }
}

/// Keeps the passes after it from running until those before it are done, so that they run once.
pub(super) struct EndOfRound;

impl Pass for EndOfRound {
    fn record(&mut self, _: &mut Gpu, _: &mut CommandList) -> Result<()> {
        Ok(())
    }

    fn may_end(&self) -> bool {
        false
    }
}
