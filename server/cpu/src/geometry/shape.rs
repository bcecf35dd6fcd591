//! A mesh or a scene.

use std::sync::Arc;

use super::{
    face::{Face, Hit},
    leaf::Leaf,
    mesh::Mesh,
    scene::Scene,
};
use crate::tree::Tree;

/// An immutable mesh or scene. Clones share it.
#[derive(Clone)]
pub struct Geometry {
    pub(crate) shape: Shape,
    pub(crate) build_nanos: u64,
}

impl Geometry {
    /// The memory that it keeps, apart from a scene's meshes.
    pub fn bytes(&self) -> u64 {
        self.shape.tree().nodes.bytes()
            + match &self.shape {
                Shape::Mesh(mesh) => mesh.triangles.bytes(),
                Shape::Scene(scene) => scene.reservation.bytes,
            }
    }
}

#[derive(Clone)]
pub enum Shape {
    Mesh(Arc<Mesh>),
    Scene(Arc<Scene>),
}

impl Shape {
    pub fn tree(&self) -> &Tree {
        match self {
            Self::Mesh(mesh) => &mesh.tree,
            Self::Scene(scene) => &scene.tree,
        }
    }

    /// That of the face of a hit that is no miss.
    pub fn material(&self, hit: &Hit) -> u32 {
        let mesh = match self {
            Self::Mesh(mesh) => mesh,
            Self::Scene(scene) => &scene.instances[hit.instance as usize].mesh,
        };
        mesh.materials.get().map_or(0, |materials| materials[hit.primitive as usize])
    }

    /// The face of a hit that is no miss.
    #[inline]
    pub fn face(&self, hit: &Hit) -> Face<'_> {
        let (mesh, instance) = match self {
            Self::Mesh(mesh) => (mesh, None),
            Self::Scene(scene) => {
                let instance = &scene.instances[hit.instance as usize];
                (&instance.mesh, Some(instance))
            }
        };
        Face { leaf: Leaf::at(&mesh.triangles, hit.leaf), lane: hit.lane as usize, instance }
    }
}
