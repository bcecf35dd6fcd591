//! Meshes made from formulas, with y up.

use std::f64::consts::TAU;

use glam::DVec3;
use raycastd_mesh::Mesh;

/// Joins `rings` rings of `sides` points each into a tube.
pub fn tube(rings: u32, sides: u32, point: impl Fn(u32, f64) -> DVec3) -> Mesh {
    let angle = |side| TAU * f64::from(side) / f64::from(sides);
    let grid = |rings| (0..rings).flat_map(|ring| (0..sides).map(move |side| (ring, side)));
    let vertices = grid(rings).map(|(ring, side)| point(ring, angle(side)).to_array());
    let faces = grid(rings - 1).flat_map(|(ring, side)| {
        let [a, b] = [side, (side + 1) % sides].map(|side| ring * sides + side);
        [[a, a + sides, b + sides], [a, b + sides, b]]
    });
    Mesh::new(vertices.collect(), faces.collect())
}

/// Turns a profile of (radius, height) about the y axis.
pub fn lathe(sides: u32, profile: &[(f64, f64)]) -> Mesh {
    tube(profile.len() as u32, sides, |ring, angle| {
        let (radius, height) = profile[ring as usize];
        DVec3::new(radius * angle.cos(), height, radius * angle.sin())
    })
}

/// A thick torus knot of about `triangles` triangles, some 7 units across.
pub fn knot(triangles: usize) -> Mesh {
    let sides = (triangles as f64 / 32.0).sqrt().max(3.0) as u32;
    let steps = (triangles as u32 / (2 * sides)).max(3);
    let curve = |t: f64| {
        let radius = 2.0 + (3.0 * t).cos();
        DVec3::new(radius * (2.0 * t).cos(), radius * (2.0 * t).sin(), (3.0 * t).sin())
    };
    tube(steps + 1, sides, |step, angle| {
        let t = TAU * f64::from(step % steps) / f64::from(steps);
        let along = (curve(t + 1e-4) - curve(t - 1e-4)).normalize();
        let across = along.cross(DVec3::Z).normalize();
        curve(t) + 0.6 * (angle.cos() * across + angle.sin() * across.cross(along))
    })
}
