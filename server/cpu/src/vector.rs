//! Scaling vectors so that no length of them overflows or vanishes.

use glam::Vec3A;

#[inline(always)]
pub fn exponent_of(x: f32) -> i32 {
    (x.to_bits() >> 23 & 255) as i32 - 127
}

/// Clamped to the normal floats.
#[inline(always)]
pub fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent.clamp(-126, 127) + 127) as u32) << 23)
}

/// The power of two that brings the largest component near 1.
#[inline(always)]
pub fn unit_scale(v: Vec3A) -> f32 {
    power_of_two(-exponent_of(v.abs().max_element()))
}

/// Zero stays zero, and NaN becomes zero.
#[inline(always)]
pub fn unit(v: Vec3A) -> Vec3A {
    let scaled = v * unit_scale(v);
    let squared = scaled.length_squared();
    if squared > 0.0 { scaled / squared.sqrt() } else { Vec3A::ZERO }
}

/// The cosine between a direction and a normal, or zero behind the horizon and for NaN.
pub fn clamped_cosine(direction: Vec3A, normal: Vec3A) -> f32 {
    let cosine = unit(direction).dot(unit(normal));
    if cosine > 0.0 { cosine.min(1.0) } else { 0.0 }
}
