//! A stored mesh or scene.

use std::{
    collections::BTreeMap,
    ops::Deref,
    sync::{Arc, OnceLock},
};

use raycastd_backend::{Filling, Key, MemoryRange, Summary};
use raycastd_model::{Instance, Preset, SceneFrame, View, geometry::Bounds};
use raycastd_proto::wire;

use super::{Array, SharedRegion, key::OwnedKey, slice_size::SliceSizes};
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
    /// Relative to the origin. `None` without triangles, and where only the device knows them.
    pub bounds: Option<Bounds>,
    pub triangle_count: u64,
    /// What it and its parts are built from.
    pub regions: Vec<Arc<SharedRegion>>,
    /// Shared with geometry that is much the same.
    pub slice_sizes: Arc<SliceSizes>,
    /// What the upload added to host memory.
    pub host_bytes: u64,
    pub _records: Charge,
}

pub enum Shape {
    Mesh {
        vertices: Arc<Array>,
        /// Shared between a mesh and its refits.
        faces: Arc<Array>,
        materials: FaceMaterials,
        preset: Preset,
        /// A mesh with the same faces, whose tree can be refitted if it is still on the device.
        base: Option<Key>,
    },
    Scene {
        meshes: Vec<Arc<Geometry>>,
        instances: Arc<Array>,
        worlds: Arc<Array>,
        frame: SceneFrame,
    },
    MeshTemplate {
        /// Empty if there is a view.
        faces: Arc<Array>,
        materials: FaceMaterials,
        view: Option<View<MemoryRange>>,
        vertex_count: u32,
        preset: Preset,
    },
    SceneTemplate {
        instances: Arc<Array>,
        worlds: Arc<Array>,
        /// How many instances each mesh has.
        uses: BTreeMap<u32, u64>,
    },
    Filled {
        /// The template, and then a scene's meshes.
        parts: Vec<Arc<Geometry>>,
        filling: Filling,
    },
}

#[derive(Clone)]
pub struct FaceMaterials {
    /// Empty if all are zero.
    pub ids: Arc<Array>,
    /// One more than the highest.
    pub count: u32,
}

impl Shape {
    /// The rows that a table of materials needs.
    pub fn material_count(&self) -> u32 {
        match self {
            Self::Mesh { materials, .. } | Self::MeshTemplate { materials, .. } => materials.count,
            _ => self.parts().iter().map(|part| part.shape.material_count()).fold(1, u32::max),
        }
    }

    pub fn instance_count(&self) -> u64 {
        match self {
            Self::Scene { instances, .. } | Self::SceneTemplate { instances, .. } => {
                instances.elements::<Instance>().len() as u64
            }
            Self::Filled { parts, .. } => parts[0].shape.instance_count(),
            _ => 1,
        }
    }

    pub(super) fn scene_template(instances: Arc<Array>, worlds: Arc<Array>) -> Self {
        let mut uses = BTreeMap::new();
        instances
            .elements::<Instance>()
            .iter()
            .for_each(|one| *uses.entry(one.mesh).or_default() += 1);
        Self::SceneTemplate { instances, worlds, uses }
    }

    /// The geometry that it is built from.
    pub fn parts(&self) -> &[Arc<Geometry>] {
        match self {
            Self::Scene { meshes: parts, .. } | Self::Filled { parts, .. } => parts,
            _ => &[],
        }
    }

    pub fn is_mesh(&self) -> bool {
        matches!(self, Self::Mesh { .. } | Self::Filled { filling: Filling::Mesh { .. }, .. })
    }
}

impl Content {
    /// With no triangles, and a zero origin.
    pub(super) fn new(id: String, shape: Shape, charge: Charge) -> Self {
        let (origin, bounds, triangle_count, regions, slice_sizes) = Default::default();
        let host_bytes = charge.bytes();
        Self {
            id,
            shape,
            origin,
            bounds,
            triangle_count,
            regions,
            slice_sizes,
            host_bytes,
            _records: charge,
        }
    }

    /// Whether it is made from a client's memory, and so known to that client alone.
    pub fn is_shared(&self) -> bool {
        matches!(self.shape, Shape::Filled { .. })
    }

    /// Whether memory that it is built from has been detached.
    pub fn is_orphan(&self) -> bool {
        self.regions.iter().any(|region| region.is_detached())
    }
}

pub struct Geometry {
    content: Content,
    pub key: OwnedKey,
    /// That of its refits from shared memory, once it has had one.
    pub(super) template: OnceLock<Arc<Geometry>>,
    _counted: Option<Counted>,
}

impl Deref for Geometry {
    type Target = Content;

    fn deref(&self) -> &Content {
        &self.content
    }
}

impl Geometry {
    pub fn new(content: Content, key: OwnedKey, metrics: &Metrics) -> Self {
        let gauge = if content.shape.is_mesh() { &metrics.meshes } else { &metrics.scenes };
        let _counted = (!content.id.is_empty()).then(|| Counted::new(gauge));
        Self { content, key, template: OnceLock::new(), _counted }
    }

    /// `summary` is what its build reported.
    pub fn describe(&self, summary: Summary) -> wire::Geometry {
        let bounds = self.bounds.or(summary.bounds);
        wire::Geometry {
            id: self.id.clone(),
            triangle_count: self.triangle_count,
            bounds_min: bounds.map(|bounds| bounds.min.into()),
            bounds_max: bounds.map(|bounds| bounds.max.into()),
            suggested_origin: (self.is_shared() && self.origin == [0.0; 3])
                .then(|| summary.suggested_origin.into()),
        }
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
