//! What the Vulkan backend and its peers have in common.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use glam::{DVec3, DVec4, Vec3, Vec4};
use raycastd_model::Preset;

use crate::scene::{IDENTITY, Mesh, Scene, Transform};
use crate::timing::Timing;

/// The instance and primitive of a miss.
pub const NO_ID: u32 = u32::MAX;

/// Origin, t_min, direction, t_max.
pub type Ray = [f32; 8];

pub fn ray(origin: Vec3, direction: Vec3, t_max: f32) -> Ray {
    [origin.x, origin.y, origin.z, 0.0, direction.x, direction.y, direction.z, t_max]
}

/// The 16-byte result of a ray.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    pub uv: [f32; 2],
    pub instance: u32,
    pub primitive: u32,
}

impl Record {
    pub const MISS: Self = Self { uv: [0.0; 2], instance: NO_ID, primitive: NO_ID };
    /// Fills an output beforehand, so that a ray left out cannot pass on an older answer.
    pub const UNWRITTEN: Self = Self { uv: [0.0; 2], instance: NO_ID - 1, primitive: NO_ID - 1 };

    pub fn is_hit(&self) -> bool {
        self.primitive != NO_ID
    }

    /// The point that it names and its triangle, or `None` if the scene has no such face.
    pub fn locate(&self, scene: &Scene) -> Option<(DVec3, [DVec3; 3])> {
        let transforms =
            if scene.instances.is_empty() { &[IDENTITY] } else { &scene.instances[..] };
        let rows = transforms.get(self.instance as usize)?.map(|row| Vec4::from(row).as_dvec4());
        let corners = scene.mesh.corners(*scene.mesh.faces.get(self.primitive as usize)?);
        let [a, b, c] =
            corners.map(|corner| DVec3::from(rows.map(|row| row.dot(DVec4::from((corner, 1.0))))));
        let [u, v] = self.uv.map(f64::from);
        Some((a + u * (b - a) + v * (c - a), [a, b, c]))
    }
}

pub struct Built {
    pub seconds: f64,
    /// What the tree keeps, where the tracer says.
    pub bytes: Option<u64>,
}

pub struct Traced {
    pub seconds: f64,
    pub records: Vec<Record>,
}

/// A ray tracer that holds one geometry.
pub trait Tracer {
    fn name(&self) -> &'static str;
    /// The hardware or library, with its version.
    fn description(&self) -> String;
    /// Makes the mesh the geometry.
    fn build_mesh(&mut self, mesh: &Mesh, preset: Preset, timing: Timing) -> Result<Built>;
    /// Makes instances of the last mesh the geometry.
    fn build_instances(&mut self, transforms: &[Transform], timing: Timing) -> Result<Built>;
    /// Finds closest hits, or with `any` only whether each ray hits.
    fn trace(&mut self, rays: &[Ray], any: bool, timing: Timing) -> Result<Traced>;
}
