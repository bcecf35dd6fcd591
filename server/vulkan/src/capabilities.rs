//! What a Vulkan device can do, and the sizes that suit it.

use raycastd_backend::{Capabilities, DeviceChoice, Options, Result};
use raycastd_gpu::Device;

/// A tree is addressed by 32-bit quads, and takes at most 16 of them for each face.
const MAX_TRIANGLES: u32 = 1 << 27;
const MAX_INSTANCES: u32 = 1 << 24;
/// What one leaf takes of the largest buffer of a build, with its share of the nodes.
const TRIANGLE_BYTES: u64 = 72;
const INSTANCE_BYTES: u64 = 208;
/// A discrete GPU with this budget takes slices of `LONG_SLICE` times the usual size, whose scratch
/// is about a gigabyte.
const AMPLE_MEMORY: u64 = 32 << 30;
const LONG_SLICE: u32 = 4;

pub(crate) fn of(device: &Device, options: &Options) -> Result<Capabilities> {
    let properties = device.properties();
    let (software, budget) = (properties.listing.software, properties.memory_budget);
    let (is_slow, discrete) =
        (software && !options.act_as_gpu, properties.discrete || options.act_as_gpu);
    let (full_slice_rays, max_page_hits) = match (is_slow, discrete) {
        (true, _) => (1 << 14, 1 << 18),
        (false, false) => (1 << 18, 1 << 20),
        (false, true) => (1 << 22, 1 << 20),
    };
    let (slice_nanos, least_slice_rays, request_rays) =
        if is_slow { (20_000_000, 256, 1 << 16) } else { (1_000_000, 1 << 16, 1 << 24) };
    let is_ample = discrete && budget >= AMPLE_MEMORY;
    let fit = |bytes: u64, limit: u32| (properties.max_buffer_bytes / bytes).min(limit.into());
    Ok(Capabilities {
        device: properties.listing.clone(),
        uuid: properties.uuid,
        choice: match &options.device {
            DeviceChoice::Auto if !software => DeviceChoice::Gpu,
            asked => asked.clone(),
        },
        imports_memory: options.import_memory && device.can_import()?,
        imports_device_memory: options.use_f64 && properties.has_f64,
        allows_polling: !is_slow,
        can_hang_safely: software,
        memory_budget: budget,
        slice_nanos,
        // One point far from a mesh can keep a GPU for 3 ms, however few the others are.
        lone_stretch: if is_slow { 4 } else { 16 },
        least_slice_rays,
        full_slice_rays,
        max_slice_rays: full_slice_rays * if is_ample { LONG_SLICE } else { 1 },
        request_rays,
        max_page_hits,
        max_triangles: fit(TRIANGLE_BYTES, MAX_TRIANGLES) as u32,
        max_instances: fit(INSTANCE_BYTES, MAX_INSTANCES) as u32,
    })
}
