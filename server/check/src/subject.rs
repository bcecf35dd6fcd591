//! A geometry on the daemon, beside the same geometry in the reference.

use anyhow::Result;
use glam::{DAffine3, DVec3};
use rand::Rng;
use raycastd_client::{Client, Geometry, Instance, Mesh, Ray};
use raycastd_reference::{
    Reference,
    shapes::{direction, in_cube, rows},
};

pub struct Subject {
    pub geometry: Geometry,
    pub reference: Reference,
    /// It lies within about this distance of zero.
    pub reach: f64,
}

impl Subject {
    pub fn mesh(mesh: &Mesh) -> Self {
        let mut reference = Reference::default();
        reference.place(mesh.relative_vertices(), mesh.faces(), DAffine3::IDENTITY, u32::MAX);
        Self { geometry: Geometry::clone(mesh), reference, reach: 1.0 }
    }

    pub fn scene(client: &Client, mesh: &Mesh, places: &[DAffine3], reach: f64) -> Result<Self> {
        let instances: Vec<_> =
            places.iter().map(|&place| Instance::new(mesh, rows(place))).collect();
        let (scene, mut reference) = (client.scene(&instances).wait()?, Reference::default());
        for &place in places {
            reference.place(mesh.relative_vertices(), mesh.faces(), place, u32::MAX);
        }
        Ok(Self { geometry: Geometry::clone(&scene), reference, reach })
    }

    pub fn points(&self, count: usize, rng: &mut impl Rng) -> Vec<[f32; 3]> {
        (0..count).map(|_| (self.reach * in_cube(rng)).as_vec3().to_array()).collect()
    }

    /// From inside and outside it, towards points within it.
    pub fn rays(&self, count: usize, rng: &mut impl Rng) -> Vec<Ray> {
        let aimed = |_| {
            let from = self.reach * rng.random_range(0.0..3.0) * direction(rng);
            ray(from, self.reach * in_cube(rng))
        };
        (0..count).map(aimed).collect()
    }
}

pub fn ray(from: DVec3, through: DVec3) -> Ray {
    let origin = from.as_vec3();
    let direction = (through - origin.as_dvec3()).as_vec3().to_array();
    Ray { origin: origin.to_array(), t_min: 0.0, direction, t_max: f32::INFINITY }
}
