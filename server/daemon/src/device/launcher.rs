//! Starting workers, all on one device.

use std::{
    os::fd::OwnedFd,
    sync::{Arc, Mutex},
    time::Instant,
};

use raycastd_backend::{Capabilities, DeviceChoice, Fault, Options};
use raycastd_worker::message::Readiness;
use tokio::sync::watch;

use super::{process::Worker, reaper::Reaper};
use crate::{
    config::Config,
    fault::Injected,
    health::Health,
    logging::Logging,
    loss::{Cause, Loss},
    sync::lock,
};

#[derive(Clone)]
pub struct Launcher {
    pub options: Options,
    pub reaper: Reaper,
    pub injected: Arc<Mutex<Injected>>,
    /// That of the first worker: another device would give other bits.
    uuid: Option<[u8; 16]>,
    logging: Logging,
    arena: Arc<OwnedFd>,
}

impl Launcher {
    pub fn new(config: &Config, arena: Arc<OwnedFd>, health: watch::Sender<Health>) -> Self {
        Self {
            options: config.backend_options(),
            reaper: Reaper::new(config.gpu_timeout, health),
            injected: Arc::default(),
            uuid: None,
            logging: config.logging.clone(),
            arena,
        }
    }

    /// Has all later workers use this device.
    pub fn settle_on(&mut self, found: &Capabilities) {
        (self.options.device, self.uuid) = (found.choice.clone(), Some(found.uuid));
    }

    /// Call this on a thread that lasts as long as the daemon: the worker dies with that thread.
    pub fn spawn(&self, faults: Vec<Fault>) -> Result<Worker, Loss> {
        let (mut options, injected) =
            (Options { faults, ..self.options.clone() }, lock(&self.injected));
        if injected.away_until.is_some_and(|end| Instant::now() < end)
            || (injected.is_exclusive && Worker::count() > 0)
        {
            options.device = DeviceChoice::Name("(an injected fault)".into());
        }
        Worker::spawn(options, &self.logging, self.arena.clone())
            .map_err(|error| Loss::new(Cause::Error, format!("cannot start a worker: {error}")))
    }

    /// Waits until the worker has the right device, tested. Cancelling this loses nothing.
    pub async fn ready(&self, worker: &mut Worker) -> Result<Readiness, Loss> {
        let readiness = worker.ready().await?;
        let found = &readiness.capabilities;
        if self.uuid.is_some_and(|uuid| uuid != found.uuid) {
            return Err(Loss::new(Cause::NoDevice, format!("found {} instead", found.device.name)));
        }
        Ok(readiness)
    }

    /// Makes the worker the one that serves, or ends it.
    pub async fn promote(&self, mut worker: Worker) -> Result<(Worker, Readiness), Loss> {
        let promotion = async {
            self.ready(&mut worker).await?;
            worker.take_over().await
        };
        match promotion.await {
            Ok(readiness) => Ok((worker, readiness)),
            Err(loss) => {
                self.reaper.dismiss(worker);
                Err(loss)
            }
        }
    }
}
