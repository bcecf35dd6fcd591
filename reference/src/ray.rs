//! Where a ray crosses faces, found by looking at each face along the ray.

use glam::{DAffine3, DVec2, DVec3, Vec3};
use raycastd_client::{Cull, Ray};

use super::{FaceId, ROUNDING, Reference, is_collapsed, size, stretch};

/// Which faces a ray sees.
#[derive(Clone, Copy, Debug)]
pub struct Filter {
    pub mask: u32,
    pub cull: Cull,
    pub ignore: Option<FaceId>,
}

impl Default for Filter {
    fn default() -> Self {
        Self { mask: u32::MAX, cull: Cull::None, ignore: None }
    }
}

/// A face that a ray may hit.
#[derive(Clone, Copy, Debug)]
pub struct Crossing {
    pub face: FaceId,
    pub t: f64,
    /// How far a right answer's t may be from ours.
    pub slack: f64,
    /// How far, in world space, a right answer's point may be from the ray.
    pub blur: f64,
    /// The ray is clear of the face's edges and of its own ends, so it must hit.
    pub certain: bool,
}

impl Reference {
    /// Every face that the ray must or may hit, sorted by t.
    pub fn crossings(&self, ray: &Ray, filter: Filter) -> Vec<Crossing> {
        let [origin, direction] = [ray.origin, ray.direction].map(|xyz| Vec3::from(xyz).as_dvec3());
        let (t_min, t_max) = (f64::from(ray.t_min), f64::from(ray.t_max));
        let mut crossings = Vec::new();
        // A NaN at either end fails the comparison.
        if !(origin.is_finite()
            && direction.is_finite()
            && direction != DVec3::ZERO
            && t_min < t_max)
        {
            return crossings;
        }
        for (instance, placed) in self.seen_by(filter.mask) {
            let start = placed.to_mesh.transform_point3(origin);
            let step = placed.to_mesh.transform_vector3(direction);
            let (forward, speed) = (step.normalize(), step.length());
            let (right, up) = forward.any_orthonormal_pair();
            // Carrying a ray into a mesh's space rounds its origin, and turns it a little.
            let (shrink, grow) =
                (stretch(placed.to_mesh.matrix3), stretch(placed.to_world.matrix3));
            let (shifted, turned) = match placed.to_world {
                to_world if to_world == DAffine3::IDENTITY => (0.0, 0.0),
                to_world => (
                    shrink * (size(origin) + size(to_world.translation)),
                    shrink * size(direction) / speed,
                ),
            };

            for (primitive, &triangle) in (0..).zip(&placed.triangles) {
                let [a, b, c] = triangle.map(|corner| corner - start);
                let blur =
                    ROUNDING * (size(a).max(size(b)).max(size(c)) * (1.0 + turned) + shifted);
                let view = |at: DVec3| DVec3::new(at.dot(right), at.dot(up), at.dot(forward));
                let Some(seen) = look([view(a), view(b), view(c)], blur) else { continue };
                let (face, t, slack) =
                    ([instance, primitive], seen.depth / speed, seen.slack / speed);
                let culled = match filter.cull {
                    Cull::None => false,
                    Cull::Front => seen.front == Some(true),
                    Cull::Back => seen.front == Some(false),
                };
                let in_reach = t_min <= t + slack && t - slack < t_max;
                if in_reach && !culled && !is_collapsed(triangle) && filter.ignore != Some(face) {
                    let certain = seen.clear && t_min <= t - slack && t + slack < t_max;
                    crossings.push(Crossing { face, t, slack, blur: blur * grow, certain });
                }
            }
        }
        crossings.sort_by(|a, b| a.t.total_cmp(&b.t));
        crossings
    }
}

struct Seen {
    depth: f64,
    slack: f64,
    /// Whether the normal opposes the ray, unless the face is seen edge on.
    front: Option<bool>,
    /// The ray is inside the face by more than the blur.
    clear: bool,
}

/// Meets the z axis with a triangle whose corners may each be off by `blur`.
fn look([a, b, c]: [DVec3; 3], blur: f64) -> Option<Seen> {
    let (low, high) = (a.min(b).min(c), a.max(b).max(c));
    if low.x > blur || low.y > blur || high.x < -blur || high.y < -blur {
        return None;
    }
    let normal = (b - a).cross(c - a);
    let edges = [(a, b), (b, c), (c, a)].map(|(from, to)| (from.truncate(), to.truncate()));
    let gap = edges.iter().map(|&(from, to)| distance_to_edge(from, to)).fold(f64::MAX, f64::min);
    let longest = edges.iter().map(|(from, to)| from.distance(*to)).fold(0.0, f64::max);
    let front = (normal.z.abs() > 2.0 * blur * longest).then_some(normal.z < 0.0);
    let inside =
        front.is_some() && edges.iter().all(|(from, to)| from.perp_dot(*to) * normal.z > 0.0);
    if !inside && gap > blur {
        return None;
    }

    // A sideways shift changes the depth by the face's slope, but never past the face's own ends.
    let (mut near, mut far) = (low.z - blur, high.z + blur);
    if front.is_some() {
        let (depth, slack) = (normal.dot(a) / normal.z, blur * normal.length() / normal.z.abs());
        (near, far) = ((depth - slack).clamp(near, far), (depth + slack).clamp(near, far));
    }
    Some(Seen {
        depth: near.midpoint(far),
        slack: (far - near) / 2.0,
        front,
        clear: inside && gap > blur,
    })
}

fn distance_to_edge(from: DVec2, to: DVec2) -> f64 {
    let along = -from.dot(to - from) / from.distance_squared(to);
    from.lerp(to, if along.is_nan() { 0.0 } else { along.clamp(0.0, 1.0) }).length()
}
