//! Random directions, which follow from a seed and a number alone.

use std::f64::consts::TAU;

use glam::{Vec2, Vec3A};

use crate::vector::{power_of_two, unit};

/// 2^32 over the golden ratio.
pub const GOLDEN_TURN: u32 = 0x9e37_79b9;

/// From 0 up to 1.
pub fn share_of(bits: u32) -> f32 {
    (bits >> 8) as f32 * power_of_two(-24)
}

/// The low and the high word.
pub fn halves(bits: u64) -> [u32; 2] {
    [bits as u32, (bits >> 32) as u32]
}

/// The direction over the point of the unit disc at this squared radius and turn. An even spread on
/// the disc gives one that is weighted by the cosine to the unit normal.
pub fn over_disc(normal: Vec3A, squared: f32, turn: u32) -> Vec3A {
    let squared = squared.min(0.999999);
    let (disc, [x, y, z]) = (squared.sqrt() * on_circle(turn), normal.to_array());
    let tangent =
        unit(if x.abs() > z.abs() { Vec3A::new(-y, x, 0.0) } else { Vec3A::new(0.0, -z, y) });
    disc.x * tangent + disc.y * normal.cross(tangent) + (1.0 - squared).sqrt() * normal
}

/// The finalizer of SplitMix64.
pub fn scramble(x: u64) -> u64 {
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// The cosine and sine of `turn` / 2^32 of a circle, by Taylor series within 45 degrees of an axis.
/// The C library's would differ from one host to the next.
pub fn on_circle(turn: u32) -> Vec2 {
    let x = (turn << 2) as i32 as f32 * (TAU / 4.0 / (1u64 << 32) as f64) as f32;
    let series =
        |divisors: [f32; 4]| divisors.iter().rfold(1.0, |rest, by| 1.0 - x * x * by.recip() * rest);
    let near_axis = Vec2::new(series([2.0, 12.0, 30.0, 56.0]), x * series([6.0, 20.0, 42.0, 72.0]));
    let axis =
        [Vec2::X, Vec2::Y, Vec2::NEG_X, Vec2::NEG_Y][(turn.wrapping_add(1 << 29) >> 30) as usize];
    axis.rotate(near_axis)
}
