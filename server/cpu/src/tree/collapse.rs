//! Writing a binary tree out as wide nodes.

use rayon::prelude::*;

use super::{
    binary::{Branch, Costs, LEAST_SHARED},
    bounds::{Bounds, Item},
    node::{Child, Node, WIDTH},
    partition::bounds_of,
};

/// What a tree's leaves hold.
pub trait Leaves: Sync {
    const COSTS: Costs;
    /// The words that each item takes beside the tree.
    const WORDS: usize;

    /// Writes the leaf of these items, which start at position `first` among all.
    fn write(&self, first: usize, items: &[Item], words: &mut [f32]) -> Child;
}

/// A tree whose shape is chosen, and which is yet to be written.
pub struct Outline<'a> {
    root: Branch,
    items: &'a [Item],
}

/// A subtree's share of the arrays, and where that starts.
struct Room<'a> {
    items: &'a [Item],
    words: &'a mut [f32],
    first_item: usize,
    nodes: &'a mut [Node],
    first_node: usize,
}

impl<'a> Outline<'a> {
    /// About the most that it takes for each item of a leaf of this size.
    pub const fn scratch_bytes(leaf_size: usize) -> usize {
        3 * size_of::<Branch>() / leaf_size
    }

    pub fn new<L: Leaves>(items: &'a mut [Item]) -> Self {
        Self { root: Branch::new(items, bounds_of(items), L::COSTS, 0), items }
    }

    pub fn bounds(&self) -> Bounds {
        self.root.bounds
    }

    pub fn node_count(&self) -> usize {
        self.root.collapses[0].node_count.max(1) as usize
    }

    /// Fills `nodes`, which start at `first_node` in their tree. Returns the size of a walk's stack.
    pub fn write<L: Leaves>(
        self,
        leaves: &L,
        words: &mut [f32],
        nodes: &mut [Node],
        first_node: usize,
    ) -> usize {
        let room = Room { items: self.items, words, first_item: 0, nodes, first_node };
        write_node(self.root, leaves, room)
    }
}

impl Room<'_> {
    fn take(&mut self, items: usize, words: usize, nodes: usize) -> Self {
        let front = Self {
            items: self.items.split_off(..items).unwrap_or_default(),
            words: self.words.split_off_mut(..words).unwrap_or_default(),
            nodes: self.nodes.split_off_mut(..nodes).unwrap_or_default(),
            ..*self
        };
        self.first_item += items;
        self.first_node += nodes;
        front
    }
}

/// Lists the branches that take up to `slots` slots in place of this one. With each comes its rank
/// in the order of visits, four bits for each octant.
fn spread(branch: Branch, slots: usize, list: &mut Vec<(Branch, u32)>) {
    /// The octants that run backward on each axis.
    const BACKWARD: [u32; 3] = [0x1010_1010, 0x1100_1100, 0x1111_0000];
    let lower_slots = usize::from(branch.collapses[slots - 1].lower_slots);
    let (true, Some(_)) = (lower_slots > 0, &branch.halves) else { return list.push((branch, 0)) };
    let start = list.len();
    let mut middle = start;
    for (half, slots) in
        branch.halves.into_iter().flat_map(|halves| *halves).zip([lower_slots, slots - lower_slots])
    {
        middle = list.len();
        spread(half, slots, list);
    }
    let (lower, higher) = list[start..].split_at_mut(middle - start);
    let backward = BACKWARD[branch.axis];
    let waits = [backward * higher.len() as u32, (0x1111_1111 - backward) * lower.len() as u32];
    lower.iter_mut().for_each(|(_, ranks)| *ranks += waits[0]);
    higher.iter_mut().for_each(|(_, ranks)| *ranks += waits[1]);
}

fn write_node<L: Leaves>(branch: Branch, leaves: &L, mut room: Room) -> usize {
    let (mut slots, is_large) = (Vec::with_capacity(WIDTH), branch.item_count >= LEAST_SHARED);
    if branch.item_count > 0 {
        spread(branch, WIDTH, &mut slots);
    }
    let (node, slot_count) = (&mut room.take(0, 0, 1).nodes[0], slots.len());
    *node = Node::EMPTY;
    for slot in 0..WIDTH {
        let ranks = slots.get(slot).map_or(0x1111_1111 * slot as u32, |(_, ranks)| *ranks);
        for octant in 0..8 {
            node.order[WIDTH - 1 - (ranks >> (4 * octant) & 7) as usize] |=
                (slot as u32) << (3 * octant);
        }
    }
    let mut subtrees = Vec::new();
    for (slot, (branch, _)) in slots.into_iter().enumerate() {
        let (items, nodes) = (branch.item_count, branch.collapses[0].node_count as usize);
        let own = room.take(items, items * L::WORDS, nodes);
        node.set_bounds(slot, branch.bounds);
        if branch.halves.is_none() {
            node.children[slot] = leaves.write(own.first_item, own.items, own.words).0;
        } else {
            node.children[slot] = own.first_node as u32;
            subtrees.push((branch, own));
        }
    }
    let write = |(branch, room)| write_node(branch, leaves, room);
    let deepest = if is_large {
        subtrees.into_par_iter().map(write).max()
    } else {
        subtrees.into_iter().map(write).max()
    };
    slot_count + deepest.map_or(0, |size| size - 1)
}
