//! Where a ray meets a triangle (after Woop, Benthin and Wald 2013).
//!
//! Each corner is moved and sheared alone. Faces that share it, in one mesh or in two instances,
//! get the same point for it and opposite functions for a shared edge: so no ray passes between
//! them.

use std::ops::{Add, Div, Mul, Sub};

use glam::Vec3A;

use super::ray::ScaledRay;
use crate::geometry::Face;

/// Where the corners' depths differ by over this many times the hit's, t is found on another axis.
pub const MAX_CANCELLATION: f64 = 65536.0;

/// An f64, or a vector of them.
pub trait Number:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
}

impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T> + Div<Output = T>> Number for T {}

/// A ray touches a face, edges and corners included, and does not lie in its plane.
#[derive(Clone, Copy)]
pub struct Meeting {
    pub t: f32,
    /// Of the corners in the hit. They share a sign, and are not all zero.
    pub weights: [f64; 3],
    /// Of the faces around an edge or a corner that the ray touches, just those count that it would
    /// cross after a tiny step aside.
    pub crosses: bool,
    /// Whether the normal opposes the ray.
    pub is_front: bool,
}

/// The corners on one axis, sheared so that the ray runs along the last axis.
#[inline(always)]
fn sheared<T: Number>(across: [T; 3], along: [T; 3], drift: T, speed: T) -> [T; 3] {
    [
        across[0] * speed - along[0] * drift,
        across[1] * speed - along[1] * drift,
        across[2] * speed - along[2] * drift,
    ]
}

/// The edge function opposite each corner, for corners as seen from the ray's origin. Rounding is
/// monotonic, so each has the right sign for the sheared corners or is zero.
#[inline(always)]
pub fn weights_of<T: Number>([x, y, z]: [[T; 3]; 3], direction: [T; 3]) -> [T; 3] {
    let x = sheared(x, z, direction[0], direction[2]);
    let y = sheared(y, z, direction[1], direction[2]);
    [x[1] * y[2] - y[1] * x[2], x[2] * y[0] - y[2] * x[0], x[0] * y[1] - y[0] * x[1]]
}

/// The mean of the corners on one axis. It is exact where they are equal.
#[inline(always)]
pub fn depth_of<T: Number>([a, b, c]: [T; 3], weights: [T; 3]) -> T {
    a + (weights[1] * (b - a) + weights[2] * (c - a)) / (weights[0] + weights[1] + weights[2])
}

/// In an instance, the snapped corners decide whether the ray meets the face, and the exact ones
/// where, if it meets those too.
#[inline(always)]
pub fn meet(face: &Face, ray: &ScaledRay) -> Option<Meeting> {
    let (origin, direction) = (ray.turned(ray.origin), ray.turned(ray.direction));
    let corners = face.corners(ray.axes);
    let Some(instance) = face.instance else { return meet_corners(corners, origin, direction) };
    let meeting = meet_corners(instance.snapped(corners), origin, direction)?;
    let Meeting { t, weights, .. } = meet_corners(corners, origin, direction).unwrap_or(meeting);
    Some(Meeting { t, weights, is_front: meeting.is_front != instance.is_mirrored, ..meeting })
}

/// A path starts within a rounding of the face that it left, and must find any other that is as
/// near. So its origin has a `remainder`, and its hits are ordered by the snapped corners.
#[inline(always)]
pub fn meet_for_path(face: &Face, ray: &ScaledRay, remainder: Vec3A) -> Option<Meeting> {
    let ([x, y, z], rest) = (ray.turned(ray.origin), ray.turned(remainder));
    let origin = [x + rest[0], y + rest[1], z + rest[2]];
    let meeting = meet_corners(face.snapped_corners(ray.axes), origin, ray.turned(ray.direction))?;
    let is_mirrored = face.instance.is_some_and(|instance| instance.is_mirrored);
    Some(Meeting { is_front: meeting.is_front != is_mirrored, ..meeting })
}

#[inline(always)]
fn meet_corners(mut seen: [[f64; 3]; 3], origin: [f64; 3], direction: [f64; 3]) -> Option<Meeting> {
    for axis in 0..3 {
        seen[axis] = [
            seen[axis][0] - origin[axis],
            seen[axis][1] - origin[axis],
            seen[axis][2] - origin[axis],
        ];
    }
    let weights @ [u, v, w] = weights_of(seen, direction);
    let is_above = (u > 0.0) | (v > 0.0) | (w > 0.0);
    if is_above == ((u < 0.0) | (v < 0.0) | (w < 0.0)) {
        return None;
    }
    let is_on_edge = (u == 0.0) | (v == 0.0) | (w == 0.0);
    let crosses = !is_on_edge || crosses_after_a_step(seen, direction, is_above);
    let (z, depth) = (seen[2], depth_of(seen[2], weights));
    let t = if depth.abs() * MAX_CANCELLATION >= (z[1] - z[0]).abs() + (z[2] - z[0]).abs() {
        depth / direction[2]
    } else {
        t_on_flattest_axis(seen, direction, weights)
    };
    Some(Meeting { t: t as f32, weights, crosses, is_front: is_above != (direction[2] > 0.0) })
}

/// Whether the ray is inside after a tiny step along x and a far tinier one along y.
#[cold]
fn crosses_after_a_step(seen: [[f64; 3]; 3], direction: [f64; 3], is_above: bool) -> bool {
    let [x, y] = [0, 1].map(|axis| sheared(seen[axis], seen[2], direction[axis], direction[2]));
    sides_after_a_step(x, y) == [is_above; 3]
}

/// For corners around a ray along z, whether each edge function is positive after that step.
pub fn sides_after_a_step(x: [f64; 3], y: [f64; 3]) -> [bool; 3] {
    [(1, 2), (2, 0), (0, 1)].map(|(from, to)| {
        let signs = [x[from] * y[to] - y[from] * x[to], y[from] - y[to], x[to] - x[from]];
        signs.into_iter().find(|&sign| sign != 0.0).is_some_and(|sign| sign > 0.0)
    })
}

/// On the axis where the corners' depths along the ray differ least, t cancels least, and not at
/// all for a face that lies square to an axis.
#[cold]
fn t_on_flattest_axis(seen: [[f64; 3]; 3], direction: [f64; 3], weights: [f64; 3]) -> f64 {
    let spreads = seen.map(|[a, b, c]| a.max(b).max(c) - a.min(b).min(c));
    let axis = (0..2).fold(2, |best, axis| {
        let is_flatter =
            spreads[axis] * direction[best].abs() < spreads[best] * direction[axis].abs();
        if is_flatter { axis } else { best }
    });
    depth_of(seen[axis], weights) / direction[axis]
}
