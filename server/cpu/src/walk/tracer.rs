//! Choosing the walk for a batch, and the instructions that it runs with.

use fearless_simd::{Level, Simd, dispatch};
use glam::Vec3A;

use super::{
    batch::{Batch, Overdue},
    boxes::Stack,
    bundle::Bundle,
    nearest,
    search::{Any, Closest, Crossings, NextOfPath, Search},
    stream,
    tiles::{SIDE, tiles},
};
use crate::geometry::{Hit, Mesh, Shape};

/// After a bundle has given up, this many more are not tried.
const BUNDLES_SKIPPED: usize = 7;

#[derive(Clone, Copy)]
pub struct Tracer<'a> {
    pub level: Level,
    pub shape: &'a Shape,
}

impl Tracer<'_> {
    pub fn closest(&self, batch: Batch) -> Result<Vec<Hit>, Overdue> {
        let (mut hits, left) = self.in_bundles(batch, false);
        self.stream(batch, &left, &mut Closest(&mut hits)).map(|()| hits)
    }

    pub fn any(&self, batch: Batch) -> Result<Vec<Hit>, Overdue> {
        let (mut hits, left) = self.in_bundles(batch, true);
        self.stream(batch, &left, &mut Any(&mut hits)).map(|()| hits)
    }

    /// The closest hits of paths, whose origins each lack a remainder.
    pub fn next_of_paths(&self, batch: Batch, remainders: &[Vec3A]) -> Result<Vec<Hit>, Overdue> {
        let (mut hits, all) =
            (vec![Hit::MISS; batch.rays.len()], Vec::from_iter(0..batch.rays.len() as u32));
        self.stream(batch, &all, &mut NextOfPath { hits: &mut hits, remainders }).map(|()| hits)
    }

    /// Hands over each crossing with its ray's number, and whether it is of a face's front.
    pub fn crossings(
        &self,
        batch: Batch,
        take: &mut dyn FnMut(usize, Hit, bool),
    ) -> Result<(), Overdue> {
        self.stream(batch, &Vec::from_iter(0..batch.rays.len() as u32), &mut Crossings(take))
    }

    /// The hits have no `uv`.
    pub fn nearest(&self, batch: Batch) -> Result<Vec<Hit>, Overdue> {
        let mut hits = vec![Hit::MISS; batch.rays.len()];
        dispatch!(self.level, simd => nearest::walk(simd, self.shape, batch, &mut hits))
            .map(|()| hits)
    }

    fn stream<Q: Search>(
        &self,
        batch: Batch,
        numbers: &[u32],
        search: &mut Q,
    ) -> Result<(), Overdue> {
        let Self { level, shape } = *self;
        match shape {
            _ if numbers.is_empty() => Ok(()),
            Shape::Mesh(_) => {
                dispatch!(level, simd => stream::walk::<_, Q, false>(simd, shape, batch, numbers, search))
            }
            Shape::Scene(_) => {
                dispatch!(level, simd => stream::walk::<_, Q, true>(simd, shape, batch, numbers, search))
            }
        }
    }

    /// The hits of the rays that bundles take, and the numbers of the others.
    fn in_bundles(&self, batch: Batch, any: bool) -> (Vec<Hit>, Vec<u32>) {
        let mut hits = vec![Hit::MISS; batch.rays.len()];
        let left = match self.shape {
            Shape::Mesh(mesh) if !batch.is_filtered() => {
                dispatch!(self.level, simd => walk_bundles(simd, mesh, batch, &mut hits, any))
            }
            _ => (0..batch.rays.len() as u32).collect(),
        };
        (hits, left)
    }
}

#[inline(always)]
fn walk_bundles<S: Simd>(
    simd: S,
    mesh: &Mesh,
    batch: Batch,
    hits: &mut [Hit],
    any: bool,
) -> Vec<u32> {
    let (nodes, triangles) = (&mesh.tree.nodes[..], &mesh.triangles[..]);
    let (size, count) = (mesh.tree.bounds.half_size().max_element(), batch.rays.len());
    let mut words = vec![0; 2 * Stack::room(mesh.tree.stack_size)];
    let (mut stack, mut left, mut next_try) =
        (Stack::new(&mut words), Vec::with_capacity(count), 0);
    for (index, starts) in tiles(batch.rays, &mut left).into_iter().enumerate() {
        if index >= next_try
            && let Some(bundle) = &mut Bundle::new(simd, batch.rays, starts, size)
        {
            if bundle.walk(nodes, triangles, &mut stack, any) {
                bundle.write(hits, starts);
                continue;
            }
            next_try = index + 1 + BUNDLES_SKIPPED;
        }
        for start in starts {
            left.extend(start as u32..(start + SIDE) as u32);
        }
    }
    left
}
