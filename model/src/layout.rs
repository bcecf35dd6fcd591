//! Packed little-endian elements of arrays.

use bytemuck::{Pod, Zeroable};

const _: () = assert!(cfg!(target_endian = "little"), "arrays are cast in place");

/// The instance and primitive of a miss.
pub const NO_ID: u32 = u32::MAX;

/// A row-major 3 × 4 affine transform.
pub type Transform = [[f64; 4]; 3];

/// A ray as in RadeonRays. It hits where `t_min <= t < t_max`, in multiples of the direction.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Ray {
    pub origin: [f32; 3],
    pub t_min: f32,
    pub direction: [f32; 3],
    pub t_max: f32,
}

/// RadeonRays' hit record. A miss has both ids [`NO_ID`].
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    pub uv: [f32; 2],
    pub instance: u32,
    pub primitive: u32,
}

/// A mesh placed in a scene: an element of `UploadSceneRequest.instances`.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Instance {
    /// Row-major, from the mesh's world space to the scene's.
    pub transform: [[f64; 4]; 3],
    /// An index into the upload's mesh ids.
    pub mesh: u32,
    pub mask: u32,
}

/// How many rays had one face as their closest hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct TallyEntry {
    pub instance: u32,
    pub primitive: u32,
    pub rays: u64,
}

const _: () = assert!(size_of::<Ray>() == 32 && size_of::<Record>() == 16);
const _: () = assert!(size_of::<Instance>() == 104 && size_of::<TallyEntry>() == 16);
