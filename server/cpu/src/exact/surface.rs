//! What is known of a place on a face, from its corners' weights.

use glam::{DVec3, Vec3A};

use crate::{geometry::Face, vector::unit};

#[inline(always)]
pub fn uv_of([u, v, w]: [f64; 3]) -> [f32; 2] {
    let share = 1.0 / (u + v + w);
    [((v * share) as f32).abs(), ((w * share) as f32).abs()]
}

/// Each corner as a vector, from the three corners on each axis.
pub fn vectors([x, y, z]: [[f64; 3]; 3]) -> [DVec3; 3] {
    [0, 1, 2].map(|corner| DVec3::new(x[corner], y[corner], z[corner]))
}

pub fn mean([a, b, c]: [DVec3; 3], [u, v, w]: [f64; 3]) -> DVec3 {
    (a * u + b * v + c * w) / (u + v + w)
}

/// In the scene's space, with no negative zero.
pub fn point_at(face: &Face, weights: [f64; 3]) -> Vec3A {
    mean(vectors(face.corners([0, 1, 2])), weights).as_vec3a() + 0.0
}

/// The unit normal in the scene's space, or `None` if the corners are collinear.
pub fn normal_of(face: &Face) -> Option<Vec3A> {
    let own = narrowed(across(face.own_corners([0, 1, 2])));
    let normal = face.instance.map_or(own, |instance| unit(instance.to_mesh.transpose() * own));
    (normal != Vec3A::ZERO).then_some(normal + 0.0)
}

/// The unit normal of the snapped corners, turned against `direction`.
pub fn snapped_normal(face: &Face, direction: Vec3A) -> Option<Vec3A> {
    let normal = across(face.snapped_corners([0, 1, 2]));
    let normal = narrowed(if normal.dot(direction.as_dvec3()) > 0.0 { -normal } else { normal });
    (normal != Vec3A::ZERO).then_some(normal)
}

fn across(corners: [[f64; 3]; 3]) -> DVec3 {
    let [a, b, c] = vectors(corners);
    (b - a).cross(c - a)
}

/// At unit length, or zero.
fn narrowed(direction: DVec3) -> Vec3A {
    unit((direction * direction.abs().max_element().recip()).as_vec3a())
}
