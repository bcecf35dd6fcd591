//! A mesh's place in a scene.

use std::sync::Arc;

use glam::{DMat3, DVec3, Mat3A, Vec3A};
use raycastd_model::{
    Transform,
    geometry::{invert, norm},
};

use super::mesh::Mesh;
use crate::tree::Bounds;

/// What a transform leaves of a zero, such as the cosine of a right angle, as a share of the
/// instance's extent.
const TRANSFORM_NOISE: f32 = 1.0 / (1u64 << 44) as f32;
/// A bound on what f32 loses in moving a position between the spaces, as a share of the sizes
/// involved. In units of 2^-24: the origin 4 and the direction 3.
const MOVE_ERROR: f32 = 1.0 / (1 << 21) as f32;

pub struct Instance {
    pub to_mesh: Mat3A,
    pub position: Vec3A,
    /// How far the placed mesh reaches from `position`, plus a quarter of that position's size.
    pub extent: Vec3A,
    pub mesh: Arc<Mesh>,
    /// Zero if the mesh has no live face.
    pub mask: u32,
    pub world: u32,
    pub is_mirrored: bool,
    transform: Transform,
    pub to_scene: Mat3A,
    /// Factors that make gaps along the mesh's axes into a lower bound of a distance in the scene.
    pub gap_scale: Vec3A,
}

impl Instance {
    /// Fails with what is wrong with the transform.
    pub fn new(
        mesh: Arc<Mesh>,
        transform: Transform,
        mask: u32,
        world: u32,
    ) -> Result<Self, &'static str> {
        let (rows, inverse) = invert(&transform)?;
        let matrix = |rows: DMat3| Mat3A::from(rows.transpose().as_mat3());
        let (to_scene, own) = (matrix(rows), mesh.tree.bounds);
        let position = Vec3A::from_array(transform.map(|row| row[3] as f32));
        let reach = (to_scene.abs() * own.low.abs().max(own.high.abs())).min(Vec3A::splat(1e37));
        Ok(Self {
            to_mesh: matrix(inverse),
            position,
            extent: reach + position.abs() / 4.0,
            mask: if own.is_empty() { 0 } else { mask },
            mesh,
            world,
            is_mirrored: rows.determinant() < 0.0,
            transform,
            to_scene,
            gap_scale: gap_scale(inverse),
        })
    }

    /// A box around the placed corners, snapped or not. The root's children, transformed, fit a
    /// turned mesh more closely than its bounds do.
    pub fn bounds(&self) -> Bounds {
        let pad = (self.extent * MOVE_ERROR + self.noise() * 2.0).as_dvec3();
        let placed = |(_, own): (_, Bounds)| {
            let [min, max] = [own.low, own.high].map(|corner| corner.as_dvec3().to_array());
            let placed = raycastd_model::geometry::Bounds { min, max }.transformed(&self.transform);
            Bounds::around(DVec3::from(placed.min) - pad, DVec3::from(placed.max) + pad)
        };
        self.mesh.tree.nodes[0].slots().map(placed).fold(Bounds::EMPTY, Bounds::join)
    }

    fn noise(&self) -> f32 {
        self.extent.max_element() * TRANSFORM_NOISE
    }

    /// A ray's origin, which is off by up to `error`, in the mesh's space. With it comes how far, on each of the mesh's axes, the
    /// moved ray may pass from where the scene's ray meets the placed corners.
    #[inline(always)]
    pub fn move_origin(&self, origin: Vec3A, error: Vec3A) -> (Vec3A, Vec3A) {
        let offset = origin - self.position;
        let reach = (offset.abs() + self.extent) * MOVE_ERROR + self.noise() + error;
        (self.to_mesh * offset, self.to_mesh.abs() * reach)
    }

    /// The corners on one of the scene's axes, from those on each of the mesh's.
    #[inline(always)]
    pub fn place(&self, [x, y, z]: &[[f64; 3]; 3], axis: u8) -> [f64; 3] {
        let row = self.transform[usize::from(axis)];
        [0, 1, 2]
            .map(|corner| row[3] + row[0] * x[corner] + row[1] * y[corner] + row[2] * z[corner])
    }

    #[inline(always)]
    pub fn snapped(&self, mut corners: [[f64; 3]; 3]) -> [[f64; 3]; 3] {
        for coordinate in corners.as_flattened_mut() {
            *coordinate = self.snap(*coordinate);
        }
        corners
    }

    /// A placed coordinate rounded to f32, so that two instances whose corners fall together in f32
    /// have the very same edge.
    #[inline(always)]
    pub fn snap(&self, placed: f64) -> f64 {
        let rounded = (placed as f32).clamp(f32::MIN, f32::MAX);
        let is_noise = rounded.abs() < self.noise() && f64::from(rounded) != placed;
        if is_noise { 0.0 } else { rounded.into() }
    }
}

/// A step `d` in the scene moves `row · d` along an axis, for that row of the inverse. With unit
/// rows, the squares of those moves add up to at most `|d|²` times the largest eigenvalue of the
/// rows' Gram matrix, which its norm bounds.
fn gap_scale(inverse: DMat3) -> Vec3A {
    let rows = [inverse.x_axis, inverse.y_axis, inverse.z_axis];
    let units = DMat3::from_cols_array_2d(&rows.map(|row| row.normalize().to_array()));
    let stretch = norm(units.transpose() * units).sqrt();
    Vec3A::from_array(rows.map(|row| (1.0 / (row.length() * stretch)) as f32))
}
