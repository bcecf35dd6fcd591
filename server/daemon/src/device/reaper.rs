//! Ending workers, and keeping what they may still write to until they have ended.
//!
//! A driver can take long to tear a process down, so the next worker does not wait for that.

use std::{pin::pin, time::Duration};

use rustix::process::Signal;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tracing::{error, info};

use super::{
    process::Worker,
    work::{Payload, Verdict, Work},
};
use crate::{error::Error, health::Health, loss::Loss};

/// A killed worker has this long to end, or twice the GPU timeout if that is longer.
const REAP_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Reaper {
    pub time: Duration,
    unreaped: watch::Sender<usize>,
    health: watch::Sender<Health>,
}

/// What a lost worker's device may still be writing to.
#[derive(Default)]
pub struct Quarantine {
    /// Its work has gone on in other slots.
    pub memory: Vec<Payload>,
    /// It writes to a client's memory, so it cannot go on.
    pub work: Vec<(Work, Loss)>,
}

impl Reaper {
    pub fn new(gpu_timeout: Duration, health: watch::Sender<Health>) -> Self {
        Self { time: REAP_TIME.max(2 * gpu_timeout), unreaped: watch::Sender::new(0), health }
    }

    /// Kills a worker after `delay`. The daemon is dead while it takes too long to end.
    pub fn reap(&self, mut worker: Worker, delay: Duration, mut quarantine: Quarantine) {
        self.unreaped.send_modify(|count| *count += 1);
        let (reaper, pid) = (self.clone(), worker.pid());
        tokio::spawn(async move {
            let mut ended = pin!(async move {
                if !delay.is_zero() {
                    sleep(delay).await;
                }
                worker.signal(Signal::KILL);
                worker.exited().await
            });
            let status = match timeout(reaper.time, &mut ended).await {
                Ok(status) => status,
                Err(_) => {
                    error!(pid, "the worker cannot be killed; the daemon is dead until it ends");
                    reaper.health.send_modify(|health| health.stuck_workers += 1);
                    for (work, _) in &mut quarantine.work {
                        work.answer(Verdict::Failed(Self::refusal().into()));
                    }
                    let status = ended.await;
                    reaper.health.send_modify(|health| health.stuck_workers -= 1);
                    status
                }
            };
            info!(pid, status = status.map(tracing::field::display), "the worker has ended");
            drop(quarantine.memory);
            for (mut work, loss) in quarantine.work {
                work.answer(Verdict::Lost(loss));
            }
            reaper.unreaped.send_modify(|count| *count -= 1);
        });
    }

    /// Kills a worker that has had no work.
    pub fn dismiss(&self, worker: Worker) {
        self.reap(worker, Duration::ZERO, Quarantine::default());
    }

    /// Whether a lost worker may still have device memory.
    pub fn is_busy(&self) -> bool {
        *self.unreaped.borrow() > 0
    }

    pub async fn finished(&self) {
        let _ = self.unreaped.subscribe().wait_for(|&count| count == 0).await;
    }

    pub fn is_stuck(&self) -> bool {
        !self.health.borrow().is_live()
    }

    pub async fn stuck(&self) {
        let _ = self.health.subscribe().wait_for(|health| !health.is_live()).await;
    }

    /// What work gets while a worker is stuck.
    pub fn refusal() -> Error {
        Error::Unavailable("the worker is stuck in the driver".into())
    }
}
