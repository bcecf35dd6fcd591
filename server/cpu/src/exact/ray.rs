//! A ray as walks and the exact test take it.

use glam::Vec3A;
use raycastd_model::Ray;

use crate::vector::{exponent_of, power_of_two};

/// The direction is multiplied by `scale`, a power of two, so that no length of it overflows a
/// test. Each t is divided by it.
#[derive(Clone, Copy, Default)]
pub struct ScaledRay {
    pub origin: Vec3A,
    pub direction: Vec3A,
    pub t_min: f32,
    pub t_max: f32,
    pub scale: f32,
    pub axes: [u8; 3],
}

/// The axes, rotated so that the direction is largest on the last.
#[inline(always)]
pub fn axes_of(direction: Vec3A) -> [u8; 3] {
    let size = direction.abs();
    let largest = size.cmpge(Vec3A::splat(size.max_element())).bitmask();
    [[1, 2, 0], [2, 0, 1], [0, 1, 2], [0, 1, 2]][(largest | 8).trailing_zeros() as usize]
}

impl ScaledRay {
    /// `None` if the ray can hit nothing.
    #[inline(always)]
    pub fn new(ray: &Ray) -> Option<Self> {
        let (origin, direction) = (Vec3A::from_array(ray.origin), Vec3A::from_array(ray.direction));
        let exponent = exponent_of(direction.abs().max_element());
        let is_finite =
            origin.abs().cmplt(Vec3A::INFINITY) & direction.abs().cmplt(Vec3A::INFINITY);
        if !(is_finite.all() & (exponent > -127) & (ray.t_min < ray.t_max)) {
            return None;
        }
        let scale = power_of_two(-exponent);
        let shrink = power_of_two(-exponent_of(scale));
        // An end of the interval that is not zero stays so.
        let scaled = |t: f32| {
            let least = if t > 0.0 { f32::MIN_POSITIVE } else { f32::NEG_INFINITY };
            if t * shrink < least { least } else { t * shrink }
        };
        let (direction, t_min, t_max) = (direction * scale, scaled(ray.t_min), scaled(ray.t_max));
        Some(Self { origin, direction, t_min, t_max, scale, axes: axes_of(direction) })
    }

    /// The caller's t, with no negative zero.
    #[inline(always)]
    pub fn unscaled(&self, t: f32) -> f32 {
        t * self.scale + 0.0
    }

    /// The components of `vector` in the order of the axes.
    #[inline(always)]
    pub fn turned(&self, vector: Vec3A) -> [f64; 3] {
        let (components, [x, y, z]) = (vector.extend(0.0).to_array(), self.axes);
        let on = |axis: u8| f64::from(components[usize::from(axis & 3)]);
        [on(x), on(y), on(z)]
    }
}
