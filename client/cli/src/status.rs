//! `raycast status`.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use indicatif::{HumanBytes, HumanCount};
use raycastd_client::Status;
use serde_json::{Value, json};

use crate::{
    report::{Report, listing},
    server::Server,
};

pub async fn run(server: &Server, json: bool) -> Result<()> {
    let client = server.connect().await?;
    let status = client.status().await?;
    let address = server.address().unwrap_or("private (no --server was given)");
    Report { text: text(&status, address), json: to_json(&status, client.address()) }
        .print(json)?;
    ensure!(status.ready, "the daemon is not ready");
    Ok(())
}

/// The device's name and driver, for people.
pub fn device(status: &Status) -> String {
    match &status.device {
        Some(device) if device.software => format!("{} ({}; software)", device.name, device.driver),
        Some(device) => format!("{} ({})", device.name, device.driver),
        None => "none".into(),
    }
}

fn text(status: &Status, address: &str) -> String {
    let (limits, usage) = (status.limits.unwrap_or_default(), status.usage.unwrap_or_default());
    let counters = status.counters.clone().unwrap_or_default();
    let share = |used, budget| format!("{} of {}", HumanBytes(used), HumanBytes(budget));
    let uptime = humantime::format_duration(Duration::from_secs(status.uptime_seconds as u64));
    let state = if status.ready { "ready" } else { "NOT READY" };
    listing(&[
        ("daemon", address.into()),
        ("state", format!("{state}, version {}, up {uptime}", status.version)),
        ("device", device(status)),
        (
            "geometry",
            format!(
                "{} meshes, {} scenes, {} evictions",
                usage.meshes, usage.scenes, counters.evictions
            ),
        ),
        ("device memory", share(usage.device_bytes, limits.device_bytes)),
        ("imported memory", share(usage.imported_bytes, limits.imported_bytes)),
        ("host memory", share(usage.host_bytes, limits.host_bytes)),
        ("queue", share(usage.queued_bytes, limits.queued_bytes)),
        ("slots", HumanBytes(usage.slot_bytes).to_string()),
        ("resident", HumanBytes(usage.resident_bytes).to_string()),
        (
            "standbys",
            format!(
                "{} ready, with {} on the device and {} resident",
                usage.standby_workers,
                HumanBytes(usage.standby_device_bytes),
                HumanBytes(usage.standby_resident_bytes)
            ),
        ),
        ("rays", HumanCount(counters.rays).to_string()),
        ("requests", by_name(&counters.requests)),
        (
            "time",
            format!(
                "{:.3} s queued, {:.3} s transferring, {:.3} s on the device",
                counters.queued_seconds, counters.transfer_seconds, counters.gpu_seconds
            ),
        ),
        (
            "recoveries",
            format!("{} ({:.3} s)", by_name(&counters.recoveries), counters.recovery_seconds),
        ),
    ])
}

fn by_name(counts: &BTreeMap<String, u64>) -> String {
    let counts = counts.iter().filter(|&(_, &count)| count > 0);
    let parts: Vec<_> =
        counts.map(|(name, &count)| format!("{} {name}", HumanCount(count))).collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

/// An object with these fields of a message, under their names in the protocol.
macro_rules! fields {
    ($message:expr; $($field:ident),*) => {
        $message.as_ref().map(|message| json!({ $(stringify!($field): message.$field),* }))
    };
}

pub fn usage_json(status: &Status) -> Option<Value> {
    fields!(status.usage; meshes, scenes, device_bytes, host_bytes, queued_bytes, resident_bytes, imported_bytes,
        slot_bytes, standby_workers, standby_device_bytes, standby_resident_bytes)
}

fn to_json(status: &Status, address: &str) -> Value {
    json!({
        "address": address,
        "version": status.version,
        "ready": status.ready,
        "uptime_seconds": status.uptime_seconds,
        "run_id": status.run_id,
        "device": fields!(status.device; name, driver, software, imports_memory, imports_device_memory, allows_polling),
        "limits": fields!(status.limits; request_bytes, mesh_triangles, scene_instances,
            device_bytes, host_bytes, queued_bytes, hold_millis, sum_channels, request_rays,
            imported_bytes, worlds, shared_group_rays),
        "usage": usage_json(status),
        "counters": fields!(status.counters; rays, requests, evictions, recoveries,
            recovery_seconds, queued_seconds, transfer_seconds, gpu_seconds),
    })
}
