//! The one recovery path: kill and reap the worker, start and test a new one, and go on.

use std::{os::fd::OwnedFd, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use raycastd_backend::{Capabilities, DeviceChoice, Options};
use rustix::process::Signal;
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::{process::Worker, scheduler::Scheduler};
use crate::{
    config::Config,
    error::Error,
    fault::Fault,
    health::Health,
    logging::Logging,
    loss::{Cause, Loss},
    metrics::Metrics,
};

/// After this many failed starts in a row, the device counts as away.
const BRIEF_STARTS: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// A killed worker has this long to end, or twice the GPU timeout if that is longer.
const REAP_TIME: Duration = Duration::from_secs(5);

/// The running supervisor.
pub struct Supervision {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Supervision {
    /// Ends the worker.
    pub async fn stop(self) -> anyhow::Result<()> {
        self.stop.cancel();
        self.task.await.context("the supervisor failed")
    }
}

struct Supervisor {
    options: Options,
    logging: Logging,
    arena: Arc<OwnedFd>,
    scheduler: Scheduler,
    metrics: Arc<Metrics>,
    health: watch::Sender<Health>,
}

/// Starts the first worker, and from then on replaces each that is lost.
pub async fn start(
    config: &Config,
    arena: Arc<OwnedFd>,
    scheduler: Scheduler,
    metrics: Arc<Metrics>,
    health: watch::Sender<Health>,
) -> anyhow::Result<(Capabilities, Supervision)> {
    let (options, logging) = (config.backend_options(), config.logging.clone());
    let mut supervisor = Supervisor { options, logging, arena, scheduler, metrics, health };
    let (worker, found) = supervisor.start_first(&config.testing.inject).await?;
    supervisor.options.device = found.choice.clone();
    let stop = CancellationToken::new();
    let task = tokio::spawn(supervisor.run(worker, found.uuid, stop.clone()));
    Ok((found, Supervision { stop, task }))
}

impl Supervisor {
    async fn start_first(&mut self, faults: &[Fault]) -> anyhow::Result<(Worker, Capabilities)> {
        let mut options = self.options.clone();
        let mut later = Vec::new();
        for fault in faults.iter().cloned() {
            match fault {
                Fault::Backend(fault) => options.faults.push(fault),
                fault => later.push(fault),
            }
        }
        let mut failures = 0;
        loop {
            let mut worker = self.spawn(options).context("cannot start a worker process")?;
            let loss = match worker.ready().await {
                Ok(found) => {
                    later.into_iter().for_each(|fault| self.scheduler.inject(fault, &mut worker));
                    return Ok((worker, found));
                }
                Err(loss) => loss,
            };
            worker.signal(Signal::KILL);
            let reaped = timeout(self.reap_time(), worker.exited()).await.is_ok();
            failures += 1;
            if loss.cause == Cause::NoDevice || failures == BRIEF_STARTS || !reaped {
                bail!(loss.detail);
            }
            warn!(cause = loss.cause.name(), detail = loss.detail, "a worker failed to start");
            options = self.options.clone();
        }
    }

    async fn run(mut self, mut worker: Worker, device: [u8; 16], stop: CancellationToken) {
        loop {
            let serving = self.scheduler.serve(&mut worker, self.options.timeout);
            let Some(Err(loss)) = stop.run_until_cancelled(serving).await else { break };
            match stop.run_until_cancelled(self.recover(&mut worker, device, loss)).await {
                Some(successor) => worker = successor,
                None => {
                    worker.signal(Signal::KILL);
                    break;
                }
            }
        }
        worker.stop().await;
    }

    async fn recover(&mut self, lost: &mut Worker, device: [u8; 16], loss: Loss) -> Worker {
        let began = Instant::now();
        warn!(cause = loss.cause.name(), detail = loss.detail, pid = lost.pid(), "lost the worker");
        self.reap(lost).await;
        self.scheduler.reset(&loss);

        let (mut away, mut failures, mut backoff) = (None, 0, Duration::ZERO);
        loop {
            self.meanwhile(&away, sleep(backoff)).await;
            let failure = match self.start_next(device, &away).await {
                Ok(worker) => {
                    self.health.send_modify(|health| health.device_away = false);
                    self.metrics.count_recovery(loss.cause, began.elapsed());
                    info!(pid = worker.pid(), seconds = began.elapsed().as_secs_f64(), "recovered");
                    return worker;
                }
                Err(failure) => failure,
            };
            failures += 1;
            backoff = (2 * backoff).clamp(FIRST_BACKOFF, MAX_BACKOFF);
            let Loss { cause, detail } = failure;
            warn!(cause = cause.name(), detail, ?backoff, "a worker failed to start");
            if away.is_some() || failures == BRIEF_STARTS || cause == Cause::Silence {
                self.health.send_modify(|health| health.device_away = true);
                away = Some(Error::Unavailable(format!("the device is away: {detail}")));
            }
        }
    }

    /// Starts a worker on the device that the first one had: another would give other bits.
    async fn start_next(&mut self, device: [u8; 16], away: &Option<Error>) -> Result<Worker, Loss> {
        let mut options = self.options.clone();
        if self.scheduler.injected.away_until.is_some_and(|end| Instant::now().into_std() < end) {
            options.device = DeviceChoice::Name("(an injected fault)".into());
        }
        let mut worker = self.spawn(options).map_err(|error| Loss::new(Cause::Error, error))?;
        let failure = match self.meanwhile(away, worker.ready()).await {
            Ok(found) if found.uuid == device => return Ok(worker),
            Ok(found) => Loss::new(Cause::NoDevice, format!("found {} instead", found.device.name)),
            Err(failure) => failure,
        };
        self.reap(&mut worker).await;
        Err(failure)
    }

    fn spawn(&self, options: Options) -> std::io::Result<Worker> {
        Worker::spawn(options, &self.logging, self.arena.clone())
    }

    /// Work waits during `wait`, unless the device is away.
    async fn meanwhile<T>(&mut self, away: &Option<Error>, wait: impl Future<Output = T>) -> T {
        match away {
            Some(error) => self.scheduler.refuse_during(error, wait).await,
            None => wait.await,
        }
    }

    /// Kills a worker and waits for its end, as a dead daemon if that takes too long.
    async fn reap(&mut self, worker: &mut Worker) {
        let (pid, stuck_for) = (worker.pid(), self.scheduler.injected.stuck_for.take());
        let mut ended = pin!(async {
            if let Some(time) = stuck_for {
                sleep(time).await;
            }
            worker.signal(Signal::KILL);
            worker.exited().await
        });
        let status = match timeout(self.reap_time(), &mut ended).await {
            Ok(status) => status,
            Err(_) => {
                error!(pid, "the worker cannot be killed; the daemon is dead until it ends");
                self.health.send_modify(|health| health.worker_stuck = true);
                let error = Error::Unavailable("the worker is stuck in the driver".into());
                let status = self.scheduler.refuse_during(&error, ended).await;
                self.health.send_modify(|health| health.worker_stuck = false);
                status
            }
        };
        info!(pid, status = status.map(tracing::field::display), "the worker has ended");
    }

    fn reap_time(&self) -> Duration {
        REAP_TIME.max(2 * self.options.timeout)
    }
}
