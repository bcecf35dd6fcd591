//! A slice or a build on its way through the scheduler.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use raycastd_engine::{Report, Slice};
use tokio::sync::oneshot;

use super::{Failure, Fault, Slot, process::Loss};
use crate::{
    error::Result, query::SLICE_STEP, regions::SharedRegion, store::Geometry, worker::Key,
};

pub enum Command {
    Run(Box<Work>),
    Free(Key),
    Inject(Fault, oneshot::Sender<Result<()>>),
}

/// A slice and the memory that it touches. The default has no slice, and only builds.
#[derive(Default)]
pub struct Load {
    pub slice: Option<Slice>,
    pub slot: Option<Slot>,
    pub regions: Vec<Arc<SharedRegion>>,
    /// The request's arrays that are read where they arrived.
    #[expect(dead_code, reason = "they are only kept")]
    pub arrays: Vec<Bytes>,
    /// The part of a round that the slice is expected to take.
    pub cost: f32,
    /// How long the scheduler should stay awake for it.
    pub awake: Duration,
}

impl Load {
    pub(super) fn is_divisible(&self) -> bool {
        self.slice.as_ref().is_some_and(|slice| u64::from(slice.ray_count) > SLICE_STEP)
    }
}

/// The scheduler owns this, and so the memory, until the device is done with it or the worker has
/// been reaped, whatever becomes of the caller.
pub struct Work {
    pub job: Key,
    pub client: Arc<str>,
    pub geometry: Arc<Geometry>,
    pub load: Load,
    /// It was in flight during a loss, so it runs alone.
    pub suspect: bool,
    /// The epoch in which its slot was filled.
    pub epoch: u64,
    pub queued: Instant,
    pub reply: Option<oneshot::Sender<Verdict>>,
}

pub struct Done {
    pub report: Report,
    pub slot: Option<Slot>,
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

    /// Whether the caller has gone, or has taken back memory that this needs.
    pub fn is_abandoned(&self) -> bool {
        self.reply.as_ref().is_none_or(oneshot::Sender::is_closed)
            || self.load.regions.iter().any(|region| region.is_detached())
    }
}
