//! Geometry with a camera, and the ways that larger scenes are made from a mesh.

use std::sync::Arc;

use glam::{Affine3A, DVec3, Mat4, Quat, Vec3};
use rand::{Rng, SeedableRng, rngs::SmallRng};
use rayon::prelude::*;

use crate::random::uniform_direction;

/// Row-major 3 × 4.
pub type Transform = [[f32; 4]; 3];

pub const IDENTITY: Transform = [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]];

#[derive(Clone, Copy)]
pub struct Bounds {
    pub min: Vec3,
    pub extent: Vec3,
}

impl Bounds {
    pub fn centre(&self) -> Vec3 {
        self.min + self.extent / 2.0
    }

    pub fn diagonal(&self) -> f32 {
        self.extent.length()
    }
}

#[derive(Clone)]
pub struct Mesh {
    pub vertices: Vec<[f32; 3]>,
    pub faces: Vec<[u32; 3]>,
}

impl Mesh {
    pub fn bounds(&self) -> Bounds {
        let points = || self.vertices.par_iter().copied().map(Vec3::from);
        let min = points().reduce(|| Vec3::INFINITY, Vec3::min);
        Bounds { min, extent: points().reduce(|| Vec3::NEG_INFINITY, Vec3::max) - min }
    }

    pub fn corners(&self, face: [u32; 3]) -> [DVec3; 3] {
        face.map(|vertex| Vec3::from(self.vertices[vertex as usize]).as_dvec3())
    }

    /// Copies of the mesh side by side in rows and layers of `side`, cut off at `face_count`.
    pub fn tiled(&self, face_count: usize, side: usize) -> Self {
        let extent = self.bounds().extent;
        let (faces_each, vertices_each) = (self.faces.len(), self.vertices.len());
        let vertex = |index: usize| {
            let shift = extent * cell(index / vertices_each, side);
            (Vec3::from(self.vertices[index % vertices_each]) + shift).to_array()
        };
        let face = |index: usize| {
            let first_vertex = (index / faces_each * vertices_each) as u32;
            self.faces[index % faces_each].map(|vertex| first_vertex + vertex)
        };
        let vertex_count = face_count.div_ceil(faces_each) * vertices_each;
        Self {
            vertices: (0..vertex_count).into_par_iter().map(vertex).collect(),
            faces: (0..face_count).into_par_iter().map(face).collect(),
        }
    }

    /// The mesh with a wave through it that moves vertices by up to 2% of the diagonal.
    pub fn waved(&self) -> Self {
        let diagonal = self.bounds().diagonal();
        let wave =
            |&[x, y, z]: &[f32; 3]| [x, y, z + 0.02 * diagonal * (10.0 * x / diagonal).sin()];
        Self { vertices: self.vertices.par_iter().map(wave).collect(), faces: self.faces.clone() }
    }
}

/// The side of the smallest cube with `count` cells.
pub fn cube_side(count: usize) -> usize {
    (count as f64).cbrt().ceil() as usize
}

fn cell(index: usize, side: usize) -> Vec3 {
    Vec3::from([index % side, index / side % side, index / (side * side)].map(|i| i as f32))
}

#[derive(Clone)]
pub struct Scene {
    pub name: String,
    pub mesh: Arc<Mesh>,
    /// Empty for the mesh by itself.
    pub instances: Vec<Transform>,
    /// Where the rays are, and what their lengths are fractions of.
    pub bounds: Bounds,
    pub eye: Vec3,
    pub target: Vec3,
}

impl Scene {
    /// The mesh, seen from 0.75 diagonals along +z of its centre.
    pub fn new(name: &str, mesh: Mesh) -> Self {
        let bounds = mesh.bounds();
        Self::framed(name.into(), mesh.into(), Vec::new(), bounds)
    }

    fn framed(name: String, mesh: Arc<Mesh>, instances: Vec<Transform>, bounds: Bounds) -> Self {
        let target = bounds.centre();
        let eye = target + 0.75 * bounds.diagonal() * Vec3::Z;
        Self { name, mesh, instances, bounds, eye, target }
    }

    /// `count` turned and scaled instances of the mesh, on a cubic grid with cells of one diagonal.
    pub fn instanced(&self, count: usize) -> Self {
        let bounds = self.mesh.bounds();
        let side = cube_side(count);
        let extent = Vec3::splat(side as f32 * bounds.diagonal());
        let grid = Bounds { min: -extent / 2.0, extent };
        let mut rng = SmallRng::seed_from_u64(1);
        let place = |index| {
            let angle = rng.random_range(0.0..std::f32::consts::TAU);
            let affine = Affine3A::from_scale_rotation_translation(
                Vec3::splat(rng.random_range(0.75..1.25)),
                Quat::from_axis_angle(uniform_direction(&mut rng), angle),
                grid.min + (cell(index, side) + 0.5) * bounds.diagonal(),
            ) * Affine3A::from_translation(-bounds.centre());
            [0, 1, 2].map(|row| Mat4::from(affine).row(row).to_array())
        };
        let name = format!("{count} × {}", self.name);
        Self::framed(name, self.mesh.clone(), (0..count).map(place).collect(), grid)
    }

    /// The same mesh and rays, with a triangle at each corner of a box 10,000 diagonals wide.
    pub fn in_a_void(&self, name: &str) -> Self {
        let mut mesh = Mesh::clone(&self.mesh);
        let diagonal = self.bounds.diagonal();
        for corner in 0..8 {
            let place = self.bounds.centre() + (cell(corner, 2) - 0.4) * 1e4 * diagonal;
            let first = mesh.vertices.len() as u32;
            mesh.vertices.extend(Vec3::AXES.map(|axis| (place + axis * diagonal).to_array()));
            mesh.faces.push([first, first + 1, first + 2]);
        }
        Self { name: name.into(), mesh: mesh.into(), ..self.clone() }
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// The unit square in z = 0 twice over, and once more in z = -1.
    pub fn squares() -> Scene {
        let square = |z| [[0.0, 0.0, z], [1.0, 0.0, z], [1.0, 1.0, z], [0.0, 1.0, z]];
        let faces = [0, 0, 4].into_iter().flat_map(|i| [[i, i + 1, i + 2], [i, i + 2, i + 3]]);
        let vertices = [square(0.0), square(-1.0)].concat();
        Scene::new("squares", Mesh { vertices, faces: faces.collect() })
    }

    #[test]
    fn twelve_tiles_fill_a_layer_of_nine_and_start_another() {
        let tiled = squares().mesh.tiled(12 * 6, 3);
        assert_eq!(tiled.bounds().extent, Vec3::new(3.0, 3.0, 2.0));
        assert_eq!(tiled.corners(tiled.faces[5 * 6])[0], DVec3::new(2.0, 1.0, 0.0));
        assert_eq!(tiled.corners(tiled.faces[11 * 6])[0], DVec3::new(2.0, 0.0, 1.0));
    }
}
