//! The walk for neighbouring rays that run close together, such as a camera's, through a mesh.
//!
//! The bundle meets each node as one ray whose origin and direction are intervals (Wald, Boulos and
//! Shirley 2007), and each leaf as a frustum. Only the triangles that are left meet its rays.

use fearless_simd::{f32x8, f32x16, f64x8, prelude::*, u32x8};
use glam::Vec3A;
use raycastd_model::Ray;

use super::{
    boxes::{Octant, SLACK, Side, Stack, spans},
    shear::{edge_error, surely_missed},
    tiles::SIDE,
};
use crate::{
    exact::{MAX_CANCELLATION, ScaledRay, depth_of, meet, uv_of, weights_of},
    geometry::{Face, Hit, Leaf},
    simd::largest_size,
    tree::{Child, Node},
};

const RAYS: usize = SIDE * SIDE;
/// The most that the scaled directions may differ by, and the origins as a share of the mesh's size.
const MAX_SPREAD: f32 = 1.0 / 8.0;
/// After this many nodes and leaves the rays would have been quicker one by one.
const MAX_STEPS: u32 = 160;
/// From this many of eight rays on, the exact test takes them all at once.
const LEAST_TOGETHER: u32 = 2;
/// What the distance from a corner to a side of the frustum is off by, as a share of the offsets.
const SIDE_ERROR: f32 = 1.0 / (1 << 19) as f32;

/// Its rays have one octant, one longest axis and one scale, and none starts before its origin.
/// Vectors are in the order of the first ray's axes.
pub struct Bundle<S: Simd> {
    simd: S,
    first: ScaledRay,
    origin: [f32x16<S>; 3],
    direction: [f32x16<S>; 3],
    /// Across the last axis for each step along it, negated.
    slope: [f32x16<S>; 2],
    /// -1 over the last component of the direction.
    pace: f32x16<S>,
    t_min: f32x16<S>,
    sides: [Side; 2],
    frustum: Frustum,
    /// Each ray's best hit, whose `t` ends its interval. `primitive` is zero before the first.
    t: [f32; RAYS],
    uv: [[f32; RAYS]; 2],
    primitive: [u32; RAYS],
    leaf: [u32; RAYS],
    lane: [u32; RAYS],
    /// A bit for each ray that has a hit.
    found: u32,
}

/// Around the rays, from an apex that lies before all their origins.
struct Frustum {
    apex: [f32; 3],
    /// For each axis across, the negated slopes of the lower and the higher side.
    slopes: [[f32; 2]; 2],
    /// How far the sides lie from the apex, at most.
    offsets: [f32; 2],
    /// How far the origins do, on any axis.
    spread: f32,
}

#[inline(always)]
fn range<S: Simd>(values: f32x16<S>) -> [f32; 2] {
    [values.reduce_min(), values.reduce_max()]
}

/// Each word of a tile's rays as a vector.
#[inline(always)]
fn transposed<S: Simd>(simd: S, rays: &[Ray], starts: [usize; SIDE]) -> [f32x16<S>; 8] {
    let mut rows = [f32x16::splat(simd, 0.0); 8];
    for (pair, row) in rows.iter_mut().enumerate() {
        let first = starts[pair / 2] + pair % 2 * 2;
        *row = f32x16::from_slice(simd, bytemuck::cast_slice(&rays[first..first + 2]));
    }
    for _ in 0..3 {
        let mixed = rows;
        for pair in 0..4 {
            (rows[pair], rows[pair + 4]) = mixed[2 * pair].deinterleave(mixed[2 * pair + 1]);
        }
    }
    rows
}

#[inline(always)]
fn half<S: Simd>(values: f32x16<S>, half: usize) -> f32x8<S> {
    f32x8::from_slice(values.simd, &values.as_slice()[8 * half..8 * half + 8])
}

#[inline(always)]
fn wide<S: Simd>(values: f32x8<S>) -> f64x8<S> {
    let (low, high) = values.widen();
    low.combine(high)
}

#[inline(always)]
fn narrow<S: Simd>(values: f64x8<S>) -> f32x8<S> {
    let (low, high) = values.split();
    low.narrow(high)
}

