//! What a load run measured.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use hdrhistogram::Histogram;
use indicatif::HumanBytes;
use raycastd_client::Status;
use serde_json::{Map, Value, json};

use super::{
    first_calls::FirstCall,
    flags::{Load, name},
};
use crate::{
    report::{Report, listing, ray_rate},
    status,
};

const PERCENTILES: [(&str, f64); 5] =
    [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("p99.9", 99.9), ("max", 100.0)];

/// The requests of one client, or of all.
pub struct Score {
    pub right: u64,
    pub wrong: u64,
    pub failed: u64,
    /// Of the right answers, like the next.
    rays: u64,
    waited: Duration,
    /// In nanoseconds, to three digits.
    latencies: Histogram<u64>,
}

impl Default for Score {
    fn default() -> Self {
        let latencies = Histogram::new(3).expect("three digits are allowed");
        Self { right: 0, wrong: 0, failed: 0, rays: 0, waited: Duration::ZERO, latencies }
    }
}

impl Score {
    /// Counts a right answer.
    pub fn record(&mut self, latency: Duration, rays: u64) {
        self.right += 1;
        self.rays += rays;
        self.waited += latency;
        self.record_latency(latency);
    }

    pub fn record_latency(&mut self, latency: Duration) {
        self.latencies += latency.as_nanos() as u64;
    }

    pub fn add(&mut self, other: &Self) {
        self.right += other.right;
        self.wrong += other.wrong;
        self.failed += other.failed;
        self.rays += other.rays;
        self.waited += other.waited;
        self.latencies += &other.latencies;
    }
}

pub struct Summary {
    pub load: Load,
    pub time: Duration,
    pub score: Score,
    /// Requests that fell due while every client was busy, and were never sent.
    pub unsent: u64,
    /// The request after each injected fault.
    pub probes: Score,
    /// From each fault to the next right answer.
    pub recoveries: Vec<Duration>,
    pub first_calls: Vec<FirstCall>,
    pub before: Status,
    pub after: Option<Status>,
    pub trouble: Option<String>,
}

impl Summary {
    pub fn verdict(&self) -> Result<()> {
        if let Some(trouble) = &self.trouble {
            bail!(
                "{} wrong answers and {} failed requests; the first was {trouble}",
                self.wrong(),
                self.failed()
            );
        }
        ensure!(self.score.right > 0, "no request was answered");
        Ok(())
    }

    pub fn report(&self) -> Report {
        Report { text: self.text(), json: self.json() }
    }

    fn text(&self) -> String {
        let Self { load: Load { clients, batch, .. }, score, time, .. } = self;
        let (query, transport) = (self.query_names(), name(self.load.transport));
        let latencies = self.latencies().map(|(name, latency)| format!("{name} {latency:.1?}"));
        let mut rows = vec![
            ("device", status::device(&self.before)),
            (
                "load",
                format!("{clients} x {batch} rays, {query}, transport {transport}, {time:.1?}"),
            ),
            (
                "answers",
                format!("{} right, {} wrong, {} failed", score.right, self.wrong(), self.failed()),
            ),
            (
                "throughput",
                format!(
                    "{:.1} requests/s, {}",
                    self.per_second(score.right),
                    ray_rate(self.per_second(score.rays))
                ),
            ),
        ];
        rows.extend(self.rate_in_calls().map(|rate| ("within calls", ray_rate(rate))));
        rows.extend(self.rate_on_device().map(|rate| ("on the device", ray_rate(rate))));
        rows.push(("latency", latencies.collect::<Vec<_>>().join(", ")));
        if self.unsent > 0 {
            rows.push(("unsent", format!("{} requests found no free client", self.unsent)));
        }
        if let Some([median, longest]) = self.recovery_times() {
            let count = self.recoveries.len();
            rows.push(("faults", format!("{count}; the next right answer after {median:.1?} (median), {longest:.1?} (max)")));
        }
        for call @ FirstCall { query, first, second } in &self.first_calls {
            let (query, ratio) = (name(*query), call.ratio());
            rows.push((
                "first call",
                format!("{query}: {first:.1?}, then {second:.1?} ({ratio:.1} times)"),
            ));
        }
        rows.push(("memory at start", memory(&self.before)));
        rows.extend(self.after.as_ref().map(|after| ("memory at end", memory(after))));
        listing(&rows)
    }

