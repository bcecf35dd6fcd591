//! The limits in force: the flags, narrowed to what the device and the host can do.

use std::fs;

use raycastd_engine::Info;
use raycastd_proto::{message, v1};

use crate::config::LimitFlags;

/// Small enough that the sums of the smallest slice fit every device.
const SUM_CHANNELS: u32 = 256;

pub fn limits(flags: &LimitFlags, device: &Info) -> v1::Limits {
    let least = |flag: Option<u32>, most: u32| flag.map_or(most, |flag| flag.min(most)).into();
    message!(v1::Limits {
        // With a quarter for results, any one call fits its client's half of the queue.
        request_bytes: flags.max_request.min(flags.queue_memory / 4),
        mesh_triangles: least(flags.max_triangles, device.max_triangles),
        scene_instances: least(flags.max_instances, device.max_instances),
        device_bytes: device.memory_budget,
        host_bytes: flags.host_memory.unwrap_or_else(|| host_memory() / 2),
        queued_bytes: flags.queue_memory,
        hold_millis: flags.hold_time.as_millis() as u64,
        sum_channels: SUM_CHANNELS,
    })
}

/// The machine's memory, or the container's limit if that is lower.
fn host_memory() -> u64 {
    const FALLBACK: u64 = 8 << 30;
    let number = |path, word| -> Option<u64> {
        fs::read_to_string(path).ok()?.split_whitespace().nth(word)?.parse().ok()
    };
    let machine = number("/proc/meminfo", 1).map(|kibibytes| kibibytes << 10);
    let cgroup_v2 = number("/sys/fs/cgroup/memory.max", 0);
    let cgroup_v1 = number("/sys/fs/cgroup/memory/memory.limit_in_bytes", 0);
    [cgroup_v2, cgroup_v1].into_iter().flatten().fold(machine.unwrap_or(FALLBACK), u64::min)
}
