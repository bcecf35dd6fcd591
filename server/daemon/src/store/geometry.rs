//! A stored mesh or scene.

use std::{ops::Deref, sync::Arc};

use raycastd_backend::Key;
use raycastd_model::{Preset, geometry::Bounds};
use raycastd_proto::wire;

use super::{Array, key::OwnedKey, slice_size::SliceSizes};
use crate::{
    budget::Charge,
    error::{Error, Result, require},
    metrics::{Counted, Metrics},
};

/// A checked upload.
pub struct Content {
    pub id: String,
    pub shape: Shape,
    pub origin: [f64; 3],
    /// Relative to the origin; `None` without triangles.
    pub bounds: Option<Bounds>,
    pub triangle_count: u64,
    /// What the upload added to host memory.
    pub host_bytes: u64,
    pub _records: Charge,
}

pub enum Shape {
    Mesh {
        vertices: Arc<Array>,
        /// Shared between a mesh and its refits.
        faces: Arc<Array>,
        preset: Preset,
        /// A mesh with the same faces, whose tree can be refitted if it is still on the device.
        base: Option<Key>,
    },
    Scene {
        meshes: Vec<Arc<Geometry>>,
        /// With both origins folded into their transforms.
        instances: Arc<Array>,
    },
}

pub struct Geometry {
    content: Content,
    pub key: OwnedKey,
    pub slice_sizes: SliceSizes,
    _counted: Counted,
}

impl Deref for Geometry {
    type Target = Content;

    fn deref(&self) -> &Content {
        &self.content
    }
}

impl Geometry {
    pub fn new(content: Content, key: OwnedKey, metrics: &Metrics) -> Self {
        let _counted = Counted::new(match content.shape {
            Shape::Mesh { .. } => &metrics.meshes,
            Shape::Scene { .. } => &metrics.scenes,
        });
        Self { content, key, slice_sizes: SliceSizes::default(), _counted }
    }

    pub fn describe(&self) -> wire::Geometry {
        let vector = |[x, y, z]: [f64; 3]| wire::Vector3 { x, y, z };
        wire::Geometry {
            id: self.id.clone(),
            triangle_count: self.triangle_count,
            bounds_min: self.bounds.map(|bounds| vector(bounds.min)),
            bounds_max: self.bounds.map(|bounds| vector(bounds.max)),
        }
    }

    /// A distance that clears the rounding of any point on the surface and is small against the
    /// whole: 2^-16 of the diagonal or the largest coordinate, so at least 128 f32 steps.
    pub fn clearance(&self) -> f32 {
        let Some(Bounds { min, max }) = self.bounds else { return 0.0 };
        let diagonal = (0..3).fold(0.0, |length: f64, axis| length.hypot(max[axis] - min[axis]));
        let scale = min.into_iter().chain(max).map(f64::abs).fold(diagonal, f64::max);
        ((scale / 65_536.0) as f32).min(f32::MAX)
    }
}

/// A header's origin, with -0 made 0 so that both give the same id.
pub fn checked_origin(origin: Option<wire::Vector3>) -> Result<[f64; 3]> {
    let wire::Vector3 { x, y, z } = origin.unwrap_or_default();
    require([x, y, z].iter().all(|value| value.is_finite()), "header.origin", "not finite")?;
    Ok([x + 0.0, y + 0.0, z + 0.0])
}

/// Checks a header's count against what a u32 can index, and against the flag `limit`.
pub fn check_count(field: &str, count: u64, limit: Option<(&'static str, u64)>) -> Result<()> {
    require(count < u32::MAX.into(), field, format_args!("{count} does not fit in 32 bits"))?;
    match limit {
        Some((flag, most)) if count > most => {
            Err(Error::too_large(flag, format!("{field} is {count}, and the limit is {most}")))
        }
        _ => Ok(()),
    }
}

/// The id of the geometry that `parts` spell out.
pub fn content_id<'a>(kind: &str, parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut hasher = blake3::Hasher::new_derive_key(kind);
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
    }
    hasher.finalize().to_hex().to_string()
}
