//! The four sets of rays. They are seeded, and do not depend on the number of cores.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use glam::Vec3;
use rand::Rng;
use rayon::prelude::*;

use crate::random::{seeded, uniform_direction};
use crate::scene::Scene;
use crate::timing::Timing;
use crate::tracer::{Ray, Record, Tracer, ray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Set {
    /// A 60° pinhole, in row order
    Primary,
    /// Cosine-distributed from the primary hits, lifted by 1e-4 of the diagonal
    Diffuse,
    /// Uniform origins in the bounds, uniform directions
    Random,
    /// The diffuse rays as any-hit, ending at 0.1 of the diagonal
    Occlusion,
}

impl Set {
    pub fn is_any_hit(self) -> bool {
        self == Self::Occlusion
    }
}

/// Makes the sets of one scene, each of `side`² rays.
pub struct RaySets<'a> {
    scene: &'a Scene,
    side: usize,
    /// Where the primary rays hit, lifted, and the normal on that side; empty until needed.
    surface: Vec<(Vec3, Vec3)>,
}

impl<'a> RaySets<'a> {
    pub fn new(scene: &'a Scene, side: usize) -> Self {
        Self { scene, side, surface: Vec::new() }
    }

    /// `tracer` holds the scene, and finds the primary hits for the sets that start from them.
    pub fn make(&mut self, set: Set, tracer: &mut dyn Tracer) -> Result<Vec<Ray>> {
        let (bounds, count) = (self.scene.bounds, self.side * self.side);
        let t_max = if set.is_any_hit() { 0.1 * bounds.diagonal() } else { f32::INFINITY };
        Ok(match set {
            Set::Primary => self.primary(),
            Set::Random => seeded(count, |_, rng| {
                let origin = bounds.min + bounds.extent * Vec3::from(rng.random::<[f32; 3]>());
                ray(origin, uniform_direction(rng), t_max)
            }),
            Set::Diffuse | Set::Occlusion => {
                if self.surface.is_empty() {
                    self.surface =
                        self.lift(&tracer.trace(&self.primary(), false, Timing::ONCE)?.records);
                }
                ensure!(!self.surface.is_empty(), "no primary ray hits {}", self.scene.name);
                seeded(count, |index, rng| {
                    let (origin, normal) = self.surface[index % self.surface.len()];
                    // A uniform point of the unit sphere about the normal's tip has a cosine
                    // density.
                    ray(origin, (normal + uniform_direction(rng)).normalize_or(normal), t_max)
                })
            }
        })
    }

    fn primary(&self) -> Vec<Ray> {
        let forward = (self.scene.target - self.scene.eye).normalize();
        let right = forward.cross(Vec3::Y).normalize();
        let down = forward.cross(right);
        let half_width = 30f32.to_radians().tan();
        let offset = |pixel| half_width * ((2 * pixel + 1) as f32 / self.side as f32 - 1.0);
        seeded(self.side * self.side, |index, _| {
            let aim =
                forward + offset(index % self.side) * right + offset(index / self.side) * down;
            ray(self.scene.eye, aim.normalize(), f32::INFINITY)
        })
    }

    fn lift(&self, primary_hits: &[Record]) -> Vec<(Vec3, Vec3)> {
        let height = 1e-4 * f64::from(self.scene.bounds.diagonal());
        let lift = |record: &Record| {
            let (point, [a, b, c]) = record.locate(self.scene)?;
            let normal = (b - a).cross(c - a).try_normalize()?;
            let normal = normal * normal.dot(self.scene.eye.as_dvec3() - point).signum();
            Some(((point + height * normal).as_vec3(), normal.as_vec3()))
        };
        primary_hits.par_iter().filter_map(lift).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scene::tests::squares;

    #[test]
    fn primary_rays_run_from_the_top_left_through_pixel_centres() {
        let rays = RaySets::new(&squares(), 2).primary();
        let slope = 30f32.to_radians().tan() / 2.0;
        for (ray, [x, y]) in rays.iter().zip([[-1.0, 1.0], [1.0, 1.0], [-1.0, -1.0], [1.0, -1.0]]) {
            let expected = Vec3::new(x * slope, y * slope, -1.0).normalize();
            assert!(Vec3::from_slice(&ray[4..]).abs_diff_eq(expected, 1e-6), "{ray:?}");
        }
    }

    #[test]
    fn hits_are_lifted_towards_the_eye() {
        let scene = Scene { eye: Vec3::NEG_Z * 5.0, ..squares() };
        let hit = Record { uv: [0.25, 0.5], instance: 0, primitive: 0 };
        let surface = RaySets::new(&scene, 2).lift(&[Record::MISS, hit]);
        assert_eq!(surface.len(), 1);
        assert!(surface[0].0.abs_diff_eq(Vec3::new(0.75, 0.5, -1e-4 * 3f32.sqrt()), 1e-9));
        assert_eq!(surface[0].1, Vec3::NEG_Z);
    }
}
