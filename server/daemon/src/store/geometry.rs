//! A stored mesh or scene.

use std::{array, ops::Deref, sync::Arc};

use raycastd_engine::Preset;
use raycastd_proto::v1;

use super::Array;
use crate::{
    budget::Charge,
    device::Tenancy,
    error::{Error, Result, require},
    metrics::Counted,
    query::Pace,
    state::State,
    worker::Key,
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
        /// The engine's instances, with both origins folded into their transforms.
        instances: Arc<Array>,
    },
}

pub struct Geometry {
    content: Content,
    pub tenancy: Tenancy,
    pub pace: Pace,
    _counted: Counted,
}

impl Deref for Geometry {
    type Target = Content;

    fn deref(&self) -> &Content {
        &self.content
    }
}

impl Geometry {
    pub fn new(state: &State, content: Content) -> Self {
        let _counted = Counted::new(match content.shape {
            Shape::Mesh { .. } => &state.metrics.meshes,
            Shape::Scene { .. } => &state.metrics.scenes,
        });
        Self { content, tenancy: state.device.tenancy(), pace: Pace::default(), _counted }
    }

    pub fn describe(&self) -> v1::Geometry {
        let vector = |[x, y, z]: [f64; 3]| v1::Vector3 { x, y, z };
        v1::Geometry {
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

#[derive(Clone, Copy)]
pub struct Bounds {
    pub min: [f64; 3],
    pub max: [f64; 3],
}

impl Bounds {
    pub fn union(self, other: Self) -> Self {
        Self {
            min: array::from_fn(|axis| self.min[axis].min(other.min[axis])),
            max: array::from_fn(|axis| self.max[axis].max(other.max[axis])),
        }
    }

    /// The bounds of this box under a row-major affine transform (Arvo 1990).
    pub fn transformed(self, rows: &[[f64; 4]; 3]) -> Self {
        let corner = |pick: fn(f64, f64) -> f64| {
            rows.map(|row| {
                let reach =
                    |axis: usize| pick(row[axis] * self.min[axis], row[axis] * self.max[axis]);
                (0..3).map(reach).sum::<f64>() + row[3]
            })
        };
        Self { min: corner(f64::min), max: corner(f64::max) }
    }
}

/// A header's origin, with -0 made 0 so that both give the same id.
pub fn checked_origin(origin: Option<v1::Vector3>) -> Result<[f64; 3]> {
    let v1::Vector3 { x, y, z } = origin.unwrap_or_default();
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
