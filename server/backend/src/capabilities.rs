//! What a backend says of its devices.

use serde::{Deserialize, Serialize};

use crate::DeviceChoice;

/// A line of `raycastd devices`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceListing {
    pub index: usize,
    pub name: String,
    pub driver: String,
    pub kind: String,
    /// For users to read. Decisions go by the [`Capabilities`].
    pub software: bool,
    /// The largest device-local heap.
    pub memory_bytes: u64,
    /// What the device lacks, if it cannot be used.
    pub missing: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Capabilities {
    pub device: DeviceListing,
    pub uuid: [u8; 16],
    /// What a later worker should ask for, so that it does not settle for a lesser device.
    pub choice: DeviceChoice,
    /// It reads and writes attached host memory in place.
    pub imports_memory: bool,
    /// It takes its own kind of memory from other processes, reads views, and fills templates.
    pub imports_device_memory: bool,
    /// It leaves the host's cores idle, so threads may poll while they wait for it.
    pub allows_polling: bool,
    /// A kernel that never ends harms nothing but its own process.
    pub can_hang_safely: bool,
    pub memory_budget: u64,
    /// How long a slice should take.
    pub slice_nanos: u64,
    /// The device drains between slices, so they are this many times longer while no one else is
    /// about.
    pub lone_stretch: u64,
    /// With fewer rays the device is not full, and a slice takes as long as its longest ray.
    pub least_slice_rays: u32,
    /// Enough that a slice's fixed costs are a small part of it.
    pub full_slice_rays: u32,
    /// Few enough that a slice ends well within a timeout even if every ray uses all its turns.
    pub max_slice_rays: u32,
    /// The most rays that a client should put in one request, which is what a retry repeats.
    pub request_rays: u32,
    pub max_page_hits: u32,
    pub max_triangles: u32,
    pub max_instances: u32,
}
