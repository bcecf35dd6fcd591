//! Where a path goes from a hit.

use glam::{DVec3, Vec3A};
use raycastd_model::Ray;

use crate::{
    exact::snapped_normal,
    geometry::{Hit, Shape},
    random::{over_disc, share_of},
    vector::{power_of_two, unit},
    walk::{Batch, Filter, Overdue, Tracer},
};

/// A reflection starts 2^this of t before the hit, on the very line of the ray: more than the
/// rounding of t, so no face lies between. The least is for the rounding of the wide origin.
const STEP_BACK: i32 = -22;
const LEAST_STEP_BACK: i32 = -40;
/// A new direction leaves its face by at least this cosine.
const LEAST_COSINE: f32 = 1.0 / (1 << 20) as f32;

/// The ray that a path follows next.
#[derive(Clone, Copy)]
pub struct Course {
    /// The path's position in its piece.
    pub path: usize,
    pub ray: Ray,
    /// What the ray's origin lacks of the true one.
    pub remainder: Vec3A,
    /// It ignores the face that the path just left.
    pub filter: Filter,
}

/// The closest hit of each course.
pub fn trace<'a>(
    tracer: Tracer,
    batch: Batch,
    courses: impl Iterator<Item = &'a Course>,
) -> Result<Vec<Hit>, Overdue> {
    batch.check_time()?;
    let (rays, remainders, filters): (Vec<_>, Vec<_>, Vec<_>) =
        courses.map(|course| (course.ray, course.remainder, course.filter)).collect();
    tracer.next_of_paths(Batch { rays: &rays, filters: &filters, ..batch }, &remainders)
}

impl Course {
    pub fn direction(&self) -> Vec3A {
        self.ray.direction.into()
    }

    /// The length of the direction.
    pub fn speed(&self) -> f32 {
        self.direction().as_dvec3().length() as f32
    }

    /// The face's unit normal, on the side that the ray comes from.
    pub fn normal_at(&self, shape: &Shape, hit: &Hit) -> Vec3A {
        snapped_normal(&shape.face(hit), self.direction())
            .unwrap_or_else(|| -unit(self.direction()))
    }

    pub fn pass_through(&mut self, hit: &Hit) {
        self.ray.t_min = if hit.t == 0.0 { f32::MIN_POSITIVE } else { hit.t.next_up() };
        self.filter.ignored_face = [hit.instance, hit.primitive];
    }

    /// From just before the hit, in a direction that is taken to be of unit length.
    pub fn turned(&self, hit: &Hit, direction: Vec3A) -> Self {
        let (origin, speed) = (Vec3A::from_array(self.ray.origin), self.speed());
        let back = hit.t.abs() * power_of_two(STEP_BACK)
            + origin.abs().max_element() * power_of_two(LEAST_STEP_BACK) / speed;
        let way: DVec3 =
            f64::from((hit.t - back).max(self.ray.t_min)) * self.direction().as_dvec3();
        let start = self.remainder.as_dvec3() + way + origin.as_dvec3();
        let (origin, t_max) =
            (start.as_vec3a().clamp(Vec3A::MIN, Vec3A::MAX), (self.ray.t_max - hit.t) * speed);
        Self {
            path: self.path,
            ray: Ray { origin: origin.into(), t_min: 0.0, direction: direction.into(), t_max },
            remainder: (start - origin.as_dvec3()).as_vec3a(),
            filter: Filter { ignored_face: [hit.instance, hit.primitive], ..self.filter },
        }
    }

    /// Diffusely if it gets `random` words, and otherwise as by a mirror.
    pub fn reflect(&mut self, hit: &Hit, normal: Vec3A, random: Option<[u32; 2]>) {
        let direction = match random {
            Some([radius, turn]) => over_disc(normal, share_of(radius), turn),
            None => (self.direction() / self.speed()).reflect(normal),
        };
        let lift = if direction.dot(normal) < LEAST_COSINE { 2.0 * LEAST_COSINE } else { 0.0 };
        *self = self.turned(hit, direction + lift * normal);
    }
}
