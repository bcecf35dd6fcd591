//! A built mesh or scene.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use raycastd_backend::{Filling, Result, Summary};
use raycastd_gpu::{Access, Span};
use raycastd_kernels::{
    constants::{HEADER_BYTES, NODE_QUADS},
    layout::QUAD_BYTES,
};
use raycastd_model::{Preset, winding::Triangle};

use crate::gather::Gatherer;

pub(crate) const BOUNDS_BYTES: u64 = 24;

/// An immutable mesh or scene on the device. Clones share it, and a scene keeps its meshes alive.
#[derive(Clone)]
pub struct Geometry(pub(crate) Arc<Built>);

pub(crate) struct Built {
    /// None if there is nothing to hit.
    pub tree: Option<Tree>,
    pub kind: Kind,
    pub nanos: u64,
    /// Of a filled template: waits for the device, and says what it found.
    pub verdict: Option<Box<dyn Fn() -> Result<Summary> + Send + Sync>>,
    /// Found by the first query that needs them: a mesh's caps, and the tree of all of them.
    pub caps: OnceLock<Vec<Triangle>>,
    pub clusters: OnceLock<Option<Span>>,
}

impl Built {
    pub fn new(tree: Option<Tree>, kind: Kind, nanos: u64) -> Self {
        Self { tree, kind, nanos, verdict: None, caps: OnceLock::new(), clusters: OnceLock::new() }
    }
}

/// What the geometry of successive steps has in common.
pub(crate) trait Template: Send + Sync {
    fn fill(&self, gatherer: Gatherer, meshes: &[Geometry], filling: &Filling) -> Result<Geometry>;

    /// Where a mesh's keeps each face's material.
    fn materials(&self) -> Option<&OnceLock<Span>> {
        None
    }
}

pub(crate) enum Kind {
    Mesh { face_count: usize, preset: Preset, refitted: bool },
    Scene { meshes: Vec<Geometry>, mesh_depth: u32, mesh_leaves: u64 },
    Template(Box<dyn Template>),
}

/// See [`raycastd_kernels::layout::Node`] for what the memory holds.
#[derive(Clone)]
pub(crate) struct Tree {
    /// The header, and then `memory`.
    pub whole: Span,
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
    /// The same shape in other memory of the same size.
    pub fn moved_to(&self, whole: Span) -> Self {
        Self { memory: whole.part(HEADER_BYTES.into(), self.memory.size()), whole, ..self.clone() }
    }

    /// The bounds, as the first words of a survey.
    pub fn bounds(&self) -> Span {
        self.whole.part(0, BOUNDS_BYTES)
    }

    pub fn leaves(&self) -> Span {
        let start = u64::from(self.node_count() * NODE_QUADS) * QUAD_BYTES;
        self.memory.part(start, u64::from(self.first_cell) * QUAD_BYTES - start)
    }

    /// What follows the leaves, which a refit keeps.
    pub fn tail(&self) -> Span {
        let start = u64::from(self.first_cell) * QUAD_BYTES;
        self.memory.part(start, self.memory.size() - start)
    }

    pub fn node_count(&self) -> u32 {
        self.levels.last().map_or(0, |level| level.end)
    }
}

impl Geometry {
    pub(crate) fn new(tree: Option<Tree>, kind: Kind, nanos: u64) -> Self {
        Self(Arc::new(Built::new(tree, kind, nanos)))
    }

    pub(crate) fn settle(&self) -> Result<Summary> {
        self.0.verdict.as_ref().map_or(Ok(Summary::default()), |verdict| verdict())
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
            _ => self.0.tree.as_ref().map_or(0, |tree| tree.leaf_count.into()),
        }
    }

    /// The quad of its first group's root, and how many groups it has.
    pub(crate) fn groups(&self) -> (u32, u32) {
        let tree = self.0.tree.as_ref().filter(|_| self.is_scene());
        tree.map_or((0, 0), |tree| (tree.first_cell, (tree.tail().size() / QUAD_BYTES) as u32))
    }

    /// The tree's address, or zero if there is none.
    pub(crate) fn read(&self, access: &mut Access) -> u64 {
        self.0.tree.as_ref().map_or(0, |tree| access.read(&tree.memory))
    }
}