    fn json(&self) -> Value {
        let latencies =
            self.latencies().map(|(name, latency)| (name.to_owned(), json!(latency.as_secs_f64())));
        let recovery = self.recovery_times().map(|times| times.map(|time| time.as_secs_f64()));
        let first_calls = self.first_calls.iter().map(|FirstCall { query, first, second }| {
            (name(*query), json!({ "first": first.as_secs_f64(), "second": second.as_secs_f64() }))
        });
        json!({
            "device": status::device(&self.before),
            "clients": self.load.clients,
            "batch": self.load.batch,
            "query": self.query_names(),
            "transport": name(self.load.transport),
            "seconds": self.time.as_secs_f64(),
            "right": self.score.right,
            "wrong": self.wrong(),
            "failed": self.failed(),
            "unsent": self.unsent,
            "requests_per_second": self.per_second(self.score.right),
            "rays_per_second": self.per_second(self.score.rays),
            "rays_per_second_within_calls": self.rate_in_calls(),
            "rays_per_second_on_device": self.rate_on_device(),
            "latency_seconds": latencies.collect::<Map<_, _>>(),
            "faults": self.probes.right + self.probes.wrong + self.probes.failed,
            "recovery_seconds": recovery.map(|[median, max]| json!({ "p50": median, "max": max })),
            "first_call_seconds": first_calls.collect::<Map<_, _>>(),
            "usage_at_start": status::usage_json(&self.before),
            "usage_at_end": self.after.as_ref().and_then(status::usage_json),
        })
    }

    fn query_names(&self) -> String {
        self.load.query.iter().copied().map(name).collect::<Vec<_>>().join(",")
    }

    fn wrong(&self) -> u64 {
        self.score.wrong + self.probes.wrong
    }

    fn failed(&self) -> u64 {
        self.score.failed + self.probes.failed
    }

    fn per_second(&self, count: u64) -> f64 {
        count as f64 / self.time.as_secs_f64()
    }

    /// The rate without the time that a lone client spends checking answers.
    fn rate_in_calls(&self) -> Option<f64> {
        (self.load.rate.is_none() && self.load.clients == 1 && self.score.right > 0)
            .then(|| self.score.rays as f64 / self.score.waited.as_secs_f64())
    }

    /// The daemon's rays over its device's own time, whoever sent them.
    fn rate_on_device(&self) -> Option<f64> {
        let after = self.after.as_ref().filter(|after| after.run_id == self.before.run_id)?;
        let (before, after) = (self.before.counters.as_ref()?, after.counters.as_ref()?);
        let seconds = after.gpu_seconds - before.gpu_seconds;
        (seconds > 0.0).then(|| after.rays.saturating_sub(before.rays) as f64 / seconds)
    }

    fn latencies(&self) -> impl Iterator<Item = (&str, Duration)> {
        let at =
            |percentile| Duration::from_nanos(self.score.latencies.value_at_percentile(percentile));
        PERCENTILES.into_iter().map(move |(name, percentile)| (name, at(percentile)))
    }

    /// The median and the longest.
    fn recovery_times(&self) -> Option<[Duration; 2]> {
        let mut times = self.recoveries.clone();
        times.sort();
        Some([*times.get(times.len() / 2)?, *times.last()?])
    }
}

fn memory(status: &Status) -> String {
    let usage = status.usage.unwrap_or_default();
    let [resident, device, host] =
        [usage.resident_bytes, usage.device_bytes, usage.host_bytes].map(HumanBytes);
    format!("{resident} resident; of the budgets, {device} on the device and {host} on the host")
}
