//! What the host's cores can do, and the sizes that suit them.

use fearless_simd::Level;
use raycastd_backend::{Capabilities, DeviceChoice, DeviceListing, Options};
use sysinfo::System;

/// A face's number has 27 bits, and with half as many pieces again a triangle's has 28.
const MAX_TRIANGLES: u32 = 1 << 27;
const MAX_INSTANCES: u32 = 1 << 24;
const UUID: [u8; 16] = *b"raycastd-cpu\0\0\0\0";

/// The cores that the process may use, by its affinity and its cgroup's quota.
pub fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn instructions(level: Level) -> &'static str {
    #[cfg(target_arch = "x86_64")]
    let known = [
        (level.as_avx512().is_some(), "AVX-512"),
        (level.as_avx2().is_some(), "AVX2"),
        (level.as_sse4_2().is_some(), "SSE4.2"),
        (level.as_sse2().is_some(), "SSE2"),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let known = [(cfg!(target_arch = "aarch64") && !level.is_fallback(), "NEON")];
    known.into_iter().find(|(is_there, _)| *is_there).map_or("no SIMD", |(_, name)| name)
}

pub fn listing(level: Level, threads: usize) -> DeviceListing {
    let mut system = System::new();
    system.refresh_memory();
    DeviceListing {
        index: 0,
        name: "CPU".into(),
        driver: format!(
            "raycastd, {}, {threads} thread{}",
            instructions(level),
            if threads == 1 { "" } else { "s" }
        ),
        kind: "native".into(),
        software: true,
        memory_bytes: system
            .cgroup_limits()
            .map_or(system.total_memory(), |limits| limits.total_memory),
        missing: None,
    }
}

pub fn of(level: Level, threads: usize, options: &Options) -> Capabilities {
    let (device, threads) = (listing(level, threads), threads.min(64) as u32);
    let full_slice_rays = (threads << 15).clamp(1 << 16, 1 << 20);
    Capabilities {
        uuid: UUID,
        choice: DeviceChoice::Cpu,
        // Rays and results go through a core's cache, with no staging to turn off.
        imports_memory: options.import_memory,
        imports_device_memory: false,
        allows_polling: false,
        can_hang_safely: true,
        // The daemon's own copies may take the other half.
        memory_budget: options.memory_budget.unwrap_or(device.memory_bytes / 2),
        slice_nanos: 4_000_000,
        lone_stretch: 4,
        least_slice_rays: 512 * threads,
        full_slice_rays,
        max_slice_rays: full_slice_rays,
        request_rays: 4 * full_slice_rays,
        max_page_hits: 1 << 18,
        max_triangles: MAX_TRIANGLES,
        max_instances: MAX_INSTANCES,
        device,
    }
}
