//! The point of a triangle that is nearest to another.

use glam::{DVec3, Vec3A};

use super::surface::{mean, vectors};
use crate::geometry::Face;

/// The corners' weights in the nearest point.
pub fn nearest_weights(face: &Face, point: Vec3A) -> [f64; 3] {
    nearest(face, point).1
}

pub fn distance_to(face: &Face, point: Vec3A) -> f32 {
    nearest(face, point).0.sqrt() as f32
}

/// The squared distance, and the weights.
#[inline(always)]
fn nearest(face: &Face, point: Vec3A) -> (f64, [f64; 3]) {
    let corners @ [a, b, c] = vectors(face.corners([0, 1, 2])).map(|at| at - point.as_dvec3());
    let ((ab, u), (bc, v), (ca, w)) = (on_edge(a, b), on_edge(b, c), on_edge(c, a));
    let mut best = (ab, [1.0 - u, u, 0.0]);
    if bc < best.0 {
        best = (bc, [0.0, 1.0 - v, v]);
    }
    if ca < best.0 {
        best = (ca, [w, 0.0, 1.0 - w]);
    }

    // The foot in the plane, if it lies within. Rounding may say so of a face with no area.
    let normal = (b - a).cross(c - b);
    let weights =
        [normal.dot(b.cross(c - b)), normal.dot(c.cross(a - c)), normal.dot(a.cross(b - a))];
    if weights.iter().all(|&weight| weight > 0.0) {
        let foot = mean(corners, weights);
        // Its offset along the normal is exact for a face that lies square to an axis.
        let height = (normal / normal.abs().max_element()).normalize().dot(a);
        let is_consistent = (foot.length() - height.abs()).abs()
            <= 1e-12 * a.abs().max(b.abs()).max(c.abs()).max_element();
        let squared = if is_consistent { height * height } else { foot.length_squared() };
        if squared <= best.0 {
            best = (squared, weights);
        }
    }
    best
}

/// The squared distance from the origin to an edge, and how far along it the nearest point lies.
#[inline(always)]
fn on_edge(start: DVec3, end: DVec3) -> (f64, f64) {
    let edge = end - start;
    let along = -start.dot(edge) / edge.length_squared();
    // NaN, which comes of an edge with no length, gives the start.
    let along = if along > 0.0 { along.min(1.0) } else { 0.0 };
    ((if along == 1.0 { end } else { start + edge * along }).length_squared(), along)
}
