//! What handlers hold of the device.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use raycastd_backend::{Capabilities, Summary};
use tokio::sync::{mpsc, oneshot, watch};
use tracing::warn;

use super::{
    Arena, Slot,
    launcher::Launcher,
    scheduler::Scheduler,
    supervisor::{self, Supervision},
    work::{Command, Done, Failure, Payload, Verdict, Work},
};
use crate::{
    config::Config,
    error::{Error, Result},
    fault::Fault,
    health::Health,
    loss::Cause,
    metrics::Metrics,
    store::{Geometry, Keys},
};

/// Work fails once the device has gone down this many times with nothing else running.
const STRIKES: u32 = 3;
/// How long work waits for others to give back device memory.
const CROWDED_WAIT: Duration = Duration::from_millis(10);

pub struct Device {
    pub capabilities: Capabilities,
    pub arena: Arc<Arena>,
    /// Bounded by admission and by the slots.
    commands: mpsc::UnboundedSender<Command>,
    /// How many workers have been lost.
    epoch: Arc<AtomicU64>,
    pub keys: Arc<Keys>,
}

impl Device {
    /// Starts the first worker, and the task that supervises it and its successors.
    pub async fn start(
        config: &Config,
        metrics: Arc<Metrics>,
        health: watch::Sender<Health>,
    ) -> anyhow::Result<(Self, Supervision)> {
        let (commands, inbox) = mpsc::unbounded_channel();
        let frees = commands.clone();
        let keys = Keys::new(move |key| _ = frees.send(Command::Free(key)));
        let (arena, arena_file) = Arena::new(keys.clone())?;
        let launcher = Launcher::new(config, arena_file, health.clone());
        let epoch = Arc::<AtomicU64>::default();
        let scheduler = Scheduler::new(inbox, epoch.clone(), metrics.clone(), &launcher);
        let (capabilities, supervision) =
            supervisor::start(config, launcher, scheduler, metrics, health).await?;
        Ok((Self { capabilities, arena, commands, epoch, keys }, supervision))
    }

    /// Resolves if the supervising task ends unasked, after which nothing can be answered.
    pub async fn ended(&self) {
        self.commands.closed().await;
    }

    pub async fn inject(&self, fault: Fault) -> Result<()> {
        fault.check(&self.capabilities)?;
        let (reply, injected) = oneshot::channel();
        self.commands.send(Command::Inject(fault, reply)).map_err(|_| Error::stopping())?;
        injected.await.map_err(|_| Error::stopping())?
    }

    /// Builds a geometry unless it is on the device.
    pub async fn build(&self, client: &Arc<str>, geometry: &Arc<Geometry>) -> Result<Summary> {
        match self.run(client, geometry, || async { Ok(Payload::default()) }).await {
            Ok(done) => Ok(done.summary),
            Err(Failure::TooLarge(error) | Failure::Failed(error)) => Err(error),
        }
    }

    /// Runs what `fill` makes, through any number of recoveries. A slot's content is undefined
    /// after a loss, so each attempt is filled anew. Arrays that were only read in place stay.
    pub async fn run<F: Future<Output = Result<Payload>>>(
        &self,
        client: &Arc<str>,
        geometry: &Arc<Geometry>,
        mut fill: impl FnMut() -> F,
    ) -> Result<Done, Failure> {
        let (mut suspect, mut strikes) = (false, 0);
        loop {
            let epoch = self.epoch.load(Relaxed);
            if geometry.is_orphan() {
                return Err(Error::MissingGeometry(vec![geometry.id.clone()]).into());
            }
            let payload = fill().await?;
            let divisible = payload.is_divisible();
            let arrays = payload.arrays.iter().filter_map(|array| self.arena.block_of(array));
            let blocks = arrays.chain(payload.slot.as_ref().and_then(Slot::block)).collect();
            let (reply, verdict) = oneshot::channel();
            let work = Work {
                job: self.keys.next(),
                client: client.clone(),
                geometry: geometry.clone(),
                payload,
                blocks,
                has_had_builds: false,
                suspect,
                epoch,
                queued: Instant::now(),
                reply: Some(reply),
            };
            self.commands.send(Command::Run(Box::new(work))).map_err(|_| Error::stopping())?;
            match verdict.await.map_err(|_| Error::stopping())? {
                Verdict::Done(done) => return Ok(Done { was_repeated: suspect, ..done }),
                Verdict::Failed(failure) => return Err(failure),
                Verdict::Stale => {}
                Verdict::Crowded => tokio::time::sleep(CROWDED_WAIT).await,
                Verdict::Lost(_) if !suspect => suspect = true,
                Verdict::Lost(loss) => {
                    strikes += 1;
                    warn!(strikes, geometry = geometry.id, "work that ran alone lost the device");
                    let error = Error::BreaksDevice(loss.detail);
                    if strikes == STRIKES {
                        return Err(error.into());
                    }
                    if loss.cause == Cause::Timeout && divisible {
                        return Err(Failure::TooLarge(error));
                    }
                }
            }
        }
    }
}
