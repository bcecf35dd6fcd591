//! How far a point is from each face, and whether it is inside.

use std::f64::consts::TAU;

use glam::DVec3;

use super::{FaceId, ROUNDING, Reference, is_collapsed, size};

/// A face's distance from a point.
#[derive(Clone, Copy, Debug)]
pub struct Nearness {
    pub face: FaceId,
    pub distance: f64,
    /// How far a right answer's distance may be from ours.
    pub slack: f64,
}

impl Reference {
    /// The distance to every face that `mask` sees and that can be hit, in world space.
    pub fn nearness(&self, point: DVec3, mask: u32) -> impl Iterator<Item = Nearness> {
        self.seen_by(mask).flat_map(move |(instance, placed)| {
            let faces = (0..).zip(&placed.triangles);
            faces.filter(|(_, triangle)| !is_collapsed(**triangle)).map(move |(primitive, _)| {
                let face = [instance, primitive];
                let distance = distance_to(self.corners(face).map(|corner| corner - point));
                let slack = self.blur(face) + ROUNDING * size(point);
                Nearness { face, distance, slack }
            })
        })
    }

    /// Whether some instance, closed and consistently wound, winds about the point an odd number of
    /// times.
    pub fn contains(&self, point: DVec3, mask: u32) -> bool {
        self.windings(point, mask).any(|winding| winding.round() as i64 % 2 != 0)
    }

    /// Each instance's winding number in its own space. It sums solid angles (Van Oosterom and Strackee
    /// 1983), and so casts no rays.
    pub fn windings(&self, point: DVec3, mask: u32) -> impl Iterator<Item = f64> {
        self.seen_by(mask).map(move |(_, placed)| {
            let point = placed.to_mesh.transform_point3(point);
            let half_angle = |triangle: &[DVec3; 3]| {
                let [a, b, c] = triangle.map(|corner| (corner - point).normalize());
                a.dot(b.cross(c)).atan2(1.0 + a.dot(b) + b.dot(c) + c.dot(a))
            };
            placed.triangles.iter().map(half_angle).sum::<f64>() / TAU
        })
    }
}

/// From zero to a triangle: to its plane if that is met inside it, else to the nearest edge.
fn distance_to([a, b, c]: [DVec3; 3]) -> f64 {
    let normal = (b - a).cross(c - a);
    let edges = [(a, b), (b, c), (c, a)];
    if edges.iter().all(|&(from, to)| from.cross(to - from).dot(normal) > 0.0) {
        return a.dot(normal.normalize()).abs();
    }
    let to_edge = |(from, to): (DVec3, DVec3)| {
        let along = -from.dot(to - from) / from.distance_squared(to);
        from.lerp(to, if along.is_nan() { 0.0 } else { along.clamp(0.0, 1.0) }).length()
    };
    edges.map(to_edge).into_iter().fold(f64::MAX, f64::min)
}
