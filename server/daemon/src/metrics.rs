//! The figures behind both `GetStatus` and the Prometheus page.

use std::{
    collections::BTreeMap,
    fmt, process,
    sync::{
        Mutex,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use raycastd_proto::{message, wire};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tonic::Code;

use crate::{loss::Cause, sync::lock};

type Seconds = Counter<f64, AtomicU64>;
type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    pub rays: Counter,
    pub slices: Counter,
    pub rounds: Counter,
    pub evictions: Counter,
    pub abandoned_holds: Counter,
    pub queued_seconds: Seconds,
    pub transfer_seconds: Seconds,
    pub gpu_seconds: Seconds,
    pub device_bytes: Gauge<u64, AtomicU64>,
    pub worker_pid: AtomicU32,
    /// The device bytes of each standby that is ready, by its process id.
    standbys: Mutex<BTreeMap<u32, u64>>,
    pub meshes: Gauge,
    pub scenes: Gauge,
    pub connections: Gauge,
    pub refused_connections: Counter,
    /// By method and status.
    requests: Mutex<BTreeMap<(&'static str, &'static str), u64>>,
    request_seconds: Family<Labels<1>, Histogram>,
    recoveries: Family<Labels<1>, Counter>,
    recovery_seconds: Histogram,
    recovery_total: Seconds,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            rays: Counter::default(),
            slices: Counter::default(),
            rounds: Counter::default(),
            evictions: Counter::default(),
            abandoned_holds: Counter::default(),
            queued_seconds: Counter::default(),
            transfer_seconds: Counter::default(),
            gpu_seconds: Counter::default(),
            device_bytes: Gauge::default(),
            worker_pid: 0.into(),
            standbys: Mutex::default(),
            meshes: Gauge::default(),
            scenes: Gauge::default(),
            connections: Gauge::default(),
            refused_connections: Counter::default(),
            requests: Mutex::default(),
            request_seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(1e-4, 4.0, 11))
            }),
            recoveries: Family::default(),
            recovery_seconds: Histogram::new(exponential_buckets(1.0 / 512.0, 2.0, 16)),
            recovery_total: Counter::default(),
        }
    }

    pub fn count_request(&self, method: &'static str, code: Code, time: Duration) {
        *lock(&self.requests).entry((method, status_name(code))).or_default() += 1;
        self.request_seconds.get_or_create(&[("method", method)]).observe(time.as_secs_f64());
    }

    /// Counts a recovery that took `time` from noticing the loss to a tested new worker.
    pub fn count_recovery(&self, cause: Cause, time: Duration) {
        self.recovery_seconds.observe(time.as_secs_f64());
        self.recovery_total.inc_by(time.as_secs_f64());
        self.recoveries.get_or_create(&[("cause", cause.name())]).inc();
    }

    pub fn counters(&self) -> wire::Counters {
        let mut requests = BTreeMap::new();
        for (&(_, status), count) in lock(&self.requests).iter() {
            *requests.entry(status.into()).or_default() += count;
        }
        // Reading every cause also makes it show on the Prometheus page from the start.
        let recoveries = Cause::ALL
            .map(|cause| {
                (cause.name(), self.recoveries.get_or_create(&[("cause", cause.name())]).get())
            })
            .into_iter()
            .filter(|&(_, count)| count > 0)
            .map(|(name, count)| (name.into(), count));
        message!(wire::Counters {
            rays: self.rays.get(),
            requests: requests,
            evictions: self.evictions.get(),
            recoveries: recoveries.collect(),
            recovery_seconds: self.recovery_total.get(),
            queued_seconds: self.queued_seconds.get(),
            transfer_seconds: self.transfer_seconds.get(),
            gpu_seconds: self.gpu_seconds.get(),
        })
    }

    /// The resident memory of the daemon and its worker. Pages that both map count twice.
    pub fn resident_bytes(&self) -> u64 {
        resident_bytes([process::id(), self.worker_pid.load(Relaxed)])
    }

    /// Counts a standby for as long as the result lives.
    pub fn list_standby(&self, pid: u32, device_bytes: u64) -> ListedStandby<'_> {
        lock(&self.standbys).insert(pid, device_bytes);
        ListedStandby(self, pid)
    }

    /// How many standbys are ready, their device memory, and their resident memory.
    pub fn standby_usage(&self) -> [u64; 3] {
        let standbys = lock(&self.standbys).clone();
        [standbys.len() as u64, standbys.values().sum(), resident_bytes(standbys.into_keys())]
    }

    /// The OpenMetrics page.
    pub fn page(&self, status: &wire::GetStatusResponse) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("raycastd");
        for (name, help, counter) in [
            ("rays", "Rays and points answered", &self.rays),
            ("slices", "Slices of queries answered", &self.slices),
            ("rounds", "Rounds of slices and builds sent to the device", &self.rounds),
            ("evictions", "Trees pushed out of device memory", &self.evictions),
            (
                "abandoned_holds",
                "Holds of departed clients, dropped for room",
                &self.abandoned_holds,
            ),
            ("refused_connections", "Connections over the limit", &self.refused_connections),
        ] {
            registry.register(name, help, counter.clone());
        }
        for (name, help, counter) in [
            ("queued_seconds", "Time that work waited for its turn", &self.queued_seconds),
            ("transfer_seconds", "Time receiving and copying arrays", &self.transfer_seconds),
            ("gpu_seconds", "Time tracing and building on the device", &self.gpu_seconds),
        ] {
            registry.register(name, help, counter.clone());
        }
        for (name, help, gauge) in [
            ("meshes", "Meshes stored", &self.meshes),
            ("scenes", "Scenes stored", &self.scenes),
            ("connections", "Open gRPC connections", &self.connections),
        ] {
            registry.register(name, help, gauge.clone());
        }
        let ready = ConstGauge::new(i64::from(status.ready));
        registry.register("ready", "Whether queries are being answered", ready);

        let requests = Family::<Labels<2>, Counter>::default();
        for (&(method, status), &count) in lock(&self.requests).iter() {
            requests.get_or_create(&[("method", method), ("status", status)]).inc_by(count);
        }
        registry.register("requests", "Calls ended", requests);
        registry.register("request_seconds", "Duration of calls", self.request_seconds.clone());
        registry.register("recoveries", "Workers replaced", self.recoveries.clone());
        let help = "Time from a loss to a tested new worker";
        registry.register("recovery_seconds", help, self.recovery_seconds.clone());

        let (used, most) = (status.usage.unwrap_or_default(), status.limits.unwrap_or_default());
        let help = "Memory in use";
        let bytes =
            by_budget([used.device_bytes, used.host_bytes, used.queued_bytes, used.imported_bytes]);
        registry.register("memory_bytes", help, bytes);
        let bytes =
            by_budget([most.device_bytes, most.host_bytes, most.queued_bytes, most.imported_bytes]);
        registry.register("memory_limit_bytes", "Memory allowed", bytes);
        for (name, help, value) in [
            ("resident_bytes", "Resident memory of the daemon and its worker", used.resident_bytes),
            ("slot_bytes", "Memory through which rays reach the device", used.slot_bytes),
            ("standby_workers", "Workers that are ready to take over", used.standby_workers),
            ("standby_device_bytes", "Device memory of standbys", used.standby_device_bytes),
            ("standby_resident_bytes", "Resident memory of standbys", used.standby_resident_bytes),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }

        let mut page = String::new();
        text::encode(&mut page, &registry)?;
        Ok(page)
    }
}

