//! A brute-force reference in f64 that visits every face and shares no code with the kernels.
//!
//! f32 arithmetic cannot decide a ray that passes within rounding of an edge, so the reference
//! gives bounds: what a right answer must hold, and what it may hold.

mod point;
mod ray;
pub mod shapes;

use glam::{DAffine3, DMat3, DVec3};

pub use point::Nearness;
pub use ray::{Crossing, Filter};

/// How far rounding may move a point, as a share of the coordinates involved: 16 roundings of f32.
pub const ROUNDING: f64 = 16.0 / (1 << 24) as f64;

/// An instance and a primitive.
pub type FaceId = [u32; 2];

/// Placed meshes. Rays and points are relative to the same origin as the transforms' results.
#[derive(Clone, Default)]
pub struct Reference {
    instances: Vec<Placed>,
}

#[derive(Clone)]
struct Placed {
    /// In the mesh's own space.
    triangles: Vec<[DVec3; 3]>,
    to_world: DAffine3,
    to_mesh: DAffine3,
    mask: u32,
}

/// The most that a matrix can stretch a vector's largest component.
fn stretch(matrix: DMat3) -> f64 {
    (matrix.abs() * DVec3::ONE).max_element()
}

fn size(vector: DVec3) -> f64 {
    vector.abs().max_element()
}

/// A face with two equal corners is never hit.
fn is_collapsed([a, b, c]: [DVec3; 3]) -> bool {
    a == b || b == c || c == a
}

impl Reference {
    /// Adds an instance.
    pub fn place(
        &mut self,
        vertices: &[[f32; 3]],
        faces: &[[u32; 3]],
        to_world: DAffine3,
        mask: u32,
    ) {
        let corner = |index: u32| DVec3::from(vertices[index as usize].map(f64::from));
        let triangles = faces.iter().map(|face| face.map(corner)).collect();
        self.instances.push(Placed { triangles, to_world, to_mesh: to_world.inverse(), mask });
    }

    /// Every face, in order.
    pub fn faces(&self) -> impl Iterator<Item = FaceId> {
        (0..).zip(&self.instances).flat_map(|(instance, placed)| {
            (0..placed.triangles.len() as u32).map(move |primitive| [instance, primitive])
        })
    }

    pub fn corners(&self, [instance, primitive]: FaceId) -> [DVec3; 3] {
        let placed = &self.instances[instance as usize];
        placed.triangles[primitive as usize].map(|corner| placed.to_world.transform_point3(corner))
    }

    pub fn point(&self, face: FaceId, uv: [f32; 2]) -> DVec3 {
        let ([a, b, c], [u, v]) = (self.corners(face), uv.map(f64::from));
        a + u * (b - a) + v * (c - a)
    }

    /// The unit normal, and how far rounding may turn it: without bound for a face of no area.
    pub fn normal(&self, [instance, primitive]: FaceId) -> (DVec3, f64) {
        let placed = &self.instances[instance as usize];
        let [a, b, c] = placed.triangles[primitive as usize];
        let carry = placed.to_mesh.matrix3.transpose();
        let normal = carry * (b - a).cross(c - a);
        let longest = (b - a).length().max((c - b).length()).max((a - c).length());
        (
            normal.normalize_or_zero(),
            ROUNDING * stretch(carry) * longest * longest / normal.length(),
        )
    }

    /// How far rounding may move a point of this face in world space.
    pub fn blur(&self, [instance, primitive]: FaceId) -> f64 {
        let placed = &self.instances[instance as usize];
        let [a, b, c] = placed.triangles[primitive as usize].map(size);
        ROUNDING
            * (stretch(placed.to_world.matrix3) * a.max(b).max(c)
                + size(placed.to_world.translation))
    }

    fn seen_by(&self, mask: u32) -> impl Iterator<Item = (u32, &Placed)> {
        (0..).zip(&self.instances).filter(move |(_, placed)| placed.mask & mask != 0)
    }
}

#[cfg(test)]
mod tests {
    use raycastd_client::Ray;

    use super::*;
    use crate::shapes::Shape;

    fn stretched_cube() -> Reference {
        let (mut reference, cube) = (Reference::default(), Shape::cube(1));
        reference.place(
            &cube.vertices,
            &cube.faces,
            DAffine3::from_scale([2.0, 1.0, 1.0].into()),
            1,
        );
        reference
    }

    #[test]
    fn crossings_are_certain_except_at_edges() {
        let along_x = |y, z| {
            let ray =
                Ray { origin: [-6.0, y, z], t_min: 0.0, direction: [2.0, 0.0, 0.0], t_max: 9.0 };
            let crossings = stretched_cube().crossings(&ray, Filter::default());
            crossings.iter().map(|crossing| (crossing.t, crossing.certain)).collect::<Vec<_>>()
        };
        assert_eq!(along_x(0.5, 0.25), [(2.0, true), (4.0, true)]);
        assert_eq!(along_x(0.0, 0.0), [(2.0, false), (2.0, false), (4.0, false), (4.0, false)]);
        assert_eq!(along_x(0.5, 1.0001), []);
    }

    #[test]
    fn distances_reach_faces_edges_and_corners() {
        let cube = stretched_cube();
        for (point, distance, inside) in [
            ([1.5, 0.25, 0.0], 0.5, true),
            ([5.0, 5.0, 0.0], 5.0, false),
            ([3.0, 3.0, 3.0], 3.0, false),
        ] {
            let nearest =
                cube.nearness(point.into(), 1).map(|face| face.distance).fold(9.0, f64::min);
            assert_eq!((nearest, cube.contains(point.into(), 1)), (distance, inside));
        }
    }
}
