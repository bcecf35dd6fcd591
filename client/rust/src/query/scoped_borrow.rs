//! Lending the caller's arrays to tasks on other threads.
//!
//! A future can be leaked, after which its borrows end with no warning. So the tasks get at the
//! arrays only while the thread that polls it is inside [`Lender::lend`], and wait in between.
#![expect(unsafe_code, reason = "no library lends to tasks that outlive the scope")]

use std::{
    future::poll_fn,
    mem,
    ops::Deref,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tokio::{
    sync::{Notify, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock},
    task::unconstrained,
};

use super::batch::ChunkCopier;

/// The lifetime is a lie, and the reference never leaves this file with it.
type Lent = Option<&'static dyn ChunkCopier>;

pub(super) struct Lender {
    /// Held except while lending.
    shut: Option<OwnedRwLockWriteGuard<Lent>>,
    pub borrower: Borrower,
}

#[derive(Clone, Default)]
pub(super) struct Borrower {
    /// It is fair, so all who were waiting get their turn before a lender has it back.
    lock: Arc<RwLock<Lent>>,
    demand: Arc<Demand>,
}

#[derive(Default)]
struct Demand {
    is_waiting: Notify,
    has_borrowed: AtomicBool,
}

/// Keeps the lender's thread waiting, so it must not be held across a wait for anything else.
pub(super) struct Borrowed(OwnedRwLockReadGuard<Lent, dyn ChunkCopier>);

/// Ends the borrows, also in a panic.
struct Recall<'a>(&'a mut Lender);

impl Lender {
    pub fn new() -> Self {
        let borrower = Borrower::default();
        Self { shut: borrower.lock.clone().try_write_owned().ok(), borrower }
    }

    /// Lends `batch` to those who wait for it, and to all who ask during `stay`.
    pub fn lend<T>(&mut self, batch: &dyn ChunkCopier, stay: impl FnOnce() -> T) -> T {
        let recall = Recall(self);
        if let Some(mut shut) = recall.0.shut.take() {
            // SAFETY: it can be reached only under the lock, from which `recall` takes it again
            // before this function ends.
            *shut = Some(unsafe {
                mem::transmute::<&dyn ChunkCopier, &'static dyn ChunkCopier>(batch)
            });
        }
        stay()
    }
}

impl Drop for Recall<'_> {
    fn drop(&mut self) {
        let shut = pollster::block_on(unconstrained(self.0.borrower.lock.clone().write_owned()));
        **self.0.shut.insert(shut) = None;
    }
}

impl Borrower {
    /// `None` once the lender has gone.
    pub async fn borrow(&self) -> Option<Borrowed> {
        let mut turn = pin!(unconstrained(self.lock.clone().read_owned()));
        let guard = poll_fn(|context| {
            let outcome = turn.as_mut().poll(context);
            if outcome.is_pending() {
                self.demand.is_waiting.notify_one();
            }
            outcome
        });
        self.batch(guard.await)
    }

    /// The batch, if the lender is lending now. If not, it is asked to.
    pub fn try_borrow(&self) -> Option<Borrowed> {
        let guard = self.lock.clone().try_read_owned();
        self.batch(guard.inspect_err(|_| self.demand.is_waiting.notify_one()).ok()?)
    }

    fn batch(&self, guard: OwnedRwLockReadGuard<Lent>) -> Option<Borrowed> {
        self.demand.has_borrowed.store(true, Relaxed);
        OwnedRwLockReadGuard::try_map(guard, |lent| *lent).ok().map(Borrowed)
    }

    /// Ends when a borrower may be waiting.
    pub async fn demand(&self) {
        self.demand.is_waiting.notified().await;
    }

    /// Whether any has borrowed since this was last asked.
    pub fn has_borrowed(&self) -> bool {
        self.demand.has_borrowed.swap(false, Relaxed)
    }
}

impl Deref for Borrowed {
    type Target = dyn ChunkCopier;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}