pub struct ListedStandby<'a>(&'a Metrics, u32);

impl Drop for ListedStandby<'_> {
    fn drop(&mut self) {
        lock(&self.0.standbys).remove(&self.1);
    }
}

fn resident_bytes(pids: impl IntoIterator<Item = u32>) -> u64 {
    let pids: Vec<_> = pids.into_iter().map(Pid::from_u32).collect();
    let (mut system, what) = (System::new(), ProcessRefreshKind::nothing().without_tasks());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), false, what.with_memory());
    system.processes().values().map(|process| process.memory()).sum()
}

fn by_budget(bytes: [u64; 4]) -> Family<Labels<1>, Gauge<u64, AtomicU64>> {
    let family = Family::<_, Gauge<u64, AtomicU64>>::default();
    for (budget, bytes) in ["device", "host", "queue", "imported"].into_iter().zip(bytes) {
        family.get_or_create(&[("budget", budget)]).set(bytes);
    }
    family
}

/// Adds one to a gauge for as long as it lives.
pub struct Counted(Gauge);

impl Counted {
    pub fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

pub fn status_name(code: Code) -> &'static str {
    const NAMES: [&str; 17] = [
        "OK",
        "CANCELLED",
        "UNKNOWN",
        "INVALID_ARGUMENT",
        "DEADLINE_EXCEEDED",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "PERMISSION_DENIED",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNIMPLEMENTED",
        "INTERNAL",
        "UNAVAILABLE",
        "DATA_LOSS",
        "UNAUTHENTICATED",
    ];
    NAMES.get(code as usize).unwrap_or(&"UNKNOWN")
}
