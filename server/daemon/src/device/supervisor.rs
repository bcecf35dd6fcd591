//! The one recovery path: end the worker, put a tested one in its place, and go on.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail};
use raycastd_backend::Capabilities;
use raycastd_worker::message::{Readiness, Request};
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    launcher::Launcher,
    process::Worker,
    reaper::Reaper,
    scheduler::Scheduler,
    standby::{HANDOVER_TIME, Standbys},
};
use crate::{
    config::Config,
    error::Error,
    fault::{Fault, LOST},
    health::Health,
    loss::{Cause, Loss},
    metrics::Metrics,
    sync::lock,
};

/// After this many failed starts in a row, the device counts as away.
const BRIEF_STARTS: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// For a worker that calls are waiting for: enough to load kernels from a cache.
const HURRIED_WARM_UP: Duration = Duration::from_secs(2);

/// The running supervisor.
pub struct Supervision {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Supervision {
    /// Ends the workers.
    pub async fn stop(self) -> anyhow::Result<()> {
        self.stop.cancel();
        self.task.await.context("the supervisor failed")
    }
}

struct Supervisor {
    launcher: Launcher,
    standbys: Standbys,
    scheduler: Scheduler,
    metrics: Arc<Metrics>,
    health: watch::Sender<Health>,
}

/// The worker that takes work.
type Serving = (Worker, Readiness);

/// Starts the first worker, and from then on replaces each that is lost.
pub async fn start(
    config: &Config,
    launcher: Launcher,
    scheduler: Scheduler,
    metrics: Arc<Metrics>,
    health: watch::Sender<Health>,
) -> anyhow::Result<(Capabilities, Supervision)> {
    let standbys = Standbys::new(config.standby_count(), metrics.clone());
    let mut supervisor = Supervisor { launcher, standbys, scheduler, metrics, health };
    let serving = supervisor.start_first(&config.testing.inject).await?;
    let found = serving.1.capabilities.clone();
    supervisor.launcher.settle_on(&found);
    let stop = CancellationToken::new();
    let task = tokio::spawn(supervisor.run(serving, stop.clone()));
    Ok((found, Supervision { stop, task }))
}

impl Supervisor {
    async fn start_first(&mut self, faults: &[Fault]) -> anyhow::Result<Serving> {
        let (mut armed, mut later) = (Vec::new(), Vec::new());
        for fault in faults.iter().cloned() {
            match fault {
                Fault::Backend(fault) => armed.push(fault),
                fault => later.push(fault),
            }
        }
        let (launcher, mut failures) = (&self.launcher, 0);
        loop {
            let start =
                async { launcher.promote(launcher.spawn(std::mem::take(&mut armed))?).await };
            let loss = match start.await {
                Ok((mut worker, readiness)) => {
                    later.into_iter().for_each(|fault| self.scheduler.inject(fault, &mut worker));
                    return Ok((worker, readiness));
                }
                Err(loss) => loss,
            };
            let reaped = timeout(launcher.reaper.time, launcher.reaper.finished()).await.is_ok();
            failures += 1;
            if loss.cause == Cause::NoDevice || failures == BRIEF_STARTS || !reaped {
                bail!(loss.detail);
            }
            warn!(cause = loss.cause.name(), detail = loss.detail, "a worker failed to start");
        }
    }

    async fn run(mut self, mut serving: Serving, stop: CancellationToken) {
        let last = loop {
            let (mut worker, readiness) = serving;
            self.standbys.refill(&self.launcher);
            let work = self.scheduler.serve(&mut worker, &readiness);
            let Some(Err(loss)) = stop.run_until_cancelled(work).await else { break Some(worker) };
            let Some(next) = stop.run_until_cancelled(self.recover(worker, loss)).await else {
                break None;
            };
            serving = next;
        };
        let reaper = &self.launcher.reaper;
        while let Some(standby) = self.standbys.take().await {
            reaper.dismiss(standby);
        }
        if let Some(mut worker) = last {
            worker.stop().await;
        }
        let _ = timeout(reaper.time, reaper.finished()).await;
    }

    async fn recover(&mut self, lost: Worker, loss: Loss) -> Serving {
        let began = Instant::now();
        warn!(cause = loss.cause.name(), detail = loss.detail, pid = lost.pid(), "lost the worker");
        let standby = self.standbys.take().await;
        let may_linger = standby.is_some() && loss.cause.leaves_device_still();
        let stuck_for = lock(&self.launcher.injected).stuck_for.take();
        let delay = stuck_for.unwrap_or(if may_linger { HANDOVER_TIME } else { Duration::ZERO });
        self.launcher.reaper.reap(lost, delay, self.scheduler.reset(&loss));

        let (serving, by) = match self.promote_standby(standby).await {
            Some(serving) => (serving, "a standby"),
            None => (self.start_afresh().await, "a new worker"),
        };
        self.metrics.count_recovery(loss.cause, began.elapsed());
        info!(by, pid = serving.0.pid(), seconds = began.elapsed().as_secs_f64(), "recovered");
        serving
    }

    /// Tries `standby` and then the others. If none works, none is left.
    async fn promote_standby(&mut self, mut standby: Option<Worker>) -> Option<Serving> {
        let are_lost = std::mem::take(&mut lock(&self.launcher.injected).standbys_lost);
        loop {
            let mut worker = standby?;
            if are_lost {
                worker.link.send(&Request::Inject(LOST));
            }
            match self.launcher.promote(worker).await {
                Ok(serving) => return Some(serving),
                Err(Loss { cause, detail }) => {
                    warn!(cause = cause.name(), detail, "a standby failed")
                }
            }
            standby = self.standbys.take().await;
        }
    }

    /// Each start waits until no other worker is left: a driver may reset its device, or let a
    /// process in, only then.
    async fn start_afresh(&mut self) -> Serving {
        let (mut away, mut failures, mut backoff) = (None, 0, Duration::ZERO);
        let mut launcher = self.launcher.clone();
        launcher.options.warm_up = launcher.options.warm_up.min(HURRIED_WARM_UP);
        loop {
            let is_stuck = async {
                tokio::select! {
                    () = launcher.reaper.finished() => false,
                    () = launcher.reaper.stuck() => true,
                }
            };
            if self.meanwhile(&away, is_stuck).await {
                self.meanwhile(&Some(Reaper::refusal()), launcher.reaper.finished()).await;
            }
            self.meanwhile(&away, sleep(backoff)).await;
            let start = async { launcher.promote(launcher.spawn(Vec::new())?).await };
            let Loss { cause, detail } = match self.meanwhile(&away, start).await {
                Ok(serving) => {
                    self.health.send_modify(|health| health.device_away = false);
                    return serving;
                }
                Err(failure) => failure,
            };
            failures += 1;
            backoff = (2 * backoff).clamp(FIRST_BACKOFF, MAX_BACKOFF);
            warn!(cause = cause.name(), detail, ?backoff, "a worker failed to start");
            if away.is_some() || failures == BRIEF_STARTS || cause == Cause::Silence {
                self.health.send_modify(|health| health.device_away = true);
                away = Some(Error::Unavailable(format!("the device is away: {detail}")));
            }
        }
    }

    /// Work waits during `wait`, unless there is a `refusal` for it.
    async fn meanwhile<T>(&mut self, refusal: &Option<Error>, wait: impl Future<Output = T>) -> T {
        match refusal {
            Some(error) => self.scheduler.refuse_during(error, wait).await,
            None => wait.await,
        }
    }
}
