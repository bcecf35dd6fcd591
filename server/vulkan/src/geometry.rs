//! A built mesh or scene.

use std::{ops::Range, sync::Arc};

use raycastd_gpu::{Access, Span};
use raycastd_model::Preset;

/// An immutable mesh or scene on the device. Clones share it, and a scene keeps its meshes alive.
#[derive(Clone)]
pub struct Geometry(pub(crate) Arc<Built>);

pub(crate) struct Built {
    /// None if there is nothing to hit.
    pub tree: Option<Tree>,
    pub kind: Kind,
    pub nanos: u64,
}

pub(crate) enum Kind {
    Mesh { face_count: usize, preset: Preset, refitted: bool },
    Scene { condition: Condition, mesh_depth: u32, mesh_leaves: u64 },
}

/// See [`raycastd_kernels::layout::Node`] for what the memory holds.
#[derive(Clone)]
pub(crate) struct Tree {
    pub memory: Span,
    /// The nodes of each level, from the root's.
    pub levels: Vec<Range<u32>>,
    pub leaf_count: u32,
    /// The quad after the last leaf.
    pub first_cell: u32,
    /// The area of all boxes over the root's, when the tree was last built rather than refitted.
    pub built_cost: f64,
}

impl Tree {
    pub fn node_count(&self) -> u32 {
        self.levels.last().map_or(0, |level| level.end)
    }
}

/// The most that a scene's transforms magnify rounding errors.
#[derive(Clone, Copy)]
pub(crate) struct Condition {
    /// A ray's errors on each of a mesh's axes are relative to its offset on that axis, so this is
    /// Skeel's number, the norm of |M| |M⁻¹|. It is at most 3 for any scales and then a rotation.
    pub of_rays: f32,
    /// A distance mixes the axes, so this is the product of the two norms.
    pub of_points: f32,
}

impl Condition {
    pub const NONE: Self = Self { of_rays: 1.0, of_points: 1.0 };
}

impl Geometry {
    pub(crate) fn new(tree: Option<Tree>, kind: Kind, nanos: u64) -> Self {
        Self(Arc::new(Built { tree, kind, nanos }))
    }

    /// Its device memory. A scene's meshes are not included.
    pub fn bytes(&self) -> u64 {
        self.0.tree.as_ref().map_or(0, |tree| tree.memory.size())
    }

    /// Whether the tree has the shape of an earlier mesh's.
    pub fn was_refitted(&self) -> bool {
        matches!(self.0.kind, Kind::Mesh { refitted: true, .. })
    }

    pub(crate) fn is_scene(&self) -> bool {
        matches!(self.0.kind, Kind::Scene { .. })
    }

    /// The most nodes from the root to a triangle.
    pub(crate) fn depth(&self) -> u32 {
        let below = if let Kind::Scene { mesh_depth, .. } = self.0.kind { mesh_depth } else { 0 };
        self.0.tree.as_ref().map_or(0, |tree| tree.levels.len() as u32) + below
    }

    /// Its triangles and pieces of them, those of each instance counted anew.
    pub(crate) fn leaves(&self) -> u64 {
        match self.0.kind {
            Kind::Scene { mesh_leaves, .. } => mesh_leaves,
            Kind::Mesh { .. } => self.0.tree.as_ref().map_or(0, |tree| tree.leaf_count.into()),
        }
    }

    pub(crate) fn condition(&self) -> Condition {
        if let Kind::Scene { condition, .. } = self.0.kind { condition } else { Condition::NONE }
    }

    /// The tree's address, or zero if there is none.
    pub(crate) fn read(&self, access: &mut Access) -> u64 {
        self.0.tree.as_ref().map_or(0, |tree| access.read(&tree.memory))
    }
}