impl<S: Simd> Bundle<S> {
    /// `None` unless the tile's rays are valid and close together, for a mesh of this `size`.
    #[inline(always)]
    pub fn new(simd: S, rays: &[Ray], starts: [usize; SIDE], size: f32) -> Option<Self> {
        let first = ScaledRay::new(&rays[starts[0]])?;
        let turn = Vec3A::from_array(rays[starts[SIDE - 1] + SIDE - 1].direction) * first.scale
            - first.direction;
        if turn.abs().max_element() > MAX_SPREAD {
            return None;
        }
        let [x, y, z, t_min, dx, dy, dz, t_max] = transposed(simd, rays, starts);
        let (origin, direction) =
            ([x, y, z], [dx * first.scale, dy * first.scale, dz * first.scale]);
        let axes =
            [usize::from(first.axes[0]), usize::from(first.axes[1]), usize::from(first.axes[2])];
        let speed = direction[axes[2]].abs();
        let mut is_fit =
            t_min.simd_ge(0.0) & t_min.simd_lt(t_max) & speed.simd_ge(1.0) & speed.simd_lt(2.0);
        for axis in 0..3 {
            let (own, ahead) = (direction[axis], first.direction[axis]);
            is_fit &= (origin[axis] - first.origin[axis]).abs().simd_le(size * MAX_SPREAD)
                & (own - ahead).abs().simd_le(MAX_SPREAD)
                & f32x16::splat(simd, 1.0).copysign(own).simd_eq(1f32.copysign(ahead))
                & if axis == axes[2] { speed.simd_eq(speed) } else { own.abs().simd_lt(speed) };
        }
        if !is_fit.all_true() {
            return None;
        }

        // The box test takes the latest origin and the fastest ray in, and the opposite out.
        let [mut lows, mut highs, mut slowest, mut fastest] = [Vec3A::ZERO; 4];
        for axis in 0..3 {
            [lows[axis], highs[axis]] = range(origin[axis]);
            [slowest[axis], fastest[axis]] = range(direction[axis].abs());
        }
        let forward = Vec3A::ONE.copysign(first.direction);
        let is_forward = forward.cmpgt(Vec3A::ZERO);
        let entry = Side::new(Vec3A::select(is_forward, highs, lows), -forward / fastest);
        let exit = Side::new(Vec3A::select(is_forward, lows, highs), -forward / slowest);

        let origin = [origin[axes[0]], origin[axes[1]], origin[axes[2]]];
        let direction = [direction[axes[0]], direction[axes[1]], direction[axes[2]]];
        let pace = f32x16::splat(simd, -1.0) / direction[2];
        let slope = [direction[0] * pace, direction[1] * pace];
        let (apex, spreads) = (exit.origin, highs - lows);
        let mut frustum = Frustum {
            apex: [apex[axes[0]], apex[axes[1]], apex[axes[2]]],
            slopes: [[0.0; 2]; 2],
            offsets: [0.0; 2],
            spread: spreads.max_element(),
        };
        for across in 0..2 {
            let [least, most] = range(slope[across]);
            frustum.slopes[across] =
                if forward[axes[2]] > 0.0 { [most, least] } else { [least, most] };
            frustum.offsets[across] =
                spreads[axes[across]] + spreads[axes[2]] * least.abs().max(most.abs());
        }

        // As `ScaledRay` scales them.
        let shrink = 1.0 / first.scale;
        let t_min = t_min.simd_gt(0.0).select((t_min * shrink).max(f32::MIN_POSITIVE), t_min);
        let t = (t_max * shrink).max(f32::MIN_POSITIVE).to_array();
        let (sides, uv, zeros) = ([entry, exit], [[0.0; RAYS]; 2], [0; RAYS]);
        let [primitive, leaf, lane] = [zeros; 3];
        Some(Self {
            simd,
            first,
            origin,
            direction,
            slope,
            pace,
            t_min,
            sides,
            frustum,
            t,
            uv,
            primitive,
            leaf,
            lane,
            found: 0,
        })
    }

    /// Finds each ray's closest hit, or any if that `is_enough`. False if it gives up.
    #[inline(always)]
    pub fn walk(
        &mut self,
        nodes: &[Node],
        triangles: &[f32],
        stack: &mut Stack,
        is_enough: bool,
    ) -> bool {
        let (simd, octant, mut top) = (self.simd, Octant::of(self.first.direction), 0);
        let mut interval = [self.t_min.reduce_min(), f32x16::load_array(simd, self.t).reduce_max()];
        stack.push(&mut top, Child::NONE);
        let mut next = Child::ROOT;
        for _ in 0..MAX_STEPS {
            if next.is_node() {
                let node = &nodes[next.index()];
                let spans = spans(simd, node, &octant, [&self.sides[0], &self.sides[1]], interval);
                stack.push_in_order(&mut top, node, &octant, spans);
            } else if next == Child::NONE {
                return true;
            } else if self.visit_leaf(Leaf::at(triangles, next), next, interval[1])
                && self.found == (1 << RAYS) - 1
            {
                if is_enough {
                    return true;
                }
                interval[1] = f32x16::load_array(simd, self.t).reduce_max();
                stack.drop_beyond(simd, 0, &mut top, interval[1]);
            }
            next = stack.pop(&mut top);
        }
        false
    }

