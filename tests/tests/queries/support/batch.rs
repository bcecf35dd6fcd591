//! Seeded rays and points that probe a geometry where it is hard.

use glam::DVec3;
use rand::{Rng, seq::IndexedRandom};
use raycastd_client::{Cull, NO_ID, Points, Ray, Rays};
use raycastd_tests::{
    reference::{FaceId, Filter, Reference},
    shapes::{direction, in_cube},
};

use super::{narrow, ray};

/// Rays, and as many points, relative to a geometry's origin.
#[derive(Clone, Default)]
pub struct Batch {
    pub rays: Vec<Ray>,
    pub points: Vec<[f32; 3]>,
    pub cull: Cull,
    /// These are empty, or have an element for each ray and point.
    pub masks: Vec<u32>,
    pub ignore: Vec<FaceId>,
    pub radii: Vec<f32>,
}

impl Batch {
    /// The rays, and their origins as points.
    pub fn of(rays: Vec<Ray>) -> Self {
        Self { points: rays.iter().map(|ray| ray.origin).collect(), rays, ..Self::default() }
    }

    /// Rays at faces, edges and corners, from near and far, and points at all distances.
    pub fn aimed(reference: &Reference, count: usize, rng: &mut impl Rng) -> Self {
        let mut triangles: Vec<_> = reference.faces().map(|face| reference.corners(face)).collect();
        if triangles.is_empty() {
            triangles.push(DVec3::AXES);
        }
        let mut batch = Self::default();
        for _ in 0..count {
            let [a, b, c] = *triangles.choose(rng).unwrap();
            let other = triangles.choose(rng).unwrap()[0];
            let width = a.distance(b).max(a.distance(c)).max(a.distance(other) / 1e6).max(1e-7);
            let target = match rng.random_range(0..10) {
                0 => [a, b, c][rng.random_range(0..3)],
                1 => b.lerp(c, rng.random()),
                2 => a + width * in_cube(rng),
                _ => a.lerp(b.lerp(c, rng.random()), rng.random::<f64>().sqrt()),
            };
            let away = match rng.random_range(0..8) {
                0 => DVec3::AXES[rng.random_range(0..3)] * if rng.random() { 1.0 } else { -1.0 },
                _ => direction(rng),
            };
            let range = match rng.random_range(0..3) {
                0 => width + 2.0 * a.distance(other),
                _ => width * rng.random_range(-8.0..5.0f64).exp2(),
            };
            // The target is at about t = `reach`.
            let reach = rng.random_range(-6.0..6.0f32).exp2();
            let mut ray =
                ray(narrow(target + range * away), narrow(-away * range / f64::from(reach)));
            match rng.random_range(0..8) {
                0 => ray.t_min = reach * rng.random_range(-4.0..1.5),
                1 => ray.t_max = reach * rng.random_range(0.5..3.0),
                2 => (ray.t_min, ray.t_max) = (reach * 0.99, reach * 1.01),
                _ => {}
            }
            batch.rays.push(ray);
            batch.points.push(narrow(target + range * rng.random::<f64>() * direction(rng)));
        }
        batch
    }

    /// Gives the rays masks, culling and mostly their first face to ignore, and the points radii.
    pub fn filtered(mut self, reference: &Reference, cull: Cull, rng: &mut impl Rng) -> Self {
        self.cull = cull;
        for (ray, point) in self.rays.iter().zip(&self.points) {
            let mask = rng.random_range(0..16);
            let crossings = reference.crossings(ray, Filter { mask, cull, ignore: None });
            let first = crossings.first().filter(|_| rng.random_bool(0.6));
            let distances = reference.nearness(super::wide(*point), mask).map(|face| face.distance);
            self.masks.push(mask);
            self.ignore.push(first.map_or([NO_ID; 2], |crossing| crossing.face));
            self.radii
                .push(distances.fold(f64::INFINITY, f64::min) as f32 * rng.random_range(0.5..2.0));
        }
        self
    }

    /// The rays and points at these positions.
    pub fn pick(&self, positions: &[usize]) -> Self {
        fn pick<T: Copy>(values: &[T], positions: &[usize]) -> Vec<T> {
            positions.iter().filter_map(|&at| values.get(at).copied()).collect()
        }
        Self {
            rays: pick(&self.rays, positions),
            points: pick(&self.points, positions),
            cull: self.cull,
            masks: pick(&self.masks, positions),
            ignore: pick(&self.ignore, positions),
            radii: pick(&self.radii, positions),
        }
    }

    pub fn filter(&self, index: usize) -> Filter {
        let mask = self.masks.get(index).copied().unwrap_or(u32::MAX);
        Filter { mask, cull: self.cull, ignore: self.ignore.get(index).copied() }
    }

    pub fn as_rays(&self) -> Rays<'_> {
        let mut rays = Rays::packed(&self.rays[..]).relative().cull(self.cull);
        if !self.masks.is_empty() {
            rays = rays.mask(&self.masks[..]);
        }
        if self.ignore.is_empty() { rays } else { rays.ignore(&self.ignore[..]) }
    }

    /// The points, with no radius.
    pub fn as_points(&self) -> Points<'_> {
        let points = Points::new(&self.points[..]).relative();
        if self.masks.is_empty() { points } else { points.mask(&self.masks[..]) }
    }

    pub fn as_points_with_radii(&self) -> Points<'_> {
        if self.radii.is_empty() {
            self.as_points()
        } else {
            self.as_points().radius(&self.radii[..])
        }
    }
}
