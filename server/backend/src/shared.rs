//! Geometry whose numbers lie in a client's memory.
//!
//! A template holds what stays from step to step: a mesh's faces, or a scene's instances and
//! worlds, and the shape of their tree. Filling it with vertices or transforms makes a geometry.

use raycastd_model::{Placement, SceneFrame, View, geometry::Bounds};
use serde::{Deserialize, Serialize};

use crate::MemoryRange;

/// Memory of the backend's own device, which another process exported.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DeviceMemory {
    pub size: u64,
    /// Vulkan's index; none if CUDA made the memory.
    pub memory_type: Option<u32>,
}

pub enum Faces<'a> {
    Host(&'a [[u32; 3]]),
    Shared(&'a View<MemoryRange>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Filling {
    Mesh {
        /// In world space.
        vertices: View<MemoryRange>,
        origin: [f64; 3],
    },
    Scene {
        placements: Vec<Placement<MemoryRange>>,
        frame: SceneFrame,
        /// Gets the template's instances after the placements.
        merged: Option<MemoryRange>,
    },
}

/// What filling a template found out. For other geometry it is the default.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub bounds: Option<Bounds>,
    /// The origin that suits it, if its own is zero.
    pub suggested_origin: [f64; 3],
    /// The device's time that has not been reported before.
    pub gpu_nanos: u64,
}
