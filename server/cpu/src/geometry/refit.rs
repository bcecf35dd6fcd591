//! New vertices in the shape of an old tree.

use raycastd_backend::Result;
use rayon::prelude::*;

use super::{
    leaf::{Leaf, TRIANGLE_WORDS},
    mesh::{Faces, Mesh, RUN, cost, is_live},
};
use crate::{
    memory::{Array, Budget},
    tree::{Bounds, Child, Node, Tree},
};

/// A refitted tree that costs this many times what it did when built is built again.
const MAX_DECAY: f64 = 1.5;

/// `faces` has the indices of `base`. A split face's pieces each get the whole face's box, so a
/// mesh that is built again is not split.
pub fn refit(budget: &Budget, base: &Mesh, faces: Faces) -> Result<Mesh> {
    refitted(budget, base, faces)?.map_or_else(|| Mesh::build(budget, faces, false), Ok)
}

/// `None` if the tree has decayed, or if other faces are live than it holds.
fn refitted(budget: &Budget, base: &Mesh, faces: Faces) -> Result<Option<Mesh>> {
    if faces.live_runs().map(Iterator::count).sum::<usize>() != base.live_count {
        return Ok(None);
    }
    let mut nodes = Array::zeroed(budget, base.tree.nodes.len())?;
    let mut triangles = Array::zeroed(budget, base.triangles.len())?;
    let refit = Refit { nodes: &base.tree.nodes, triangles: &base.triangles, faces };
    let Some(bounds) = refit.subtree(Child::ROOT, &mut nodes, &mut triangles) else {
        return Ok(None);
    };
    let tree = Tree { nodes, bounds, stack_size: base.tree.stack_size };
    let (materials, boundary) = Default::default();
    Ok((cost(&tree) <= MAX_DECAY * base.built_cost).then_some(Mesh {
        tree,
        triangles,
        materials,
        boundary,
        ..*base
    }))
}

/// The old tree, and the new corners.
struct Refit<'a> {
    nodes: &'a [Node],
    triangles: &'a [f32],
    faces: Faces<'a>,
}

impl Refit<'_> {
    /// Writes the subtree into its share of the arrays. `None` if one of its faces is not live.
    fn subtree(&self, root: Child, nodes: &mut [Node], mut words: &mut [f32]) -> Option<Bounds> {
        if root.is_leaf() {
            return self.leaf(root, &mut words[..root.count() * TRIANGLE_WORDS]);
        }
        let is_large = words.len() > RUN * TRIANGLE_WORDS;
        let (node, mut nodes) = nodes.split_first_mut()?;
        *node = self.nodes[root.index()];
        let mut shares = Vec::new();
        for (child, _) in node.slots().collect::<Vec<_>>().into_iter().rev() {
            let first_node =
                if child.is_node() { child.index() - root.index() - 1 } else { nodes.len() };
            let first_word =
                (self.first_triangle(child) - self.first_triangle(root)) * TRIANGLE_WORDS;
            shares.push((
                child,
                nodes.split_off_mut(first_node..)?,
                words.split_off_mut(first_word..)?,
            ));
        }
        let write = |(child, nodes, words)| self.subtree(child, nodes, words);
        let boxes: Vec<Bounds> = if is_large {
            shares.into_par_iter().map(write).collect::<Option<_>>()?
        } else {
            shares.into_iter().map(write).collect::<Option<_>>()?
        };
        boxes.iter().rev().enumerate().for_each(|(slot, &bounds)| node.set_bounds(slot, bounds));
        Some(boxes.into_iter().fold(Bounds::EMPTY, Bounds::join))
    }

    fn first_triangle(&self, mut child: Child) -> usize {
        while child.is_node() {
            child = Child(self.nodes[child.index()].children[0]);
        }
        child.index()
    }

    fn leaf(&self, child: Child, words: &mut [f32]) -> Option<Bounds> {
        let old = Leaf::at(self.triangles, child);
        (0..old.count).try_fold(Bounds::EMPTY, |bounds, lane| {
            let corners = self.faces.corners(old.number(lane));
            Leaf::write(words, lane, corners, old.number(lane));
            is_live(corners).then(|| bounds.join(Bounds::of_corners(corners)))
        })
    }
}
