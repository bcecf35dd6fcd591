//! A task that takes one chunk after another from the caller's arrays to the daemon and back.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
};

use tokio::sync::{Semaphore, oneshot};

use super::{batch::Copying, feed::Feeder, flight::Flight, loan::Borrower, plan::Plan};
use crate::{
    Result,
    net::{Content, Session},
    process::copiers,
    shared::Slot,
};

/// Over each connection, one chunk moves while another is traced.
const FOR_EACH_CONNECTION: usize = 2;
/// Enough to cover some distance even with one connection.
const LEAST_FOR_WIRE: usize = 8;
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
    ) {
        let width = session.pool.width();
        let (chunk_rays, most) = match plan.slot_rays {
            Some(rays) => (rays, FOR_SLOTS),
            None => (plan.wire_rays, LEAST_FOR_WIRE.max(FOR_EACH_CONNECTION * width)),
        };
        let count = plan.ray_count.div_ceil(chunk_rays).min(most as u64) as usize;
        let filling = plan.slot_rays.map(|_| Arc::new(Semaphore::new(SLOTS_FILLING)));
        let feeders: Vec<Arc<Feeder>> = (0..width.min(count)).map(|_| Arc::default()).collect();
        for (lane, feeder) in feeders.iter().enumerate().cycle().take(count) {
            let carrier = Self {
                lane,
                feeder: feeder.clone(),
                borrower: borrower.clone(),
                session: session.clone(),
                content: content.clone(),
                filling: filling.clone(),
            };
            flight.launch(lane, carrier.run());
        }
    }

    async fn run(self) -> Result<()> {
        let memory = self.session.memory.as_ref().zip(self.filling.as_ref());
        loop {
            let (turn, slot) = match memory {
                Some((memory, filling)) => (filling.acquire().await.ok(), memory.slot().await),
                None => (None, None),
            };
            let (chunk, slot) = self.copy(slot, |batch, slot| batch.fill(slot, true)).await;
            drop(turn);
            let Some(chunk) = chunk else {
                self.session.put_back(slot);
                return Ok(());
            };
            let answer = chunk.run(&self.session, &self.content, Some(&self)).await?;
            let (emptied, slot) =
                self.copy(slot, |batch, slot| batch.empty(chunk, slot.as_deref(), answer)).await;
            self.session.put_back(slot);
            emptied?;
        }
    }

    /// The copiers share the work on a slot. Without one, little is left to copy.
    async fn copy<T: Send + 'static>(
        &self,
        slot: Option<Slot>,
        copy: impl FnOnce(&dyn Copying, Option<&mut Slot>) -> T + Send + 'static,
    ) -> (T, Option<Slot>) {
        let loan = self.borrower.borrow().await;
        let Some(mut slot) = slot else { return (copy(loan.batch(), None), None) };
        let (sender, outcome) = oneshot::channel();
        copiers().spawn(move || {
            let copy = || (copy(loan.batch(), Some(&mut slot)), Some(slot));
            let _ = sender.send(catch_unwind(AssertUnwindSafe(copy)));
        });
        let outcome = outcome.await.expect("the copiers never stop");
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}
