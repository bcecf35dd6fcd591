//! The distances from the origin to eight triangles, in f32. Each is off by a few roundings of the
//! largest offset to a corner.

use fearless_simd::{f32x8, prelude::*};

use crate::simd::{larger, smaller};

/// Eight vectors.
type Vectors<S> = [f32x8<S>; 3];

#[inline(always)]
fn dot<S: Simd>(a: Vectors<S>, b: Vectors<S>) -> f32x8<S> {
    a[0].mul_add(b[0], a[1].mul_add(b[1], a[2] * b[2]))
}

#[inline(always)]
fn minus<S: Simd>(a: Vectors<S>, b: Vectors<S>) -> Vectors<S> {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

/// `start + step * count`.
#[inline(always)]
fn moved<S: Simd>(start: Vectors<S>, step: Vectors<S>, count: f32x8<S>) -> Vectors<S> {
    [
        step[0].mul_add(count, start[0]),
        step[1].mul_add(count, start[1]),
        step[2].mul_add(count, start[2]),
    ]
}

/// The squared distance to an edge, whose line is nearest `along` it. NaN gives the start.
#[inline(always)]
fn on_edge<S: Simd>(start: Vectors<S>, edge: Vectors<S>, along: f32x8<S>) -> f32x8<S> {
    let point = moved(start, edge, larger(along, f32x8::splat(along.simd, 0.0)).min(1.0));
    dot(point, point)
}

/// From the three corners on each axis. Every candidate is a point of the triangle, so the result is
/// never too small by more than rounding, however thin the triangle is.
#[inline(always)]
pub fn distances<S: Simd>([x, y, z]: [[f32x8<S>; 3]; 3]) -> f32x8<S> {
    let [a, b, c] = [[x[0], y[0], z[0]], [x[1], y[1], z[1]], [x[2], y[2], z[2]]];
    let (ab, ac, bc) = (minus(b, a), minus(c, a), minus(c, b));
    let inverse = f32x8::splat(x[0].simd, -1.0) / dot(ab, ab);
    let (along, lean) = (dot(a, ab) * inverse, dot(ac, ab) * inverse);
    let on_edges = on_edge(a, ab, along)
        .min(on_edge(a, ac, -dot(a, ac) / dot(ac, ac)))
        .min(on_edge(b, bc, -dot(b, bc) / dot(bc, bc)));

    // The foot in the plane, along ab and then square to it (Gram-Schmidt). Ratios of areas would be
    // off by as many roundings as the triangle is longer than wide.
    let (rest, height) = (moved(a, ab, along), moved(ac, ab, lean));
    let v = -dot(rest, height) / dot(height, height);
    let u = v.mul_add(lean, along);
    let foot = moved(moved(a, ac, v), ab, u);
    let is_within = u.simd_gt(0.0) & v.simd_gt(0.0) & (u + v).simd_lt(1.0);
    is_within.select(smaller(dot(foot, foot), on_edges), on_edges).sqrt()
}
