//! What every call can reach.

use std::{sync::Arc, time::Instant};

use raycastd_proto::{message, v1};
use tokio::sync::watch;

use crate::{
    budget::Budget, clients::Clients, config::Config, device::Device, health::Health,
    limits::limits, metrics::Metrics, net::Token, query::Hurry, regions::Regions, store::Store,
};

pub struct State {
    pub config: Config,
    pub limits: v1::Limits,
    pub token: Token,
    pub clients: Clients,
    pub host: Arc<Budget>,
    pub store: Store,
    pub regions: Regions,
    pub device: Device,
    pub hurry: Hurry,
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
    ) -> Self {
        let limits = limits(&config.limits, &device.info);
        let host = Budget::host(limits.host_bytes);
        Self {
            clients: Clients::new(limits.queued_bytes),
            store: Store::new(host.clone()),
            regions: Regions::default(),
            hurry: Hurry::default(),
            started: Instant::now(),
            run_id: format!("{:032x}", rand::random::<u128>()),
            config,
            limits,
            token,
            host,
            device,
            metrics,
            health,
        }
    }

    pub fn status(&self) -> v1::GetStatusResponse {
        let info = &self.device.info;
        message!(v1::GetStatusResponse {
            version: env!("CARGO_PKG_VERSION").into(),
            ready: self.health.borrow().is_ready(),
            device: Some(message!(v1::Device {
                name: info.name.clone(),
                driver: info.driver.clone(),
                software: info.software,
                imports_memory: info.imports_memory,
            })),
            limits: Some(self.limits),
            usage: Some(message!(v1::Usage {
                meshes: self.metrics.meshes.get() as u64,
                scenes: self.metrics.scenes.get() as u64,
                device_bytes: self.metrics.device_bytes.get(),
                host_bytes: self.host.used(),
                queued_bytes: self.clients.queue.used(),
                resident_bytes: self.metrics.resident_bytes(),
            })),
            counters: Some(self.metrics.counters()),
            uptime_seconds: self.started.elapsed().as_secs_f64(),
            run_id: self.run_id.clone(),
        })
    }
}
