//! A call that has not started yet.

use std::{future::IntoFuture, panic, time::Duration};

use futures_util::future::BoxFuture;
use tokio::{
    task::{JoinError, JoinSet},
    time::Instant,
};

use crate::{Error, Result, process::runtime};

/// What the caller set on a call that has started.
pub(crate) struct Controls<'a> {
    /// Receives the rays answered so far, and the rays in all.
    pub progress: Progress<'a>,
    pub deadline: Option<Instant>,
}

type Progress<'a> = Box<dyn FnMut(u64, u64) + Send + 'a>;

/// A call to the daemon. `.await` it on any executor, or [`wait`](Self::wait) for it.
///
/// Dropping its future cancels it. The GPU writes into a [`SharedBuffer`](crate::SharedBuffer)
/// only while the future is being polled, so such a poll lasts until the chunks under way have
/// ended.
#[must_use = "a call does nothing until it is awaited or waited for"]
pub struct Call<'a, T> {
    start: Box<dyn FnOnce(Controls<'a>) -> BoxFuture<'a, Result<T>> + Send + 'a>,
    progress: Progress<'a>,
    timeout: Option<Duration>,
}

impl<'a, T: Send + 'a> Call<'a, T> {
    pub(crate) fn new<F>(start: impl FnOnce(Controls<'a>) -> F + Send + 'a) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'a,
    {
        Self {
            start: Box::new(|controls| Box::pin(start(controls))),
            progress: Box::new(|_, _| ()),
            timeout: None,
        }
    }

    /// The same call with its result passed through `convert`.
    pub(crate) fn map<U: Send + 'a>(self, convert: impl FnOnce(T) -> U + Send + 'a) -> Call<'a, U> {
        Call::new(|controls| async move { (self.start)(controls).await.map(convert) })
    }

    /// Fails the call with [`Error::DeadlineExceeded`] if it takes longer, retries included.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Has a query report the rays answered so far and the rays in all, on the thread that polls
    /// it.
    pub fn progress(self, progress: impl FnMut(u64, u64) + Send + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Blocks this thread until the call has ended.
    pub fn wait(self) -> Result<T> {
        pollster::block_on(tokio::task::unconstrained(self.into_future()))
    }
}

impl<'a, T: Send + 'a> IntoFuture for Call<'a, T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'a, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let work = (self.start)(Controls { progress: self.progress, deadline });
        let Some(deadline) = deadline else { return work };
        let _context = runtime(0).enter();
        let limited = tokio::time::timeout_at(deadline, work);
        Box::pin(async { limited.await.unwrap_or(Err(Error::DeadlineExceeded)) })
    }
}

/// Runs `work` on a network thread, for as long as the returned future lives.
pub(crate) async fn on_runtime<T: Send + 'static>(
    number: usize,
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    let mut task = JoinSet::new();
    task.spawn_on(work, runtime(number).handle());
    joined(task.join_next().await.expect("a task was just spawned"))
}

/// The result of a task that nothing aborts while it is awaited.
pub(crate) fn joined<T>(outcome: Result<T, JoinError>) -> T {
    outcome.unwrap_or_else(|error| panic::resume_unwind(error.into_panic()))
}
