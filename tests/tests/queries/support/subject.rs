//! A geometry on the daemon, beside the same geometry in the reference.

use std::ops::Deref;

use glam::{DAffine3, DVec3};
use rand::{Rng, seq::IndexedRandom};
use raycastd_client::{Client, Geometry, Instance, Mesh};
use raycastd_tests::{
    reference::Reference,
    shapes::{Shape, distortion, from_rows, in_cube, rows},
};

use super::wide;

pub struct Subject {
    geometry: Geometry,
    /// Relative to the geometry's origin.
    pub reference: Reference,
    /// Every mesh is closed, so "inside" has a right answer.
    pub closed: bool,
}

pub fn upload(client: &Client, shape: &Shape) -> Mesh {
    let mesh = client.mesh(&shape.vertices, &shape.faces).wait().unwrap();
    let unmoved =
        mesh.vertices().into_iter().map(DVec3::from).eq(shape.vertices.iter().copied().map(wide));
    assert!(unmoved, "f32 vertices moved");
    mesh
}

/// Distorted instances with 4-bit masks, of which some overlap.
pub fn scatter(meshes: &[Mesh], count: usize, rng: &mut impl Rng) -> Vec<Instance> {
    let spread = (count as f64).cbrt() * 1.5;
    let place = |_| {
        let transform = DAffine3::from_mat3_translation(distortion(rng), spread * in_cube(rng));
        Instance::new(meshes.choose(rng).unwrap(), rows(transform)).mask(rng.random_range(1..16))
    };
    (0..count).map(place).collect()
}

impl Subject {
    pub fn shape(client: &Client, shape: &Shape) -> Self {
        Self::mesh(&upload(client, shape))
    }

    pub fn mesh(mesh: &Mesh) -> Self {
        let mut reference = Reference::default();
        reference.place(mesh.relative_vertices(), mesh.faces(), DAffine3::IDENTITY, u32::MAX);
        Self { geometry: Geometry::clone(mesh), reference, closed: false }
    }

    pub fn scene(client: &Client, instances: &[Instance]) -> Self {
        let scene = client.scene(instances).wait().unwrap();
        let mut reference = Reference::default();
        for Instance { mesh, transform, mask, .. } in instances {
            let to_world = DAffine3::from_translation(-DVec3::from(scene.origin()))
                * from_rows(*transform)
                * DAffine3::from_translation(mesh.origin().into());
            reference.place(mesh.relative_vertices(), mesh.faces(), to_world, *mask);
        }
        Self { geometry: Geometry::clone(&scene), reference, closed: false }
    }

    pub fn closed(self) -> Self {
        Self { closed: true, ..self }
    }
}

impl Deref for Subject {
    type Target = Geometry;

    fn deref(&self) -> &Geometry {
        &self.geometry
    }
}