    /// False if no ray came near a face.
    #[inline(always)]
    fn visit_leaf(&mut self, leaf: Leaf, child: Child, t_max: f32) -> bool {
        let (simd, axes) = (self.simd, self.first.axes);
        let (mut lanes, errors) = self.frustum.candidates(simd, leaf, axes);
        // On the last axis, where each triangle starts and ends as the rays see it.
        let ([a, b, c], along) = (leaf.rows(simd, axes[2]), usize::from(axes[2]));
        let (low, high, [entry, exit]) = (a.min(b).min(c), a.max(b).max(c), &self.sides);
        let (starts, ends) = if entry.rate[along] < 0.0 { (low, high) } else { (high, low) };
        let reach = f32x16::load_array(simd, self.t) * (1.0 + SLACK);
        let is_beyond =
            ((starts - entry.origin[along]) * -entry.rate[along]).simd_gt(t_max * (1.0 + SLACK));
        lanes &= !(is_beyond
            | ((ends - exit.origin[along]) * -exit.rate[along]).simd_lt(-f32::MIN_POSITIVE))
        .to_bitmask() as u32;
        let mut is_near = false;
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize % 8;
            lanes &= lanes - 1;
            let corners =
                [leaf.row(lane, axes[0]), leaf.row(lane, axes[1]), leaf.row(lane, axes[2])];
            let [mut x, mut y] = [[self.t_min; 3]; 2];
            for corner in 0..3 {
                let z = f32x16::splat(simd, corners[2][corner]) - self.origin[2];
                x[corner] = z.mul_add(
                    self.slope[0],
                    f32x16::splat(simd, corners[0][corner]) - self.origin[0],
                );
                y[corner] = z.mul_add(
                    self.slope[1],
                    f32x16::splat(simd, corners[1][corner]) - self.origin[1],
                );
            }
            let is_behind_a_hit = ((self.origin[2] - starts[lane]) * self.pace).simd_gt(reach);
            let near = !is_behind_a_hit.to_bitmask() as u32
                & !surely_missed(x, y, f32x16::splat(simd, errors[lane]))
                & ((1 << RAYS) - 1);
            is_near |= near != 0;
            let (face, mut left) = (Face { leaf, lane, instance: None }, near);
            for half in 0..2 {
                if (near >> (8 * half) & 255).count_ones() >= LEAST_TOGETHER {
                    left &= !(self.meet_together(&face, child, half) << (8 * half));
                }
            }
            while left != 0 {
                self.meet_alone(&face, child, left.trailing_zeros() as usize % RAYS);
                left &= left - 1;
            }
        }
        is_near
    }

    #[inline(always)]
    fn meet_alone(&mut self, face: &Face, child: Child, index: usize) {
        let mut vectors = [[0.0; 3]; 2];
        for turn in 0..3 {
            let axis = usize::from(self.first.axes[turn]);
            (vectors[0][axis], vectors[1][axis]) =
                (self.origin[turn][index], self.direction[turn][index]);
        }
        let ray =
            ScaledRay { origin: vectors[0].into(), direction: vectors[1].into(), ..self.first };
        let Some(meeting) = meet(face, &ray) else { return };
        let (t, best, primitive) = (meeting.t, self.t[index], face.leaf.primitive(face.lane));
        if (t >= self.t_min[index])
            & ((t < best) | ((t == best) & (primitive < self.primitive[index])))
        {
            [self.uv[0][index], self.uv[1][index]] = uv_of(meeting.weights);
            (self.t[index], self.primitive[index]) = (t, primitive);
            (self.leaf[index], self.lane[index]) = (child.0, face.lane as u32);
            self.found |= 1 << index;
        }
    }

    /// The exact test's usual course, for eight rays and with the same bits. Returns a bit for each
    /// ray that this settles.
    #[inline(always)]
    fn meet_together(&mut self, face: &Face, child: Child, part: usize) -> u32 {
        let (simd, corners) = (self.simd, face.own_corners(self.first.axes));
        let zero = f64x8::splat(simd, 0.0);
        let (mut seen, mut direction) = ([[zero; 3]; 3], [zero; 3]);
        for axis in 0..3 {
            let origin = wide(half(self.origin[axis], part));
            direction[axis] = wide(half(self.direction[axis], part));
            for corner in 0..3 {
                seen[axis][corner] = f64x8::splat(simd, corners[axis][corner]) - origin;
            }
        }
        let weights @ [u, v, w] = weights_of(seen, direction);
        let touches = u.max(v).max(w).simd_gt(0.0) ^ u.min(v).min(w).simd_lt(0.0);
        let (z, depth) = (seen[2], depth_of(seen[2], weights));
        let is_usual =
            (depth.abs() * MAX_CANCELLATION).simd_ge((z[1] - z[0]).abs() + (z[2] - z[0]).abs());
        let t = narrow(depth / direction[2]);

        let (rays, primitive) = (8 * part..8 * part + 8, face.leaf.primitive(face.lane));
        let best = f32x8::from_slice(simd, &self.t[rays.clone()]);
        let is_lower = u32x8::from_slice(simd, &self.primitive[rays.clone()]).simd_gt(primitive);
        let is_better =
            t.simd_ge(half(self.t_min, part)) & (t.simd_lt(best) | (t.simd_eq(best) & is_lower));
        let taken = is_better.to_bitmask() & (touches & is_usual).to_bitmask();
        if taken != 0 {
            let is_taken = <f32x8<S> as SimdBase<S>>::Mask::from_bitmask(simd, taken);
            let share = f64x8::splat(simd, 1.0) / (u + v + w);
            let [first, second] = &mut self.uv;
            for (old, new) in [
                (&mut self.t, t),
                (first, narrow(v * share).abs()),
                (second, narrow(w * share).abs()),
            ] {
                let old = &mut old[rays.clone()];
                is_taken.select(new, f32x8::from_slice(simd, old)).store_slice(old);
            }
            for (old, new) in [
                (&mut self.primitive, primitive),
                (&mut self.leaf, child.0),
                (&mut self.lane, face.lane as u32),
            ] {
                let old = &mut old[rays.clone()];
                is_taken
                    .select(u32x8::splat(simd, new), u32x8::from_slice(simd, old))
                    .store_slice(old);
            }
            self.found |= (taken as u32) << (8 * part);
        }
        (!touches | is_usual).to_bitmask() as u32
    }

    /// Writes the hits. The places of the other rays stay as they are.
    #[inline(always)]
    pub fn write(&self, hits: &mut [Hit], starts: [usize; SIDE]) {
        let mut left = self.found;
        while left != 0 {
            let index = left.trailing_zeros() as usize % RAYS;
            left &= left - 1;
            hits[starts[index / SIDE] + index % SIDE] = Hit {
                t: self.first.unscaled(self.t[index]),
                uv: [self.uv[0][index], self.uv[1][index]],
                instance: 0,
                primitive: self.primitive[index],
                leaf: Child(self.leaf[index]),
                lane: self.lane[index],
            };
        }
    }
}

