//! Geometry as the client keeps it, so that it can travel again.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use raycastd_model::{Element, Instance, Placement, Preset, View, geometry::Bounds};
use raycastd_proto::SHARED_ID_PREFIX;

use super::connection::random_id;
use crate::{
    detail::{self, Cluster},
    shared::{Region, Span},
};

pub(crate) struct Content {
    /// Empty until a daemon has named it, unless it is shared.
    pub id: String,
    pub triangle_count: u64,
    /// In world space.
    pub bounds: Option<Bounds>,
    pub origin: [f64; 3],
    pub shape: Shape,
    /// It is made from device memory, or of meshes that are.
    pub is_shared: bool,
    /// What a shared refit takes its faces or instances from. It is no refit itself.
    pub root: Option<Arc<Content>>,
    /// Until a daemon has accepted it, queries carry it.
    pub is_sent: AtomicBool,
    /// Found when a vast scene first places it.
    pub detail: OnceLock<Vec<Cluster>>,
}

#[derive(Clone)]
pub(crate) enum Shape {
    Mesh(MeshData),
    Scene(SceneData),
}

/// An array that has a view is empty.
#[derive(Clone, Default)]
pub(crate) struct MeshData {
    pub vertices: Arc<Vec<[f32; 3]>>,
    pub faces: Arc<Vec<[u32; 3]>>,
    /// Empty if all are zero.
    pub materials: Arc<Vec<u32>>,
    pub vertex_view: Option<View<Span>>,
    pub face_view: Option<View<Span>>,
    pub preset: Preset,
}

#[derive(Clone, Default)]
pub(crate) struct SceneData {
    pub meshes: Vec<Arc<Content>>,
    pub instances: Arc<Vec<Instance>>,
    /// Empty if no instance has one.
    pub worlds: Arc<Vec<u32>>,
    pub hides_invalid: bool,
    pub like: String,
    pub placements: Vec<Placement<Span>>,
    pub merged: Option<Span>,
}

impl MeshData {
    pub fn vertex_count(&self) -> u64 {
        self.vertex_view
            .as_ref()
            .map_or(self.vertices.len() as u64, |view| view.length(Element::Position))
    }

    pub fn face_count(&self) -> u64 {
        self.face_view
            .as_ref()
            .map_or(self.faces.len() as u64, |view| view.length(Element::Corners))
    }
}

impl Content {
    /// Geometry that no daemon has seen.
    pub fn new(shape: Shape, origin: [f64; 3], root: Option<Arc<Self>>) -> Self {
        let is_shared = root.is_some()
            || match &shape {
                Shape::Mesh(mesh) => mesh.vertex_view.is_some(),
                Shape::Scene(scene) => {
                    !scene.placements.is_empty() || scene.meshes.iter().any(|mesh| mesh.is_shared)
                }
            };
        let id = if is_shared {
            format!("{SHARED_ID_PREFIX}{:032x}", random_id())
        } else {
            String::new()
        };
        Self {
            id,
            triangle_count: 0,
            bounds: None,
            origin,
            shape,
            is_shared,
            root,
            is_sent: false.into(),
            detail: OnceLock::new(),
        }
    }

    /// Where the small faces of a mesh from the host lie.
    pub fn detail(&self) -> &[Cluster] {
        self.detail.get_or_init(|| match (&self.shape, self.bounds) {
            (Shape::Mesh(mesh), Some(bounds)) => {
                detail::of_mesh(bounds, (&mesh.vertices, self.origin), &mesh.faces)
            }
            _ => Vec::new(),
        })
    }

    /// The geometry that a daemon needs first.
    pub fn parts(&self) -> impl Iterator<Item = &Arc<Self>> {
        let meshes = match &self.shape {
            Shape::Scene(scene) => &scene.meshes[..],
            Shape::Mesh(_) => &[],
        };
        meshes.iter().chain(&self.root)
    }

    /// It and those of its parts that no daemon has accepted, each after its own.
    pub fn unsent(&self) -> Vec<&Self> {
        if self.is_sent.load(Relaxed) {
            return Vec::new();
        }
        self.parts().flat_map(|part| part.unsent()).chain([self]).collect()
    }

    /// The memory that its own upload names.
    pub fn regions(&self) -> Vec<&Arc<Region>> {
        let spans: Vec<&Span> = match &self.shape {
            Shape::Mesh(mesh) => {
                mesh.vertex_view.iter().chain(&mesh.face_view).map(|view| &view.memory).collect()
            }
            Shape::Scene(scene) => {
                scene.placements.iter().flat_map(Placement::memories).chain(&scene.merged).collect()
            }
        };
        spans.into_iter().map(|span| &span.region).collect()
    }
}
