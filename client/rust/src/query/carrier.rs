//! A task that takes one chunk after another from the caller's arrays to the daemon and back.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
};

use tokio::sync::{Semaphore, mpsc::Sender, oneshot};

use super::{
    batch::Copying, feed::Feeder, flight::Flight, inbox::Finished, loan::Borrower, plan::Plan,
};
use crate::{
    Result,
    net::{Content, Session},
    process::copiers,
    shared::Slot,
};

/// Enough to keep a lone connection busy. With more, results wait in its socket and go cold.
const LEAST_FOR_WIRE: usize = 4;
/// A chunk takes two of the 56 slots that a daemon lends a client, or else goes through its heap.
const MOST_IN_LENT_SLOTS: usize = 24;
const FOR_SLOTS: usize = 8;
/// The slots to fill at a time. With more, the first would leave later.
const SLOTS_FILLING: usize = 2;

pub(super) struct Carrier {
    /// The connection that it tries first, on whose thread it runs.
    pub lane: usize,
    pub feeder: Arc<Feeder>,
    pub borrower: Borrower,
    session: Arc<Session>,
    content: Arc<Content>,
    outbox: Sender<Finished>,
    /// The turns at filling, if chunks go through slots.
    filling: Option<Arc<Semaphore>>,
}

impl Carrier {
    /// Starts one for each chunk that may be in flight.
    pub fn launch(
        flight: &mut Flight<()>,
        session: &Arc<Session>,
        content: &Arc<Content>,
        plan: &Plan,
        borrower: &Borrower,
        outbox: Sender<Finished>,
    ) {
        let (chunk_rays, most) = match plan.slot_rays {
            Some(rays) => (rays, FOR_SLOTS),
            None => (plan.wire_rays, for_wire(session.pool.width())),
        };
        let filling = plan.slot_rays.map(|_| Arc::new(Semaphore::new(SLOTS_FILLING)));
        let mut feeders: HashMap<usize, Arc<Feeder>> = HashMap::new();
        let carrier = |_| {
            let lane = session.pool.claim();
            Self {
                lane,
                feeder: feeders.entry(lane).or_default().clone(),
                borrower: borrower.clone(),
                session: session.clone(),
                content: content.clone(),
                outbox: outbox.clone(),
                filling: filling.clone(),
            }
        };
        // All claim their lanes before any is at work, which would make its lane look busier.
        let count = plan.ray_count.div_ceil(chunk_rays).min(most as u64);
        for carrier in (0..count).map(carrier).collect::<Vec<_>>() {
            flight.launch(carrier.lane, carrier.run());
        }
    }

    async fn run(self) -> Result<()> {
        let memory = self.session.memory.as_ref().zip(self.filling.as_ref());
        loop {
            let (turn, slot) = match memory {
                Some((memory, filling)) => (filling.acquire().await.ok(), memory.slot().await),
                None => (None, None),
            };
            let (chunk, slot) =
                self.copy(slot.is_some(), slot, |batch, slot| batch.fill(slot, true)).await;
            drop(turn);
            let Some(chunk) = chunk else {
                self.session.put_back(slot);
                return Ok(());
            };
            let answer = chunk.run(&self.session, &self.content, Some(&self)).await?;
            let is_long = slot.is_some() && !chunk.shared_outputs.is_empty();
            let (finished, slot) = self
                .copy(is_long, slot, |batch, slot| batch.empty(chunk, slot.as_deref(), answer))
                .await;
            self.session.put_back(slot);
            let _ = self.outbox.send(finished?).await;
        }
    }

    /// The copiers share a long copy, which is one to or from a slot.
    async fn copy<T: Send + 'static>(
        &self,
        is_long: bool,
        mut slot: Option<Slot>,
        copy: impl FnOnce(&dyn Copying, Option<&mut Slot>) -> T + Send + 'static,
    ) -> (T, Option<Slot>) {
        let loan = self.borrower.borrow().await;
        let copy = move || (copy(loan.batch(), slot.as_mut()), slot);
        if !is_long {
            return copy();
        }
        let (sender, outcome) = oneshot::channel();
        copiers().spawn(move || _ = sender.send(catch_unwind(AssertUnwindSafe(copy))));
        let outcome = outcome.await.expect("the copiers never stop");
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

/// Each connection has a chunk going, one being traced and one coming back, as far as slots allow.
/// It needs two, for one to move while the other is traced.
fn for_wire(connections: usize) -> usize {
    (3 * connections).clamp(LEAST_FOR_WIRE, MOST_IN_LENT_SLOTS).max(2 * connections)
}

impl Drop for Carrier {
    fn drop(&mut self) {
        self.session.pool.give_up(self.lane);
    }
}