impl Frustum {
    /// A bit for each triangle that does not lie wholly beyond a side, and the most that its edge
    /// functions are off by for any ray.
    #[inline(always)]
    fn candidates<S: Simd>(&self, simd: S, leaf: Leaf, axes: [u8; 3]) -> (u32, [f32; 8]) {
        let mut z = leaf.rows(simd, axes[2]);
        z = [z[0] - self.apex[2], z[1] - self.apex[2], z[2] - self.apex[2]];
        let (mut width, mut outside) =
            (f32x8::splat(simd, 0.0), f32x8::splat(simd, f32::NEG_INFINITY));
        for (across, [lower, higher]) in self.slopes.into_iter().enumerate() {
            let rows = leaf.rows(simd, axes[across]);
            let (mut above, mut beyond) = (z, z);
            for corner in 0..3 {
                let offset = rows[corner] - self.apex[across];
                above[corner] = z[corner].mul_add(lower, offset);
                beyond[corner] = z[corner].mul_add(higher, offset);
            }
            let gap = (-above[0].max(above[1]).max(above[2]))
                .max(beyond[0].min(beyond[1]).min(beyond[2]));
            outside = outside.max(gap - self.offsets[across]);
            width = width.max(largest_size(above)).max(largest_size(beyond));
        }
        let (width, depth) = (width + 2.0 * self.spread, largest_size(z) + self.spread);
        let is_outside = outside.simd_gt((width + depth).mul_add(SIDE_ERROR, f32::MIN_POSITIVE));
        (leaf.lanes() & !is_outside.to_bitmask() as u32, edge_error(width, depth, 0.0).to_array())
    }
}
