//! The ray-triangle test in f32, which rules out most of a leaf's triangles and leaves the rest to
//! the exact test. The corners are moved and sheared so that the ray runs along z through (0, 0).

use fearless_simd::{f32x8, prelude::*};
use glam::Vec3A;

use crate::{geometry::Leaf, simd::largest_size};

/// A sheared corner is off by under 2^-21 of width + depth. In units of 2^-24 that is 2 for the
/// subtractions, 2 for the shear and 2 for the slope. An edge function has four such terms.
const EDGE_ERROR: f32 = 1.0 / (1 << 19) as f32;

/// A ray whose axes are rotated so that its direction is largest on the last.
#[derive(Clone, Copy, Default)]
pub struct Shear {
    origin: [f32; 3],
    /// Negated.
    slope: [f32; 2],
    /// How far the ray may lie from the true one, across it.
    ray_error: f32,
    axes: [u8; 3],
}

/// The most that an edge function is off by, for corners that lie up to `width` across the ray and
/// `depth` along it. The last term is for products that underflow.
#[inline(always)]
pub fn edge_error<S: Simd>(width: f32x8<S>, depth: f32x8<S>, ray_error: f32) -> f32x8<S> {
    let off = (width + depth).mul_add(EDGE_ERROR, 4.0 * ray_error);
    off.mul_add(width + off, 1e-37)
}

/// A bit for each lane whose edge functions surely differ in sign. NaN and infinity, which come of
/// overflow, rule nothing out.
#[inline(always)]
pub fn surely_missed<S: Simd, V: SimdFloat<S, Element = f32>>(
    x: [V; 3],
    y: [V; 3],
    error: V,
) -> u32 {
    let u = x[1].mul_sub(y[2], y[1] * x[2]);
    let v = x[2].mul_sub(y[0], y[2] * x[0]);
    let w = x[0].mul_sub(y[1], y[0] * x[1]);
    let (least, most) = (u.min(v).min(w), u.max(v).max(w));
    (least.simd_lt(-error) & most.simd_gt(error) & error.simd_lt(MAX_ERROR)).to_bitmask() as u32
}

/// Below this error the width is under 2^60, so no product overflows.
const MAX_ERROR: f32 = (1u128 << 100) as f32;

impl Shear {
    /// `rate` is -1 over each component of the direction.
    #[inline(always)]
    pub fn new(
        origin: Vec3A,
        direction: Vec3A,
        rate: Vec3A,
        axes: [u8; 3],
        ray_error: f32,
    ) -> Self {
        let [x, y, z] =
            [usize::from(axes[0] & 3), usize::from(axes[1] & 3), usize::from(axes[2] & 3)];
        let (origin, direction) = (origin.extend(0.0).to_array(), direction.extend(0.0).to_array());
        let pace = rate.extend(0.0).to_array()[z];
        let slope = [direction[x] * pace, direction[y] * pace];
        Self { origin: [origin[x], origin[y], origin[z]], slope, ray_error, axes }
    }

    /// A bit for each triangle that the ray may touch.
    #[inline(always)]
    pub fn candidates<S: Simd>(&self, simd: S, leaf: Leaf) -> u32 {
        let (mut x, mut y) = (leaf.rows(simd, self.axes[0]), leaf.rows(simd, self.axes[1]));
        let mut z = leaf.rows(simd, self.axes[2]);
        for corner in 0..3 {
            z[corner] -= self.origin[2];
            x[corner] = z[corner].mul_add(self.slope[0], x[corner] - self.origin[0]);
            y[corner] = z[corner].mul_add(self.slope[1], y[corner] - self.origin[1]);
        }
        let width = largest_size(x).max(largest_size(y));
        leaf.lanes() & !surely_missed(x, y, edge_error(width, largest_size(z), self.ray_error))
    }
}
