//! A slice or a build on its way through the scheduler.

use std::{
    os::fd::OwnedFd,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use raycastd_backend::{DeviceMemory, Key, Report, SLICE_STEP, Slice, Summary};
use tokio::sync::oneshot;

use super::arena::{Block, Slot};
use crate::{
    error::{Error, Result},
    fault::Fault,
    loss::Loss,
    store::{Geometry, SharedRegion},
};

pub enum Command {
    Run(Box<Work>),
    Free(Key),
    Inject(Fault, oneshot::Sender<Result<()>>),
}

/// A slice and the memory that it touches. The default has no slice, and only builds.
#[derive(Default)]
pub struct Payload {
    pub slice: Option<Slice>,
    pub slot: Option<Slot>,
    pub regions: Vec<Arc<SharedRegion>>,
    /// The request's arrays that are read where they arrived.
    pub arrays: Vec<Bytes>,
    /// The part of a round that the slice is expected to take.
    pub cost: f32,
    /// How long the scheduler should poll for it.
    pub polling: Duration,
}

impl Payload {
    pub(super) fn is_divisible(&self) -> bool {
        self.slice.as_ref().is_some_and(|slice| slice.query.ray_count() > SLICE_STEP)
    }
}

/// The scheduler owns this, and so the memory, until the device is done with it or the worker has
/// been reaped, whatever becomes of the caller.
pub struct Work {
    pub job: Key,
    pub client: Arc<str>,
    pub geometry: Arc<Geometry>,
    pub payload: Payload,
    /// Those of the payload's slot and arrays.
    pub blocks: Vec<Arc<Block>>,
    /// Its turn in the background is over, so what it still lacks is built with its round.
    pub has_had_builds: bool,
    /// It was in flight during a loss, so it runs alone.
    pub suspect: bool,
    /// The epoch in which its slot was filled.
    pub epoch: u64,
    pub queued: Instant,
    pub reply: Option<oneshot::Sender<Verdict>>,
}

#[derive(Default)]
pub struct Done {
    pub report: Report,
    /// Of a build.
    pub summary: Summary,
    /// Whether an earlier attempt was lost, which may have written a part of its results.
    pub was_repeated: bool,
    pub slot: Option<Slot>,
}

/// Why work gave no result.
pub enum Failure {
    /// The same rays may succeed in smaller slices.
    TooLarge(Error),
    Failed(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub enum Verdict {
    Done(Done),
    /// It was filled before a loss, and has to be filled again.
    Stale,
    /// Others hold the device memory that it needs.
    Crowded,
    /// It was in flight during a loss.
    Lost(Loss),
    Failed(Failure),
}

impl Work {
    pub fn answer(&mut self, verdict: Verdict) {
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(verdict);
        }
    }

    /// The memory that the worker must have attached for its slice.
    pub fn memories(&self) -> impl Iterator<Item = (Key, &Arc<OwnedFd>, Option<DeviceMemory>)> {
        let regions = self.payload.regions.iter();
        let regions = regions.map(|region| (region.key.get(), &region.file, region.device));
        regions.chain(self.blocks.iter().map(|block| (block.key(), &block.file, None)))
    }

    /// Whether it may write to memory that is not the daemon's own.
    pub fn writes_to_client(&self) -> bool {
        let is_shared = |key| self.payload.regions.iter().any(|region| region.key.get() == key);
        let mut outputs = self.payload.slice.iter().flat_map(|slice| &slice.outputs);
        self.geometry.is_shared() || outputs.any(|output| is_shared(output.memory))
    }

    /// Whether the caller has gone, or has taken back memory that this needs.
    pub fn is_abandoned(&self) -> bool {
        self.reply.as_ref().is_none_or(oneshot::Sender::is_closed)
            || self.geometry.is_orphan()
            || self.payload.regions.iter().any(|region| region.is_detached())
    }
}
