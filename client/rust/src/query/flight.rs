//! The tasks of a query that are with the daemon.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    time::{Duration, Instant},
};

use raycastd_proto::awake;
use tokio::task::JoinSet;

use super::plan::Plan;
use crate::{
    Result,
    call::joined,
    net::Session,
    process::{PerProcess, runtime},
    shared::Region,
};

/// The queries under way in this process.
fn flights() -> &'static AtomicUsize {
    static FLIGHTS: PerProcess<AtomicUsize> = PerProcess::new();
    FLIGHTS.get_or_init(AtomicUsize::default)
}

/// Dropping it cancels the tasks.
pub(super) struct Flight<T> {
    session: Arc<Session>,
    tasks: JoinSet<Result<T>>,
    began: Instant,
    /// How long it takes if it is quick, and how long its threads stay awake for it.
    quick: Duration,
    awake: Duration,
    /// The caller's buffers that the GPU may be writing to.
    written: Vec<Arc<Region>>,
    /// Each task holds a clone of the sender, so the receiver tells when all have gone.
    alive: Option<mpsc::Sender<()>>,
    all_gone: mpsc::Receiver<()>,
}

impl<T: Send + 'static> Flight<T> {
    pub fn new(session: &Arc<Session>, plan: &Plan) -> Self {
        let (alive, all_gone) = mpsc::channel();
        let flights = flights().fetch_add(1, Relaxed) + 1;
        let quick = awake::time_for(plan.ray_count, plan.moved_bytes(plan.ray_count));
        let is_awaited =
            session.was_quick.load(Relaxed) && awake::has_cores(flights, plan.is_software);
        Self {
            session: session.clone(),
            tasks: JoinSet::new(),
            began: Instant::now(),
            quick,
            awake: if is_awaited { quick } else { Duration::ZERO },
            written: plan.written_regions(),
            alive: Some(alive),
            all_gone,
        }
    }

    /// Starts a task on the thread of connection number `thread`.
    pub fn launch(
        &mut self,
        thread: usize,
        task: impl Future<Output = Result<T>> + Send + 'static,
    ) {
        let (alive, awake) = (self.alive.clone(), self.awake);
        let task = async move {
            let _alive = alive;
            awake::keep_runtime(awake);
            task.await
        };
        self.tasks.spawn_on(task, runtime(self.session.pool.home + thread).handle());
    }

    /// The result of the next task to end, if any is left.
    pub async fn landing(&mut self) -> Result<Option<T>> {
        let landing = awake::keep_executor(self.began + self.awake, self.tasks.join_next());
        landing.await.map(joined).transpose()
    }

    /// Waits until all tasks have ended, or one has failed. Cancelling this loses nothing.
    pub async fn end(&mut self) -> Result<()> {
        while self.landing().await?.is_some() {}
        Ok(())
    }

    /// Ends a query whose every chunk was answered, so that the GPU has finished.
    pub fn finish(mut self) {
        self.written.clear();
        let quick = self.quick.max(awake::MOMENT);
        self.session.was_quick.store(self.began.elapsed() < 2 * quick, Relaxed);
    }
}

impl<T> Drop for Flight<T> {
    /// A buffer is the caller's again only once the GPU has finished with it.
    fn drop(&mut self) {
        flights().fetch_sub(1, Relaxed);
        if self.written.is_empty() {
            return;
        }
        drop(std::mem::take(&mut self.tasks));
        self.alive = None;
        let _ = self.all_gone.recv();
        for region in &self.written {
            region.settle(None);
        }
    }
}
