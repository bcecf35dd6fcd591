//! A task that takes one chunk after another from the caller's arrays to the daemon and back.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
};

use tokio::sync::{Semaphore, oneshot};

use super::{
    batch::ChunkCopier, exchange::Exchange, plan::Plan, request_stream::RequestStreamer,
    scoped_borrow::Borrower, tasks::Tasks,
};
use crate::{Result, process::copiers, shared::Slot};

/// Enough to keep a lone connection busy. With more, results wait in its socket and go cold.
const LEAST_FOR_WIRE: usize = 4;
/// A chunk takes two of the 56 slots that a daemon lends a client, or else goes through its heap.
const MOST_IN_LENT_SLOTS: usize = 24;
const FOR_SLOTS: usize = 8;
/// The slots to fill at a time. With more, the first would leave later.
const SLOTS_FILLING: usize = 2;

pub(super) struct Sender {
    /// The connection that it tries first, on whose thread it runs.
    lane: usize,
    exchange: Exchange,
    borrower: Borrower,
    /// The turns at filling, if chunks go through slots.
    filling: Option<Arc<Semaphore>>,
}

impl Sender {
    /// Starts one for each chunk that may be in flight.
    pub fn start_all(tasks: &mut Tasks<()>, exchange: &Exchange, plan: &Plan, borrower: &Borrower) {
        let pool = &exchange.session.pool;
        let (chunk_rays, most) = match plan.slot_rays {
            Some(rays) => (rays, FOR_SLOTS),
            None => (plan.wire_rays, for_wire(pool.width())),
        };
        let filling = plan.slot_rays.map(|_| Arc::new(Semaphore::new(SLOTS_FILLING)));
        let mut feeders = HashMap::new();
        let sender = |_| {
            let lane = pool.claim();
            let streamer =
                feeders.entry(lane).or_insert_with(|| RequestStreamer::new(borrower.clone()));
            let exchange =
                Exchange { lane: Some(lane), streamer: Some(streamer.clone()), ..exchange.clone() };
            Self { lane, exchange, borrower: borrower.clone(), filling: filling.clone() }
        };
        // All claim their lanes before any is at work, which would make its lane look busier.
        let count = plan.query.ray_count().div_ceil(chunk_rays).min(most as u64);
        for sender in (0..count).map(sender).collect::<Vec<_>>() {
            tasks.spawn(sender.lane, async move { sender.run().await.unwrap_or(Ok(())) });
        }
    }

    /// `None` when there is nothing more that it can send.
    async fn run(&self) -> Option<Result<()>> {
        let memory = self.exchange.session.memory.as_ref().zip(self.filling.as_ref());
        loop {
            let (turn, slot) = match memory {
                Some((memory, filling)) => (filling.acquire().await.ok(), memory.slot().await),
                None => (None, None),
            };
            let (chunk, slot) =
                self.copy(slot.is_some(), slot, |batch, slot| batch.fill(slot, true)).await?;
            drop(turn);
            let Some(chunk) = chunk else {
                self.exchange.session.put_back(slot);
                return None;
            };
            let answer = match self.exchange.run(&chunk).await.transpose()? {
                Ok(answer) => answer,
                Err(error) => return Some(Err(error)),
            };
            let is_long = slot.is_some() && chunk.written().next().is_some();
            let (emptied, slot) = self
                .copy(is_long, slot, move |batch, slot| {
                    batch.copy_results(&chunk, slot.as_deref(), answer)
                })
                .await?;
            self.exchange.session.put_back(slot);
            if emptied.is_err() {
                return Some(emptied);
            }
        }
    }

    /// The copiers share a long copy, which is one to or from a slot.
    async fn copy<T: Send + 'static>(
        &self,
        is_long: bool,
        mut slot: Option<Slot>,
        copy: impl FnOnce(&dyn ChunkCopier, Option<&mut Slot>) -> T + Send + 'static,
    ) -> Option<(T, Option<Slot>)> {
        let batch = self.borrower.borrow().await?;
        let copy = move || (copy(&*batch, slot.as_mut()), slot);
        if !is_long {
            return Some(copy());
        }
        let (sender, outcome) = oneshot::channel();
        copiers().spawn(move || _ = sender.send(catch_unwind(AssertUnwindSafe(copy))));
        let outcome = outcome.await.expect("the copiers never stop");
        Some(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

/// Each connection has a chunk going, one being traced and one coming back, as far as slots allow.
/// It needs two, for one to move while the other is traced.
fn for_wire(connections: usize) -> usize {
    (3 * connections).clamp(LEAST_FOR_WIRE, MOST_IN_LENT_SLOTS).max(2 * connections)
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.exchange.session.pool.give_up(self.lane);
    }
}
