//! How an engine is set up, and what it then offers.

use std::{path::PathBuf, time::Duration};

use raycastd_gpu::{Device, DeviceChoice, DeviceOptions, Fault};
use serde::{Deserialize, Serialize};

/// A tree is addressed by 32-bit quads, and takes at most 16 of them for each face.
const MAX_TRIANGLES: u32 = 1 << 27;
const MAX_INSTANCES: u32 = 1 << 24;
/// What one leaf takes of the largest buffer of a build, with its share of the nodes.
const TRIANGLE_BYTES: u64 = 72;
const INSTANCE_BYTES: u64 = 144;
/// A discrete GPU with this budget can spare the gigabyte of a slice that is this many times full.
const AMPLE_MEMORY: u64 = 32 << 30;
const LONG_SLICE: u32 = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Options {
    pub device: DeviceChoice,
    /// How long a submission may take. Large builds get more.
    pub timeout: Duration,
    /// Device bytes, scratch included; by default 90% of the heap, or 4 GiB on a software device.
    pub memory_budget: Option<u64>,
    /// A folder for compiled kernels. It is disposable.
    pub pipeline_cache: Option<PathBuf>,
    /// Turns on the validation layer, whose messages are logged as errors.
    pub validate: bool,
    /// Fills fresh and freed memory with junk.
    pub poison: bool,
    /// Whether to use shared memory in place where the driver can.
    pub import_memory: bool,
    /// Whether to use f64 where the device has it.
    pub use_f64: bool,
    /// Armed from the first Vulkan call.
    pub faults: Vec<Fault>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            device: DeviceChoice::Auto,
            timeout: Duration::from_secs(5),
            memory_budget: None,
            pipeline_cache: None,
            validate: false,
            poison: false,
            import_memory: true,
            use_f64: true,
            faults: Vec::new(),
        }
    }
}

impl Options {
    pub(crate) fn for_device(&self) -> DeviceOptions {
        DeviceOptions {
            choice: self.device.clone(),
            timeout: self.timeout,
            memory_budget: self.memory_budget,
            validate: self.validate,
            poison: self.poison,
            faults: self.faults.clone(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Info {
    pub name: String,
    pub driver: String,
    pub software: bool,
    pub imports_memory: bool,
    pub uuid: [u8; 16],
    pub memory_budget: u64,
    /// Enough that a slice's fixed costs are a small part of it.
    pub full_slice_rays: u32,
    /// Few enough that a slice ends well within a timeout even if every ray uses all its turns.
    pub max_slice_rays: u32,
    pub max_page_hits: u32,
    pub max_triangles: u32,
    pub max_instances: u32,
}

impl Info {
    pub(crate) fn new(device: &Device, options: &Options) -> Self {
        let properties = device.properties();
        let (full_slice_rays, max_page_hits) = match (properties.software, properties.discrete) {
            (true, _) => (1 << 14, 1 << 18),
            (false, false) => (1 << 18, 1 << 20),
            (false, true) => (1 << 22, 1 << 20),
        };
        let is_ample = properties.discrete && properties.memory_budget >= AMPLE_MEMORY;
        let fit = |bytes: u64, limit: u32| (properties.max_buffer_bytes / bytes).min(limit.into());
        Self {
            name: properties.name.clone(),
            driver: properties.driver.clone(),
            software: properties.software,
            imports_memory: options.import_memory && device.can_import(),
            uuid: properties.uuid,
            memory_budget: properties.memory_budget,
            full_slice_rays,
            max_slice_rays: full_slice_rays * if is_ample { LONG_SLICE } else { 1 },
            max_page_hits,
            max_triangles: fit(TRIANGLE_BYTES, MAX_TRIANGLES) as u32,
            max_instances: fit(INSTANCE_BYTES, MAX_INSTANCES) as u32,
        }
    }
}
