//! Building a mesh's tree.

use std::sync::OnceLock;

use glam::Vec3A;
use raycastd_backend::Result;
use raycastd_model::winding::Cluster;
use rayon::prelude::*;

use super::{
    leaf::{IS_SPLIT, Leaf, TRIANGLE_WORDS, WINDOW},
    split::Splitter,
};
use crate::{
    memory::{Array, Budget},
    tree::{Bounds, Child, Costs, Item, Leaves, Node, Outline, Tree, WIDTH},
};

/// The faces that one thread takes of a pass.
pub const RUN: usize = 1 << 13;

pub struct Mesh {
    pub tree: Tree,
    /// The [`Leaf`]s.
    pub triangles: Array<f32>,
    pub face_count: usize,
    /// The faces in the tree.
    pub live_count: usize,
    /// The tree's [`cost`] when its shape was chosen.
    pub built_cost: f64,
    /// One for each face, unless all are zero.
    pub materials: OnceLock<Array<u32>>,
    pub boundary: OnceLock<Array<Cluster>>,
}

/// A mesh's checked input.
#[derive(Clone, Copy)]
pub struct Faces<'a> {
    pub vertices: &'a [[f32; 3]],
    pub indices: &'a [[u32; 3]],
}

impl Faces<'_> {
    #[inline(always)]
    pub fn corners(&self, number: u32) -> [Vec3A; 3] {
        let [a, b, c] = self.indices[(number & !IS_SPLIT) as usize];
        let vertex = |index: u32| Vec3A::from_array(self.vertices[index as usize]);
        [vertex(a), vertex(b), vertex(c)]
    }

    /// Each run's live faces, with their numbers.
    pub fn live_runs(
        &self,
    ) -> impl IndexedParallelIterator<Item = impl Iterator<Item = (u32, [Vec3A; 3])>> {
        let count = self.indices.len() as u32;
        (0..count).into_par_iter().step_by(RUN).map(move |first| {
            let numbers = first..count.min(first + RUN as u32);
            numbers.map(|number| (number, self.corners(number))).filter(|face| is_live(face.1))
        })
    }
}

/// A face with two equal corners is never hit.
#[inline(always)]
pub fn is_live([a, b, c]: [Vec3A; 3]) -> bool {
    a != b && b != c && c != a
}

impl Leaves for Faces<'_> {
    const COSTS: Costs = Costs { leaf_size: WIDTH, leaf: 1.5 };
    const WORDS: usize = TRIANGLE_WORDS;

    fn write(&self, first: usize, items: &[Item], words: &mut [f32]) -> Child {
        // Pieces of one face often share a leaf, which needs the face only once.
        let (mut numbers, mut count) = ([0; WIDTH], 0);
        for number in items.iter().map(Item::number) {
            if number & IS_SPLIT == 0 || !numbers[..count].contains(&number) {
                numbers[count] = number;
                count += 1;
            }
        }
        for (lane, &number) in numbers[..count].iter().enumerate() {
            Leaf::write(&mut words[..count * TRIANGLE_WORDS], lane, self.corners(number), number);
        }
        Child::leaf(first, count)
    }
}

/// What a run of faces holds.
#[derive(Clone, Copy)]
struct Survey {
    count: usize,
    bounds: Bounds,
    area: f64,
}

impl Survey {
    const EMPTY: Self = Self { count: 0, bounds: Bounds::EMPTY, area: 0.0 };

    fn of(bounds: Bounds) -> Self {
        Self { count: 1, bounds, area: bounds.area() }
    }

    fn join(self, other: Self) -> Self {
        let bounds = self.bounds.join(other.bounds);
        Self { count: self.count + other.count, bounds, area: self.area + other.area }
    }
}

impl Mesh {
    /// If it `splits`, a face with a large box goes into several leaves.
    pub fn build(budget: &Budget, faces: Faces, splits: bool) -> Result<Self> {
        let surveys: Vec<Survey> = faces
            .live_runs()
            .map(|run| {
                run.map(|face| Survey::of(Bounds::of_corners(face.1)))
                    .fold(Survey::EMPTY, Survey::join)
            })
            .collect();
        let all = surveys.iter().copied().fold(Survey::EMPTY, Survey::join);
        let mut items =
            Array::<Item>::zeroed(budget, all.count + if splits { all.count / 2 } else { 0 })?;
        let (whole, spare) = items.split_at_mut(all.count);
        let mut rest = &mut *whole;
        let rooms: Vec<_> =
            surveys.iter().map(|run| rest.split_off_mut(..run.count).unwrap_or_default()).collect();
        faces.live_runs().zip(rooms).for_each(|(run, room)| {
            for ((number, corners), item) in run.zip(room) {
                *item = Item::new(Bounds::of_corners(corners), number);
            }
        });
        let splitter = Splitter::new(all.bounds, all.area / all.count as f64);
        let item_count = all.count + splitter.split(whole, spare, |number| faces.corners(number));

        let _scratch = budget.reserve(item_count * Outline::scratch_bytes(WIDTH))?;
        let outline = Outline::new::<Faces>(&mut items[..item_count]);
        let mut nodes = Array::zeroed(budget, outline.node_count())?;
        let mut triangles = Array::zeroed(budget, item_count * TRIANGLE_WORDS + WINDOW)?;
        let stack_size = outline.write(&faces, &mut triangles, &mut nodes, 0);
        let tree = Tree { nodes, bounds: all.bounds, stack_size };
        let (face_count, built_cost) = (faces.indices.len(), cost(&tree));
        let (materials, boundary) = Default::default();
        Ok(Self {
            tree,
            triangles,
            face_count,
            live_count: all.count,
            built_cost,
            materials,
            boundary,
        })
    }
}

/// The area of all the tree's boxes, as a multiple of the root's. NaN if that has none.
pub fn cost(tree: &Tree) -> f64 {
    let area = |node: &Node| node.slots().map(|(_, bounds)| bounds.area()).sum::<f64>();
    tree.nodes.par_iter().with_min_len(RUN / WIDTH).map(area).sum::<f64>() / tree.bounds.area()
}
