//! What every call can reach.

use std::{sync::Arc, time::Instant};

use raycastd_proto::{message, wire};
use tokio::sync::watch;

use crate::{
    budget::Budget,
    clients::Clients,
    config::Config,
    device::{Contention, Device},
    health::Health,
    limits::limits,
    metrics::Metrics,
    store::{Regions, Store, Uploader},
    token::Token,
};

pub struct State {
    pub config: Config,
    pub limits: wire::Limits,
    pub token: Token,
    pub clients: Clients,
    pub host: Arc<Budget>,
    pub store: Store,
    pub regions: Regions,
    pub device: Device,
    pub contention: Contention,
    pub metrics: Arc<Metrics>,
    pub health: watch::Sender<Health>,
    started: Instant,
    run_id: String,
}

impl State {
    pub fn new(
        config: Config,
        token: Token,
        device: Device,
        metrics: Arc<Metrics>,
        health: watch::Sender<Health>,
    ) -> Arc<Self> {
        let limits = limits(&config.limits, &device.capabilities);
        let host = Budget::host(limits.host_bytes);
        let state = Arc::new(Self {
            clients: Clients::new(limits.queued_bytes),
            store: Store::new(limits, host.clone(), metrics.clone(), device.keys.clone()),
            regions: Regions::new(
                host.clone(),
                Budget::imported(limits.imported_bytes),
                device.keys.clone(),
            ),
            contention: Contention::default(),
            started: Instant::now(),
            run_id: format!("{:032x}", rand::random::<u128>()),
            config,
            limits,
            token,
            host,
            device,
            metrics,
            health,
        });
        let weak = Arc::downgrade(&state);
        state.host.reclaim_with(move |has_room| {
            if let Some(state) = weak.upgrade() {
                state.store.drop_abandoned(|client| state.clients.is_connected(client), has_room);
            }
        });
        state
    }

    pub fn uploader<'a>(&'a self, client: &'a Arc<str>) -> Uploader<'a> {
        Uploader { store: &self.store, regions: &self.regions, client }
    }

    pub fn status(&self) -> wire::GetStatusResponse {
        let capabilities = &self.device.capabilities;
        let [standbys, standby_device_bytes, standby_resident_bytes] = self.metrics.standby_usage();
        message!(wire::GetStatusResponse {
            version: env!("CARGO_PKG_VERSION").into(),
            ready: self.health.borrow().is_ready(),
            device: Some(message!(wire::Device {
                name: capabilities.device.name.clone(),
                driver: capabilities.device.driver.clone(),
                software: capabilities.device.software,
                imports_memory: capabilities.imports_memory,
                allows_polling: capabilities.allows_polling,
                uuid: capabilities.uuid.to_vec().into(),
                imports_device_memory: capabilities.imports_device_memory,
            })),
            limits: Some(self.limits),
            usage: Some(message!(wire::Usage {
                meshes: self.metrics.meshes.get() as u64,
                scenes: self.metrics.scenes.get() as u64,
                device_bytes: self.metrics.device_bytes.get(),
                host_bytes: self.host.used(),
                queued_bytes: self.clients.queue.used(),
                resident_bytes: self.metrics.resident_bytes(),
                imported_bytes: self.regions.imported.used(),
                slot_bytes: self.device.arena.bytes(),
                standby_workers: standbys,
                standby_device_bytes: standby_device_bytes,
                standby_resident_bytes: standby_resident_bytes,
            })),
            counters: Some(self.metrics.counters()),
            uptime_seconds: self.started.elapsed().as_secs_f64(),
            run_id: self.run_id.clone(),
        })
    }
}
