//! The way to the GPU: a handle that takes work, and behind it one task that owns the worker.

mod arena;
mod fault;
mod link;
mod process;
mod queue;
mod scheduler;
mod supervisor;
mod work;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use raycastd_engine::Info;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::warn;

use self::work::{Command, Verdict, Work};
pub use self::{
    arena::{Arena, Slot, SlotShare},
    fault::Fault,
    process::Cause,
    supervisor::Supervision,
    work::{Done, Load},
};
use crate::{
    clients::Client,
    config::Config,
    error::{Error, Result},
    health::Health,
    metrics::Metrics,
    store::Geometry,
    worker::{Key, message::ARENA},
};

/// Work fails once the device has gone down this many times with nothing else running.
const STRIKES: u32 = 3;
/// How long work waits for others to give back device memory.
const CROWDED_WAIT: Duration = Duration::from_millis(10);

pub struct Device {
    pub info: Info,
    pub arena: Arc<Arena>,
    /// Bounded by admission and by the slots.
    commands: mpsc::UnboundedSender<Command>,
    /// How many workers have been lost and reaped.
    epoch: Arc<AtomicU64>,
    last_key: AtomicU64,
}

/// Why work gave no result.
pub enum Failure {
    /// The same rays may succeed in smaller slices.
    TooLarge(Error),
    Failed(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Device {
    /// Starts the first worker, and the task that supervises it and its successors.
    pub async fn start(
        config: &Config,
        metrics: Arc<Metrics>,
        health: watch::Sender<Health>,
    ) -> anyhow::Result<(Self, Supervision)> {
        let (arena, arena_file) = Arena::new()?;
        let (commands, inbox) = mpsc::unbounded_channel();
        let epoch = Arc::<AtomicU64>::default();
        let scheduler = scheduler::Scheduler::new(inbox, epoch.clone(), metrics.clone());
        let (info, supervision) =
            supervisor::start(config, arena_file, scheduler, metrics, health).await?;
        Ok((Self { info, arena, commands, epoch, last_key: ARENA.into() }, supervision))
    }

    /// Resolves if the supervising task ends unasked, after which nothing can be answered.
    pub async fn ended(&self) {
        self.commands.closed().await;
    }

    pub fn tenancy(&self) -> Tenancy {
        Tenancy { key: self.new_key(), commands: self.commands.clone() }
    }

    fn new_key(&self) -> Key {
        self.last_key.fetch_add(1, Relaxed) + 1
    }

    pub async fn inject(&self, fault: Fault) -> Result<()> {
        fault.check(&self.info)?;
        let (reply, injected) = oneshot::channel();
        self.commands.send(Command::Inject(fault, reply)).map_err(|_| Error::stopping())?;
        injected.await.map_err(|_| Error::stopping())?
    }

    /// Builds a geometry unless it is on the device.
    pub async fn build(&self, client: &Client, geometry: &Arc<Geometry>) -> Result<()> {
        match self.run(client, geometry, || async { Ok(Load::default()) }).await {
            Ok(_) => Ok(()),
            Err(Failure::TooLarge(error) | Failure::Failed(error)) => Err(error),
        }
    }

    /// Runs what `fill` makes, through any number of recoveries. A slot's content is undefined
    /// after a loss, so each attempt is filled anew. Arrays that were only read in place stay.
    pub async fn run<F: Future<Output = Result<Load>>>(
        &self,
        client: &Client,
        geometry: &Arc<Geometry>,
        mut fill: impl FnMut() -> F,
    ) -> Result<Done, Failure> {
        let (mut suspect, mut strikes) = (false, 0);
        loop {
            let epoch = self.epoch.load(Relaxed);
            let load = fill().await?;
            let divisible = load.is_divisible();
            let (reply, verdict) = oneshot::channel();
            let work = Work {
                job: self.new_key(),
                client: client.id.clone(),
                geometry: geometry.clone(),
                load,
                suspect,
                epoch,
                queued: Instant::now(),
                reply: Some(reply),
            };
            self.commands.send(Command::Run(Box::new(work))).map_err(|_| Error::stopping())?;
            match verdict.await.map_err(|_| Error::stopping())? {
                Verdict::Done(done) => return Ok(done),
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

/// The right of a geometry or a region to room on the device. Dropping it frees that room.
pub struct Tenancy {
    pub key: Key,
    commands: mpsc::UnboundedSender<Command>,
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        let _ = self.commands.send(Command::Free(self.key));
    }
}
