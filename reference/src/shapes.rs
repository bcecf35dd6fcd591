//! Meshes and transforms for tests. Shapes lie within about 1 of zero.

use std::{collections::HashMap, f64::consts::TAU};

use glam::{DAffine3, DMat3, DMat4, DQuat, DVec3, Vec3};
use rand::Rng;

#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub vertices: Vec<[f32; 3]>,
    pub faces: Vec<[u32; 3]>,
}

impl Shape {
    /// Triangles in order, sharing the vertices that coincide.
    pub fn from_triangles(triangles: impl IntoIterator<Item = [DVec3; 3]>) -> Self {
        let (mut shape, mut numbers) = (Self::default(), HashMap::new());
        for triangle in triangles {
            let face = triangle.map(|corner| {
                let vertex = (corner.as_vec3() + Vec3::ZERO).to_array();
                *numbers.entry(vertex.map(f32::to_bits)).or_insert_with(|| {
                    shape.vertices.push(vertex);
                    shape.vertices.len() as u32 - 1
                })
            });
            shape.faces.push(face);
        }
        shape
    }

    pub fn triangles(&self) -> impl Iterator<Item = [DVec3; 3]> {
        self.faces.iter().map(|face| face.map(|i| Vec3::from(self.vertices[i as usize]).as_dvec3()))
    }

    /// The same faces on moved vertices.
    pub fn map(&self, mut change: impl FnMut(DVec3) -> DVec3) -> Self {
        let moved = |&vertex: &[f32; 3]| change(Vec3::from(vertex).as_dvec3()).as_vec3().to_array();
        Self { vertices: self.vertices.iter().map(moved).collect(), faces: self.faces.clone() }
    }

    /// These faces, then the other's.
    pub fn and(&self, other: &Self) -> Self {
        Self::from_triangles(self.triangles().chain(other.triangles()))
    }

    /// Unconnected triangles, sized so that a ray through the middle meets a few.
    pub fn soup(count: usize, rng: &mut impl Rng) -> Self {
        let reach = (3.0 / (count as f64).sqrt()).min(1.0);
        Self::from_triangles((0..count).map(|_| {
            let centre = in_cube(rng);
            [(); 3].map(|()| centre + reach * in_cube(rng))
        }))
    }

    /// Needles and flat caps across the whole cube, 10 to 100,000 times longer than wide.
    pub fn slivers(count: usize, rng: &mut impl Rng) -> Self {
        Self::from_triangles((0..count).map(|_| {
            let (from, to) = (direction(rng), direction(rng));
            let along = if rng.random() { 1.0 } else { rng.random() };
            let aside = direction(rng) * 10f64.powf(rng.random_range(-5.0..-1.0));
            let mut corners = [from, to, from.lerp(to, along) + aside];
            corners.rotate_left(rng.random_range(0..3));
            corners
        }))
    }

    /// `cells` x `cells` squares that tile [-1, 1]^2 at z = 0, facing +z.
    pub fn grid(cells: u32) -> Self {
        let at = |i: u32| f64::from(2 * i) / f64::from(cells) - 1.0;
        Self::patch([cells; 2], |i, j| DVec3::new(at(i), at(j), 0.0))
    }

    /// The closed surface of [-1, 1]^3, each side a [`grid`](Self::grid).
    pub fn cube(cells: u32) -> Self {
        let grid = Self::grid(cells);
        let side = |(axis, sign): (usize, f64)| {
            grid.triangles().map(move |triangle| {
                triangle.map(|corner| {
                    let mut xyz = [sign * corner.x, corner.y, sign];
                    xyz.rotate_right(axis);
                    DVec3::from(xyz)
                })
            })
        };
        Self::from_triangles((0..3).flat_map(|axis| [(axis, -1.0), (axis, 1.0)]).flat_map(side))
    }

    /// A closed ball, with dents up to `roughness` deep.
    pub fn ball(cells: u32, roughness: f64, rng: &mut impl Rng) -> Self {
        Self::cube(cells).map(|at| at.normalize() * (1.0 - roughness * rng.random::<f64>()))
    }

    /// A closed ring about the z axis.
    pub fn torus(around: u32, across: u32) -> Self {
        Self::patch([around, across], |i, j| {
            let (sin, cos) = (TAU * f64::from(j % across) / f64::from(across)).sin_cos();
            let turn = DQuat::from_rotation_z(TAU * f64::from(i % around) / f64::from(around));
            turn * DVec3::new(0.7 + 0.3 * cos, 0.0, 0.3 * sin)
        })
    }

    fn patch([columns, rows]: [u32; 2], at: impl Fn(u32, u32) -> DVec3) -> Self {
        let cells = (0..rows).flat_map(|j| (0..columns).map(move |i| (i, j)));
        Self::from_triangles(cells.flat_map(|(i, j)| {
            let [a, b, c, d] = [at(i, j), at(i + 1, j), at(i + 1, j + 1), at(i, j + 1)];
            [[a, b, c], [a, c, d]]
        }))
    }
}

/// Uniform in [-1, 1]^3.
pub fn in_cube(rng: &mut impl Rng) -> DVec3 {
    DVec3::from([(); 3].map(|()| rng.random_range(-1.0..1.0)))
}

pub fn direction(rng: &mut impl Rng) -> DVec3 {
    in_cube(rng).normalize()
}

pub fn rotation(rng: &mut impl Rng) -> DMat3 {
    DMat3::from_axis_angle(direction(rng), rng.random_range(0.0..TAU))
}

/// A rotation, a shear and an uneven scale, mirrored half the time.
pub fn distortion(rng: &mut impl Rng) -> DMat3 {
    let mut shear = DMat3::IDENTITY;
    shear.y_axis.x = rng.random_range(-1.0..1.0);
    let mirror = DVec3::new(if rng.random() { 1.0 } else { -1.0 }, 1.0, 1.0);
    rotation(rng) * shear * DMat3::from_diagonal(mirror * in_cube(rng).map(f64::exp))
}

/// A transform as the client takes it.
pub fn rows(transform: DAffine3) -> [[f64; 4]; 3] {
    [0, 1, 2].map(|row| DMat4::from(transform).row(row).to_array())
}

pub fn from_rows(rows: [[f64; 4]; 3]) -> DAffine3 {
    DAffine3::from_cols_array_2d(&[0, 1, 2, 3].map(|column| rows.map(|row| row[column])))
}
