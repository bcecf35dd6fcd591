//! The colours of a picture's pixels.

use glam::{DVec3, Vec3};
use raycastd_client::Transform;

use crate::{
    palette::{self, Colour},
    picture::{bytes, srgb},
};

/// Towards the lamp, in a camera's space: over the left shoulder.
const LAMP: DVec3 = DVec3::new(-0.4, -0.7, -0.6);
/// The light on a surface that has its back to the lamp.
const AMBIENT: f32 = 0.15;

pub fn normals(normals: &[[f32; 3]]) -> Vec<Colour> {
    normals.iter().map(|normal| bytes(normal.map(|value| 0.5 + 0.5 * value))).collect()
}

/// From white for the nearest to dark grey for the farthest.
pub fn ranges(ranges: &[f32]) -> Vec<Colour> {
    let [near, far] = palette::range(ranges).map(|end| end as f32);
    let grey = |t: f32| 1.0 - 0.8 * (t - near) / (far - near).max(f32::MIN_POSITIVE);
    ranges.iter().map(|&t| bytes([grey(t); 3])).collect()
}

/// Occlusion under a soft lamp. Occlusion alone is the same all over a convex object.
pub fn occlusion(open: &[f32], normals: &[[f32; 3]], pose: Transform) -> Vec<Colour> {
    let lamp = DVec3::from(pose.map(|row| DVec3::from_slice(&row).dot(LAMP))).normalize().as_vec3();
    let grey = |(open, &normal): (&f32, &[f32; 3])| {
        let facing = 0.5 + 0.5 * lamp.dot(Vec3::from(normal));
        bytes([srgb(open * open * (AMBIENT + (1.0 - AMBIENT) * facing * facing)); 3])
    };
    open.iter().zip(normals).map(grey).collect()
}
