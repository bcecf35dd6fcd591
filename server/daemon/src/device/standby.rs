//! Workers that wait with a tested device, to take over at a loss.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{task::JoinHandle, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{launcher::Launcher, process::Worker};
use crate::{loss::Loss, metrics::Metrics};

/// Making or destroying a device holds up the driver's other callers. So after a worker has taken
/// over, both wait for this long, while it answers the calls that the loss delayed.
pub const HANDOVER_TIME: Duration = Duration::from_millis(50);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
/// Some devices never take a second process.
const MAX_BACKOFF: Duration = Duration::from_secs(300);

pub struct Standbys {
    count: usize,
    /// Oldest first.
    keepers: VecDeque<Keeper>,
    metrics: Arc<Metrics>,
}

/// A task that keeps one worker standing by, and gives it up when told to stop.
struct Keeper {
    task: JoinHandle<Option<Worker>>,
    stop: CancellationToken,
    is_ready: Arc<AtomicBool>,
}

impl Standbys {
    pub fn new(count: usize, metrics: Arc<Metrics>) -> Self {
        Self { count, keepers: VecDeque::new(), metrics }
    }

    /// Starts those that are missing.
    pub fn refill(&mut self, launcher: &Launcher) {
        while self.keepers.len() < self.count {
            let (stop, is_ready) = (CancellationToken::new(), Arc::<AtomicBool>::default());
            let keeping =
                keep(launcher.clone(), self.metrics.clone(), stop.clone(), is_ready.clone());
            self.keepers.push_back(Keeper { task: tokio::spawn(keeping), stop, is_ready });
        }
    }

    /// One that is ready, or else the one that has been starting for longest.
    pub async fn take(&mut self) -> Option<Worker> {
        loop {
            let ready = self.keepers.iter().position(|keeper| keeper.is_ready.load(Relaxed));
            let keeper = self.keepers.remove(ready.unwrap_or(0))?;
            keeper.stop.cancel();
            if let Ok(Some(worker)) = keeper.task.await {
                return Some(worker);
            }
        }
    }
}

async fn keep(
    launcher: Launcher,
    metrics: Arc<Metrics>,
    stop: CancellationToken,
    is_ready: Arc<AtomicBool>,
) -> Option<Worker> {
    let mut pause = HANDOVER_TIME;
    loop {
        stop.run_until_cancelled(sleep(pause)).await?;
        let loss = match launcher.spawn(Vec::new()) {
            Ok(mut worker) => {
                let waiting = stand_by(&mut worker, &launcher, &metrics, &is_ready);
                let Some(Err(loss)) = stop.run_until_cancelled(waiting).await else {
                    return Some(worker);
                };
                launcher.reaper.dismiss(worker);
                loss
            }
            Err(loss) => loss,
        };
        let was_ready = is_ready.swap(false, Relaxed);
        pause =
            if was_ready { FIRST_BACKOFF } else { (2 * pause).clamp(FIRST_BACKOFF, MAX_BACKOFF) };
        warn!(cause = loss.cause.name(), detail = loss.detail, ?pause, "a standby failed");
    }
}

async fn stand_by(
    worker: &mut Worker,
    launcher: &Launcher,
    metrics: &Metrics,
    is_ready: &AtomicBool,
) -> Result<Infallible, Loss> {
    let readiness = launcher.ready(worker).await?;
    is_ready.store(true, Relaxed);
    let _listed = metrics.list_standby(worker.pid(), readiness.device_bytes);
    info!(pid = worker.pid(), "a standby is ready");
    loop {
        worker.reply().await?;
    }
}
