//! Letting the GPU write to the caller's buffers only while the query is being polled.
//!
//! A future can be leaked between two polls, after which safe code has its buffers back.

use std::{pin::pin, sync::Arc};

use futures_lite::future::yield_now;
use tokio::{
    sync::{RwLock, RwLockReadGuard},
    task::unconstrained,
    time::{Instant, sleep_until},
};

use super::tasks::POLL_TIME;
use crate::{Error, Result, process::runtime};

#[derive(Clone, Default)]
pub(super) struct WriteGate(Arc<RwLock<()>>);

impl WriteGate {
    /// Hold this for as long as the GPU may write.
    pub async fn enter(&self) -> RwLockReadGuard<'_, ()> {
        self.0.read().await
    }

    /// Runs `work`, and returns from a poll only while no one is within the gate. At a deadline it
    /// drops `work` within the poll, so the drop of `work` must wait for the GPU.
    pub async fn guard(
        &self,
        deadline: Option<Instant>,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let mut work = pin!(work);
        loop {
            let pause = Instant::now() + POLL_TIME;
            let step = async {
                let _timers = runtime(0).enter();
                tokio::select! {
                    biased;
                    outcome = &mut work => Err(outcome),
                    () = sleep_until(deadline.unwrap_or(pause)), if deadline.is_some() => Err(Err(Error::DeadlineExceeded)),
                    shut = async { sleep_until(pause).await; self.0.write().await } => Ok(shut),
                }
            };
            let _shut = match pollster::block_on(unconstrained(step)) {
                Ok(shut) => shut,
                Err(outcome) => return outcome,
            };
            yield_now().await;
        }
    }
}
