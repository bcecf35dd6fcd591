//! The finished tree.

use bytemuck::{Pod, Zeroable};
use glam::Vec3A;

use super::bounds::Bounds;
use crate::memory::Array;

/// The slots of a node, and the most triangles in a leaf.
pub const WIDTH: usize = 8;

/// Node 0 is the root. A subtree's nodes lie together, its root first and then each slot's in turn.
pub struct Tree {
    pub nodes: Array<Node>,
    pub bounds: Bounds,
    /// The most entries that a walk has on its stack.
    pub stack_size: usize,
}

/// What a slot holds, or a mark on a walk's stack.
///
/// | bits | meaning |
/// |---|---|
/// | `00`, 30 of index | a node |
/// | `01`, 30 of index | an instance; the last two values are the marks |
/// | `1`, 3 of count − 1, 28 of first triangle | a leaf |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Child(pub u32);

const INSTANCE: u32 = 1 << 30;
const LEAF: u32 = 1 << 31;
const FIRST_BITS: u32 = 28;

impl Child {
    pub const ROOT: Self = Self(0);
    /// The bottom of a stack, and what an empty slot holds.
    pub const NONE: Self = Self(LEAF - 1);
    /// On a stack, below the entries of an instance's mesh.
    pub const END_OF_MESH: Self = Self(LEAF - 2);

    pub fn instance(index: u32) -> Self {
        Self(INSTANCE | index)
    }

    pub fn leaf(first: usize, count: usize) -> Self {
        Self(LEAF | (count as u32 - 1) << FIRST_BITS | first as u32)
    }

    #[inline(always)]
    pub fn is_node(self) -> bool {
        self.0 < INSTANCE
    }

    #[inline(always)]
    pub fn is_leaf(self) -> bool {
        self.0 >= LEAF
    }

    /// Of a node, an instance, or a leaf's first triangle.
    #[inline(always)]
    pub fn index(self) -> usize {
        (self.0 & ((1 << FIRST_BITS) - 1)) as usize
    }

    /// The triangles of a leaf.
    #[inline(always)]
    pub fn count(self) -> usize {
        (self.0 >> FIRST_BITS & 7) as usize + 1
    }
}

/// Four cache lines. The slots in use come first, and the others have empty boxes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Node {
    /// For each axis, the low and then the high plane of each slot.
    pub planes: [[f32; WIDTH]; 6],
    pub children: [u32; WIDTH],
    /// Bits `3 * octant..` of word `i` name the slot that rays of that octant visit `i`th from last.
    /// An octant has a bit for each axis on which the rays run backward.
    pub order: [u32; WIDTH],
}

const _: () = assert!(size_of::<Node>() == 256);

impl Node {
    pub const EMPTY: Self = {
        let [low, high] = [[f32::INFINITY; WIDTH], [f32::NEG_INFINITY; WIDTH]];
        Self {
            planes: [low, high, low, high, low, high],
            children: [Child::NONE.0; WIDTH],
            order: [0; WIDTH],
        }
    };

    pub fn bounds(&self, slot: usize) -> Bounds {
        let corner =
            |side: usize| Vec3A::from_array([0, 2, 4].map(|axis| self.planes[axis + side][slot]));
        Bounds { low: corner(0), high: corner(1) }
    }

    pub fn set_bounds(&mut self, slot: usize, bounds: Bounds) {
        for axis in 0..3 {
            self.planes[2 * axis][slot] = bounds.low[axis];
            self.planes[2 * axis + 1][slot] = bounds.high[axis];
        }
    }

    /// The children in use, with their boxes.
    pub fn slots(&self) -> impl Iterator<Item = (Child, Bounds)> {
        let slots = (0..WIDTH).map(|slot| (Child(self.children[slot]), self.bounds(slot)));
        slots.take_while(|(child, _)| *child != Child::NONE)
    }
}
