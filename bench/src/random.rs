//! Seeded random values.

use std::f32::consts::TAU;

use bytemuck::{Pod, zeroed_vec};
use glam::Vec3;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use rayon::prelude::*;

/// `count` elements made on all cores, each from its index and a seeded generator.
pub fn seeded<T: Pod + Send>(
    count: usize,
    make: impl Fn(usize, &mut SmallRng) -> T + Sync,
) -> Vec<T> {
    const CHUNK: usize = 4096;
    let mut elements = zeroed_vec(count);
    elements.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, elements)| {
        let mut rng = SmallRng::seed_from_u64(chunk as u64);
        for (index, element) in (chunk * CHUNK..).zip(elements) {
            *element = make(index, &mut rng);
        }
    });
    elements
}

pub fn uniform_direction(rng: &mut SmallRng) -> Vec3 {
    let z: f32 = rng.random_range(-1.0..1.0);
    let (sin, cos) = rng.random_range(0.0..TAU).sin_cos();
    let radius = (1.0 - z * z).sqrt();
    Vec3::new(radius * cos, radius * sin, z)
}
