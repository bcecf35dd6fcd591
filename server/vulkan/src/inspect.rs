//! Reads a tree back, checks its invariants, and measures it.

use std::collections::HashSet;

use bytemuck::Pod;
use glam::{DMat3, DVec3, Vec3};
use raycastd_backend::{Error, Result};
use raycastd_kernels::{
    constants::{CELL_QUADS, INSTANCE_QUADS, NODE_QUADS, NONE, TRIANGLE_QUADS, WIDTH},
    layout::{Instance, Node, Triangle},
};

use crate::{Geometry, geometry::Tree, gpu::Gpu};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TreeStats {
    pub nodes: u64,
    /// Leaves: instances, whole faces, and pieces of split ones.
    pub references: u64,
    /// The distinct faces or instances.
    pub items: u64,
    pub depth: u32,
    /// The expected nodes and leaves that a random line through the root's box meets.
    pub sah_cost: f64,
}

/// The low and the high corner.
type Bounds = [DVec3; 2];

const EMPTY: Bounds = [DVec3::INFINITY, DVec3::NEG_INFINITY];

fn join(a: Bounds, b: Bounds) -> Bounds {
    [a[0].min(b[0]), a[1].max(b[1])]
}

fn area([low, high]: Bounds) -> f64 {
    let size = high - low;
    size.x * (size.y + size.z) + size.y * size.z
}

fn ensure(condition: bool, quad: u32, flaw: &str) -> Result<()> {
    if condition {
        Ok(())
    } else {
        Err(Error::Driver(format!("a broken tree: quad {quad} {flaw}")))
    }
}

pub(crate) fn tree_stats(gpu: &mut Gpu, geometry: &Geometry) -> Result<TreeStats> {
    let Some(tree) = &geometry.0.tree else { return Ok(TreeStats::default()) };
    let quads = gpu.read(&tree.memory)?;
    let mut inspector = Inspector {
        seen: vec![false; quads.len()],
        quads,
        tree,
        is_scene: geometry.is_scene(),
        items: HashSet::new(),
        stats: TreeStats { depth: tree.levels.len() as u32, ..TreeStats::default() },
    };
    let root: Node = inspector.load(0)?;
    let bounds = children(&root).map(|(_, bounds)| bounds).fold(EMPTY, join);
    inspector.node(0, 0)?;
    let TreeStats { nodes, references, sah_cost, .. } = inspector.stats;
    ensure(nodes == tree.node_count().into(), 0, "does not reach every node")?;
    ensure(references == tree.leaf_count.into(), 0, "does not reach every leaf")?;
    let items = inspector.items.len() as u64;
    Ok(TreeStats { sah_cost: 1.0 + sah_cost / area(bounds), items, ..inspector.stats })
}

fn slot_masks(node: &Node) -> [u32; 2] {
    [node.step[0].to_bits() & 255, node.step[1].to_bits() & 255]
}

/// The slots in use, with their boxes.
fn children(node: &Node) -> impl Iterator<Item = (u32, Bounds)> {
    let [nodes, leaves] = slot_masks(node);
    (0..WIDTH).filter(move |slot| (nodes | leaves) >> slot & 1 == 1).map(|slot| {
        let corner = |first: u32| {
            let plane = |axis: usize| node.planes[(slot / 4 * 6 + first) as usize + axis];
            let planes = [0, 1, 2].map(|axis| {
                let (bytes, at) = (plane(axis).to_le_bytes().map(f64::from), slot as usize % 4);
                bytes[at] + if at % 2 == 1 { bytes[at - 1] / 256.0 } else { 0.0 }
            });
            Vec3::from(node.origin).as_dvec3()
                + DVec3::from(planes) * Vec3::from(node.step).as_dvec3()
        };
        (slot, [corner(0), corner(3)])
    })
}

struct Inspector<'a> {
    quads: Vec<[u32; 4]>,
    seen: Vec<bool>,
    tree: &'a Tree,
    is_scene: bool,
    items: HashSet<u32>,
    stats: TreeStats,
}

impl Inspector<'_> {
    fn load<T: Pod>(&self, quad: u32) -> Result<T> {
        let range = quad as usize..quad as usize + size_of::<T>() / 16;
        ensure(range.end <= self.quads.len(), quad, "is past the end")?;
        Ok(bytemuck::pod_read_unaligned(bytemuck::cast_slice(&self.quads[range])))
    }

    fn visit<T: Pod>(&mut self, quad: u32) -> Result<T> {
        let value = self.load(quad)?;
        ensure(!std::mem::replace(&mut self.seen[quad as usize], true), quad, "has two parents")?;
        Ok(value)
    }

    /// Returns the bounds of what must lie within the node's box.
    fn node(&mut self, quad: u32, level: usize) -> Result<Bounds> {
        let level_nodes = self.tree.levels.get(level).cloned().unwrap_or_default();
        ensure(level_nodes.contains(&(quad / NODE_QUADS)), quad, "is outside its level")?;
        let node: Node = self.visit(quad)?;
        let [nodes, leaves] = slot_masks(&node);
        ensure(nodes & leaves == 0 && nodes | leaves != 0, quad, "has clashing or no slots")?;
        self.stats.nodes += 1;

        let mut whole = EMPTY;
        for (slot, bounds) in children(&node) {
            let rank = |mask: u32| (mask & ((1 << slot) - 1)).count_ones();
            let content = if nodes >> slot & 1 == 1 {
                self.node(node.first_node + rank(nodes) * NODE_QUADS, level + 1)?
            } else if self.is_scene {
                self.instance(node.first_leaf + rank(leaves) * INSTANCE_QUADS)?
            } else {
                self.triangle(node.first_leaf + rank(leaves) * TRIANGLE_QUADS)?
            };
            ensure(join(bounds, content) == bounds, quad, "has a child outside its box")?;
            self.stats.sah_cost += area(bounds);
            whole = join(whole, content);
        }
        Ok(whole)
    }

    fn instance(&mut self, quad: u32) -> Result<Bounds> {
        let instance: Instance = self.visit(quad)?;
        self.stats.references += 1;
        ensure(self.items.insert(instance.index), quad, "repeats an instance")?;
        let matrix = |rows: [f32; 9]| DMat3::from_cols_array(&rows.map(f64::from));
        ensure(matrix(instance.to_mesh).is_finite() && instance.tree != 0, quad, "is not set up")?;
        Ok(EMPTY)
    }

    /// A piece of a split face answers for the corners in its cell.
    fn triangle(&mut self, quad: u32) -> Result<Bounds> {
        let Triangle { x, y, z, primitive, cell, marks } = self.visit(quad)?;
        let is_first = marks & 1;
        self.stats.references += 1;
        ensure(is_first == 0 || self.items.insert(primitive), quad, "repeats a face")?;
        let [low, high] = if cell == NONE {
            ensure(is_first == 1, quad, "is a piece without a cell")?;
            [Vec3::NEG_INFINITY, Vec3::INFINITY]
        } else {
            ensure(cell >= self.tree.first_cell, quad, "has a cell among the leaves")?;
            let corners: [[f32; 4]; CELL_QUADS as usize] = self.visit(cell)?;
            corners.map(|corner| Vec3::from_slice(&corner))
        };
        let corners = (0..3).map(|i| Vec3::new(x[i], y[i], z[i]));
        let owned = corners.filter(|corner| corner.cmpge(low).all() && corner.cmplt(high).all());
        Ok(owned.map(|corner| [corner.as_dvec3(); 2]).fold(EMPTY, join))
    }
}
