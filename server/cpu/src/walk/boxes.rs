//! The test of a ray against the eight boxes of a node, and the stack that takes those it meets.

use fearless_simd::{f32x8, prelude::*, u32x8};
use glam::Vec3A;

use crate::{
    simd::{larger, permuted, smaller},
    tree::{Child, Node, WIDTH},
};

/// A distance to a plane is off by three roundings, and a hit's t by one. Comparing two of them
/// allows for sixteen (after Ize 2013).
pub const SLACK: f32 = 1.0 / (1 << 20) as f32;

/// The distance to a plane is `(origin - plane) * rate`. It is NaN for a ray that lies in the
/// plane, which then rules nothing out.
#[derive(Clone, Copy, Default)]
pub struct Side {
    pub origin: [f32; 3],
    pub rate: [f32; 3],
}

impl Side {
    #[inline(always)]
    pub fn new(origin: Vec3A, rate: Vec3A) -> Self {
        Self { origin: origin.into(), rate: rate.into() }
    }
}

/// Which way a ray runs on each axis.
#[derive(Clone, Copy, Default)]
pub struct Octant {
    /// The word in a node at which the planes start that it meets first.
    near_planes: [u8; 3],
    /// Of its bits in [`Node::order`].
    shift: u8,
}

impl Octant {
    #[inline(always)]
    pub fn of(direction: Vec3A) -> Self {
        let backward = direction.is_negative_bitmask() as u8;
        let near_planes = [(backward & 1) << 3, 16 | (backward & 2) << 2, 32 | (backward & 4) << 1];
        Self { near_planes, shift: 3 * backward }
    }
}

/// Where a ray enters and leaves each box, within its interval.
#[derive(Clone, Copy)]
pub struct Spans<S: Simd> {
    near: f32x8<S>,
    far: f32x8<S>,
}

#[inline(always)]
pub fn spans<S: Simd>(
    simd: S,
    node: &Node,
    octant: &Octant,
    [entry, exit]: [&Side; 2],
    [t_min, t_max]: [f32; 2],
) -> Spans<S> {
    let words: &[f32; 64] = bytemuck::cast_ref(node);
    let (mut near, mut far) = (f32x8::splat(simd, t_min), f32x8::splat(simd, t_max));
    for axis in 0..3 {
        let first = usize::from(octant.near_planes[axis] & 56);
        let nears = f32x8::from_slice(simd, &words[first..first + WIDTH]);
        let fars = f32x8::from_slice(simd, &words[first ^ WIDTH..(first ^ WIDTH) + WIDTH]);
        near = larger((f32x8::splat(simd, entry.origin[axis]) - nears) * entry.rate[axis], near);
        far = smaller((f32x8::splat(simd, exit.origin[axis]) - fars) * exit.rate[axis], far);
    }
    Spans { near, far: far.abs().mul_add(SLACK, far) }
}

/// The children that walks have yet to visit, each with the t at which its box starts. Every walk
/// has a part of it, and knows its own top.
pub struct Stack<'a> {
    children: &'a mut [u32],
    nears: &'a mut [f32],
}

impl<'a> Stack<'a> {
    /// The entries that one walk needs: a push writes a whole vector, above the bottom mark.
    pub fn room(tree_stack_size: usize) -> usize {
        tree_stack_size + WIDTH + 2
    }

    /// `words` has two for each entry.
    #[inline(always)]
    pub fn new(words: &'a mut [u32]) -> Self {
        let count = words.len() / 2;
        let (children, nears) = words.split_at_mut(count);
        Self { children, nears: &mut bytemuck::cast_slice_mut(nears)[..count] }
    }

    /// Pushes an entry that no hit rules out.
    #[inline(always)]
    pub fn push(&mut self, top: &mut u32, child: Child) {
        self.children[*top as usize] = child.0;
        self.nears[*top as usize] = f32::NEG_INFINITY;
        *top += 1;
    }

    #[inline(always)]
    pub fn pop(&self, top: &mut u32) -> Child {
        *top -= 1;
        Child(self.children[*top as usize])
    }

    /// Pushes the children that the ray meets, in no order and without their distances.
    #[inline(always)]
    pub fn push_met<S: Simd>(&mut self, top: &mut u32, node: &Node, spans: Spans<S>) {
        let (met, at) = (spans.near.simd_le(spans.far), *top as usize);
        let children = u32x8::load_array_ref(spans.near.simd, &node.children);
        children.compress(met).store_slice(&mut self.children[at..at + WIDTH]);
        *top += met.to_bitmask().count_ones();
    }

    /// Pushes the children that the ray meets, the nearest last (Fuetterling et al. 2017).
    #[inline(always)]
    pub fn push_in_order<S: Simd>(
        &mut self,
        top: &mut u32,
        node: &Node,
        octant: &Octant,
        spans: Spans<S>,
    ) {
        let (simd, at) = (spans.near.simd, *top as usize);
        let order = u32x8::load_array_ref(simd, &node.order) >> u32::from(octant.shift);
        let near: f32x8<S> = permuted(spans.near.bitcast(), order).bitcast();
        let met = near.simd_le(permuted(spans.far.bitcast(), order).bitcast::<f32x8<S>>());
        let children = permuted(u32x8::load_array_ref(simd, &node.children), order);
        children.compress(met).store_slice(&mut self.children[at..at + WIDTH]);
        near.compress(met).store_slice(&mut self.nears[at..at + WIDTH]);
        *top += met.to_bitmask().count_ones();
    }

    /// Drops the entries from `bottom` on whose boxes start beyond `t_max`.
    #[inline(always)]
    pub fn drop_beyond<S: Simd>(&mut self, simd: S, bottom: u32, top: &mut u32, t_max: f32) {
        let (reach, end) = (t_max + t_max.abs() * SLACK, *top);
        let lanes = u32x8::simd_from(simd, [0, 1, 2, 3, 4, 5, 6, 7]);
        let mut from = bottom;
        *top = bottom;
        while from < end {
            let (source, target) =
                (from as usize..from as usize + WIDTH, *top as usize..*top as usize + WIDTH);
            let nears = f32x8::from_slice(simd, &self.nears[source.clone()]);
            let children = u32x8::from_slice(simd, &self.children[source]);
            let kept = nears.simd_le(reach) & lanes.simd_lt(end - from);
            nears.compress(kept).store_slice(&mut self.nears[target.clone()]);
            children.compress(kept).store_slice(&mut self.children[target]);
            *top += kept.to_bitmask().count_ones();
            from += WIDTH as u32;
        }
    }
}
