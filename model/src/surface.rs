//! Points that are spread evenly over triangles.

use glam::DVec3;

/// A source has no more points than this. Further rays start from them again.
pub const MAX_POINTS: u64 = 1 << 18;

/// Steps that fill the unit square evenly, however few are taken (Roberts 2018).
const STEPS: [f64; 2] = [0.754_877_666_246_692_7, 0.569_840_290_998_053_2];

/// Points for `samples` rays, with their faces' unit normals; none if the faces have no area.
pub fn spread(
    triangles: &[[[f64; 3]; 3]],
    samples: u64,
    seed: u32,
) -> (Vec<[f64; 3]>, Vec<[f32; 3]>) {
    let mut total = 0.0;
    let add = |triangle| {
        total += area(triangle);
        total
    };
    let ends: Vec<f64> = triangles.iter().map(add).collect();
    let shift = (f64::from(seed) * std::f64::consts::SQRT_2).fract() * 1e3 + 0.5;
    let sample = |index: u64| {
        let [along, across] = STEPS.map(|step| ((index as f64 + shift) * step).fract());
        let face = ends.partition_point(|&end| end <= along * total).min(ends.len() - 1);
        let [a, b, c] = triangles[face].map(DVec3::from);
        let share = 1.0 - (ends[face] - along * total) / area(&triangles[face]);
        let point = a.lerp(b.lerp(c, across), share.clamp(0.0, 1.0).sqrt());
        (point.to_array(), (b - a).cross(c - a).normalize_or_zero().as_vec3().to_array())
    };
    (0..if total > 0.0 { samples.min(MAX_POINTS) } else { 0 }).map(sample).unzip()
}

fn area(triangle: &[[f64; 3]; 3]) -> f64 {
    let [a, b, c] = triangle.map(DVec3::from);
    (b - a).cross(c - a).length() / 2.0
}
