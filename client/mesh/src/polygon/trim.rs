//! Clips the ears of a large polygon in bounded time, until what is left is small.
//!
//! As in Eberly, "Triangulation by Ear Clipping", only the neighbours of a clipped ear are tested
//! again. A k-d tree finds the corners that lie in an ear's way.

use std::collections::VecDeque;

use glam::DVec2;

/// Visits to the tree's nodes. Outlines of real shapes take 20 to 200 a corner.
const MAX_STEPS_PER_CORNER: usize = 1000;

/// Adds ears of a counter-clockwise ring to `faces`, and returns the `keep` corners that are left,
/// in order. A ring that has too few ears, or takes too many steps, gives `None`.
pub(super) fn trim(ring: &[DVec2], keep: usize, faces: &mut Vec<[usize; 3]>) -> Option<Vec<usize>> {
    let count = ring.len();
    let mut tree = Tree::new(ring);
    let mut neighbours: Vec<_> =
        (0..count).map(|i| Some([(i + count - 1) % count, (i + 1) % count])).collect();
    // A corner waits with the neighbours that it had, and loses its turn if they change. That
    // spreads the ears around the ring, which keeps them small.
    let mut waiting = VecDeque::<(usize, [usize; 2])>::new();
    let (mut left, mut left_at_refill) = (count, usize::MAX);
    while left > keep {
        let Some((b, [a, c])) = waiting.pop_front() else {
            // Where an outline touches itself, a corner may be freed from afar.
            if std::mem::replace(&mut left_at_refill, left) == left {
                return None;
            }
            waiting.extend((0..count).filter_map(|i| Some((i, neighbours[i]?))));
            tree.steps += count;
            continue;
        };
        if tree.steps > MAX_STEPS_PER_CORNER * count {
            return None;
        }
        if neighbours[b] == Some([a, c]) && is_ear([a, b, c].map(|i| ring[i]), &mut tree) {
            faces.push([a, b, c]);
            tree.remove(b);
            neighbours[b] = None;
            left -= 1;
            for (corner, side, other) in [(a, 1, c), (c, 0, a)] {
                let pair = neighbours[corner].as_mut()?;
                pair[side] = other;
                waiting.push_back((corner, *pair));
            }
        }
    }
    Some((0..count).filter(|&i| neighbours[i].is_some()).collect())
}

/// A repeated corner or a spike counts, and a corner on a straight edge does not. Nor does NaN.
fn is_ear([a, b, c]: [DVec2; 3], tree: &mut Tree) -> bool {
    let turn = (b - a).perp_dot(c - b);
    turn == 0.0 && (b - a).dot(c - b) <= 0.0 || turn > 0.0 && !tree.has_corner_in([a, b, c])
}

/// The bounds of the corners that are left. Node 1 is the root, node n has children 2n and 2n + 1,
/// and a leaf holds one corner or none.
struct Tree {
    bounds: Vec<[DVec2; 2]>,
    leaves: Vec<usize>,
    steps: usize,
}

impl Tree {
    const EMPTY: [DVec2; 2] = [DVec2::INFINITY, DVec2::NEG_INFINITY];

    fn new(ring: &[DVec2]) -> Self {
        let bounds = vec![Self::EMPTY; 2 * ring.len().next_power_of_two()];
        let mut tree = Self { bounds, leaves: vec![0; ring.len()], steps: 0 };
        tree.build(1, &mut ring.iter().copied().enumerate().collect::<Vec<_>>());
        tree
    }

    fn build(&mut self, node: usize, corners: &mut [(usize, DVec2)]) {
        let grow = |[min, max]: [DVec2; 2], &(_, at): &_| [min.min(at), max.max(at)];
        let [min, max] = corners.iter().fold(Self::EMPTY, grow);
        self.bounds[node] = [min, max];
        if let [(corner, _)] = *corners {
            self.leaves[corner] = node;
            return;
        }
        let (axis, half) = ((max - min).max_position(), corners.len() / 2);
        corners.select_nth_unstable_by(half, |(_, a), (_, b)| a[axis].total_cmp(&b[axis]));
        self.build(2 * node, &mut corners[..half]);
        self.build(2 * node + 1, &mut corners[half..]);
    }

    fn remove(&mut self, corner: usize) {
        let mut node = self.leaves[corner];
        self.bounds[node] = Self::EMPTY;
        while node > 1 {
            let ([min, max], [other_min, other_max]) = (self.bounds[node], self.bounds[node ^ 1]);
            node /= 2;
            self.bounds[node] = [min.min(other_min), max.max(other_max)];
        }
    }

    /// Whether a corner lies in or on a counter-clockwise triangle, other than at its corners.
    fn has_corner_in(&mut self, [a, b, c]: [DVec2; 3]) -> bool {
        let (low, high) = (a.min(b).min(c), a.max(b).max(c));
        let mut pending = vec![1];
        while let Some(node) = pending.pop() {
            self.steps += 1;
            let Some(&[min, max]) = self.bounds.get(node) else { continue };
            let reaches_inside = |(from, to): (DVec2, DVec2)| {
                let inward = (to - from).perp();
                (DVec2::select(inward.cmpgt(DVec2::ZERO), max, min) - from).dot(inward) >= 0.0
            };
            let overlaps = min.cmple(high).all() && low.cmple(max).all();
            if !overlaps || ![(a, b), (b, c), (c, a)].into_iter().all(reaches_inside) {
                continue;
            } else if min != max {
                pending.extend([2 * node, 2 * node + 1]);
            } else if ![a, b, c].contains(&min) {
                return true;
            }
        }
        false
    }
}
