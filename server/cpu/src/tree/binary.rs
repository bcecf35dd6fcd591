//! The binary tree that a wide one is collapsed from. Each branch knows its cheapest collapse
//! (Ylitie, Karras and Laine 2017).

use super::{
    bounds::{Bounds, Item},
    node::WIDTH,
    partition,
};

/// From this depth on sets are halved, which bounds the recursion.
const MAX_UNEVEN_DEPTH: u32 = 64;
/// Fewer items are not worth another thread's while.
pub const LEAST_SHARED: usize = 1024;

/// What a kind of leaf costs a walk, in visits to a node.
#[derive(Clone, Copy)]
pub struct Costs {
    /// The most items in a leaf: a power of two.
    pub leaf_size: usize,
    pub leaf: f64,
}

pub struct Branch {
    pub bounds: Bounds,
    pub item_count: usize,
    /// The lower and the higher half on `axis`. A leaf has none.
    pub halves: Option<Box<[Branch; 2]>>,
    pub axis: usize,
    /// Entry `i` is for a branch that may take `i + 1` slots of a node.
    pub collapses: [Collapse; WIDTH],
}

#[derive(Clone, Copy, Default)]
pub struct Collapse {
    cost: f64,
    /// The wide nodes below those slots.
    pub node_count: u32,
    /// The slots that the lower half may take, or zero if the branch stays whole in one.
    pub lower_slots: u8,
}

impl Branch {
    pub fn new(items: &mut [Item], bounds: Bounds, costs: Costs, depth: u32) -> Self {
        let item_count = items.len();
        if item_count <= costs.leaf_size {
            let leaf = Collapse { cost: bounds.area() * costs.leaf, ..Collapse::default() };
            return Self { bounds, item_count, halves: None, axis: 0, collapses: [leaf; WIDTH] };
        }
        let by_area =
            (depth < MAX_UNEVEN_DEPTH).then(|| partition::by_area(items, bounds, costs.leaf_size));
        let cut = by_area.flatten().unwrap_or_else(|| partition::at_median(items, bounds));
        let (lower, higher) = items.split_at_mut(cut.count);
        let half = |items, side: usize| Self::new(items, cut.bounds[side], costs, depth + 1);
        let halves: Box<[Self; 2]> = Box::new(if item_count < LEAST_SHARED {
            [half(lower, 0), half(higher, 1)]
        } else {
            rayon::join(|| half(lower, 0), || half(higher, 1)).into()
        });
        let collapses = collapses(&halves, bounds.area());
        Self { bounds, item_count, halves: Some(halves), axis: cut.axis, collapses }
    }
}

fn collapses([lower, higher]: &[Branch; 2], area: f64) -> [Collapse; WIDTH] {
    let spread = |slots: usize| {
        let cost =
            |own: usize| lower.collapses[own - 1].cost + higher.collapses[slots - own - 1].cost;
        // Of equal costs the most even share wins, so that boxes with no area fill their nodes.
        let best =
            (1..slots).fold(slots / 2, |best, own| if cost(own) < cost(best) { own } else { best });
        let node_count =
            lower.collapses[best - 1].node_count + higher.collapses[slots - best - 1].node_count;
        Collapse { cost: cost(best), node_count, lower_slots: best as u8 }
    };
    let full = spread(WIDTH);
    let whole =
        Collapse { cost: area + full.cost, node_count: full.node_count + 1, lower_slots: 0 };
    std::array::from_fn(|index| match index + 1 {
        1 => whole,
        WIDTH => full,
        slots => Some(spread(slots)).filter(|spread| spread.cost <= whole.cost).unwrap_or(whole),
    })
}
