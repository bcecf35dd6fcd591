//! The tasks of a query that are with the daemon.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    time::{Duration, Instant},
};

use raycastd_transport::polling;
use tokio::task::JoinSet;

use super::plan::Plan;
use crate::{
    Result,
    call::joined,
    net::Session,
    process::{PerProcess, runtime},
    shared::Region,
};

/// A poll of a query ends after about this long, so that the caller can cancel or time out.
pub(super) const POLL_TIME: Duration = Duration::from_millis(20);

/// The queries under way in this process.
fn open_queries() -> &'static AtomicUsize {
    static QUERIES: PerProcess<AtomicUsize> = PerProcess::new();
    QUERIES.get_or_init(AtomicUsize::default)
}

/// Dropping it cancels the tasks.
pub(super) struct Tasks<T> {
    session: Arc<Session>,
    tasks: JoinSet<Result<T>>,
    began: Instant,
    /// How long it takes if it is quick, and how long its threads poll for it.
    quick: Duration,
    polling: Duration,
    /// The caller's buffers that the GPU may be writing to.
    written: Vec<Arc<Region>>,
    /// Each task holds a clone of the sender, so the receiver tells when all have gone.
    alive: Option<mpsc::Sender<()>>,
    all_gone: mpsc::Receiver<()>,
}

impl<T: Send + 'static> Tasks<T> {
    pub fn new(session: &Arc<Session>, plan: &Plan) -> Self {
        let (alive, all_gone) = mpsc::channel();
        let open_queries = open_queries().fetch_add(1, Relaxed) + 1;
        let quick =
            polling::time_for(plan.query.walk_count(), plan.moved_bytes(plan.query.ray_count()));
        let is_awaited = session.was_quick.load(Relaxed)
            && polling::has_cores(open_queries)
            && plan.allows_polling;
        Self {
            session: session.clone(),
            tasks: JoinSet::new(),
            began: Instant::now(),
            quick,
            polling: if is_awaited { quick } else { Duration::ZERO },
            written: plan.outputs.iter().flatten().map(|span| span.region.clone()).collect(),
            alive: Some(alive),
            all_gone,
        }
    }

    /// Starts a task on the thread of connection number `thread`.
    pub fn spawn(&mut self, thread: usize, task: impl Future<Output = Result<T>> + Send + 'static) {
        let (alive, polling) = (self.alive.clone(), self.polling);
        let task = async move {
            let _alive = alive;
            polling::poll_runtime(polling);
            task.await
        };
        self.tasks.spawn_on(task, runtime(self.session.pool.home + thread).handle());
    }

    /// The result of the next task to end, if any is left.
    pub async fn next(&mut self) -> Result<Option<T>> {
        let next = polling::poll_executor(self.began + self.polling, self.tasks.join_next());
        next.await.map(joined).transpose()
    }

    /// Waits until all tasks have ended, or one has failed. Cancelling this loses nothing.
    pub async fn end(&mut self) -> Result<()> {
        while self.next().await?.is_some() {}
        Ok(())
    }

    /// Ends a query whose every chunk was answered, so that the GPU has finished.
    pub fn finish(mut self) {
        self.written.clear();
        let quick = self.quick.max(polling::MOMENT);
        self.session.was_quick.store(self.began.elapsed() < 2 * quick, Relaxed);
    }
}

impl<T> Drop for Tasks<T> {
    /// A buffer is the caller's again only once the GPU has finished with it.
    fn drop(&mut self) {
        open_queries().fetch_sub(1, Relaxed);
        if self.written.is_empty() {
            return;
        }
        drop(mem::take(&mut self.tasks));
        self.alive = None;
        let _ = self.all_gone.recv();
        for region in &self.written {
            region.detach_and_wait(None);
        }
    }
}
