//! The limits in force: the flags, narrowed to what the device and the host can do.

use raycastd_backend::Capabilities;
use raycastd_proto::{message, wire};
use sysinfo::System;

use crate::config::LimitFlags;

/// Small enough that the sums of the smallest slice fit every device.
const SUM_CHANNELS: u32 = 256;

pub fn limits(flags: &LimitFlags, device: &Capabilities) -> wire::Limits {
    let least = |flag: Option<u32>, most: u32| flag.map_or(most, |flag| flag.min(most)).into();
    message!(wire::Limits {
        // With a quarter for results, any one call fits its client's half of the queue.
        request_bytes: flags.max_request.min(flags.queue_memory / 4),
        mesh_triangles: least(flags.max_triangles, device.max_triangles),
        scene_instances: least(flags.max_instances, device.max_instances),
        device_bytes: device.memory_budget,
        host_bytes: flags.host_memory.unwrap_or_else(|| host_memory() / 2),
        queued_bytes: flags.queue_memory,
        hold_millis: flags.hold_time.as_millis() as u64,
        sum_channels: SUM_CHANNELS,
        request_rays: device.request_rays,
        imported_bytes: flags.imported_memory.unwrap_or(device.device.memory_bytes / 2),
        worlds: raycastd_model::MAX_WORLDS,
        shared_group_rays: device.max_slice_rays,
    })
}

/// The machine's memory, or the container's limit if that is lower.
fn host_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
}
