//! Cutting faces that have large boxes into pieces, before the tree is built. The cuts lie
//! on a grid, so that those of neighbours line up (after Karras and Aila 2013).

use glam::{DVec3, Vec3A};
use rayon::prelude::*;

use super::leaf::IS_SPLIT;
use crate::tree::{Bounds, Item};

/// A piece is cut while the area of its box is over this many times the mean of all faces'.
const MAX_AREA: f64 = 8.0;
const MAX_DEPTH: u32 = 8;
const RUN: usize = 1 << 13;

pub struct Splitter {
    grid_origin: DVec3,
    grid_size: f64,
    max_area: f64,
}

impl Splitter {
    pub fn new(bounds: Bounds, mean_area: f64) -> Self {
        let grid_size = 2.0 * f64::from(bounds.half_size().max_element());
        Self { grid_origin: bounds.low.as_dvec3(), grid_size, max_area: mean_area * MAX_AREA }
    }

    /// Replaces each item that is worth it with its first piece, and puts the others in `spare`, as
    /// far as they fit. Returns how many that got.
    pub fn split(
        &self,
        items: &mut [Item],
        spare: &mut [Item],
        corners: impl Fn(u32) -> [Vec3A; 3] + Sync,
    ) -> usize {
        let room = spare.len();
        if room == 0 {
            return 0;
        }
        let of_run = |run: &[Item]| {
            let (mut pieces, mut counts) = (Vec::new(), Vec::new());
            for (index, item) in run.iter().enumerate() {
                if item.bounds().area() > self.max_area {
                    let before = pieces.len();
                    let corners = corners(item.number()).map(|corner| corner.as_dvec3());
                    self.cut(&corners, item.bounds(), 0, &mut pieces);
                    counts.push((index, pieces.len() - before));
                }
            }
            (pieces, counts)
        };
        let runs: Vec<_> = items.par_chunks(RUN).map(of_run).collect();
        let mut used = 0;
        for (run, (pieces, counts)) in items.chunks_mut(RUN).zip(runs) {
            let mut rest = &pieces[..];
            for (index, count) in counts {
                let own = rest.split_off(..count).unwrap_or_default();
                if count < 2 || used + count - 1 > room {
                    continue;
                }
                let number = run[index].number() | IS_SPLIT;
                let places = std::iter::once(&mut run[index]).chain(&mut spare[used..]);
                places.zip(own).for_each(|(place, &bounds)| *place = Item::new(bounds, number));
                used += count - 1;
            }
        }
        used
    }

    /// Lists the pieces of the part of a face that lies in `bounds`.
    fn cut(&self, polygon: &[DVec3], bounds: Bounds, depth: u32, pieces: &mut Vec<Bounds>) {
        let axis = bounds.half_size().max_position();
        let plane = self.coarsest_plane(bounds, axis);
        let is_within = bounds.low[axis] < plane && plane < bounds.high[axis];
        if depth == MAX_DEPTH || bounds.area() <= self.max_area || !is_within {
            return pieces.push(bounds);
        }
        for side in [-1.0, 1.0] {
            let part = clipped(polygon, axis, plane.into(), side);
            // The corners that cuts made are off by a few roundings of the face's coordinates.
            let pad = polygon.iter().fold(DVec3::ZERO, |size, at| size.max(at.abs())) * 2e-12;
            let low = part.iter().fold(DVec3::INFINITY, |low, &at| low.min(at));
            let high = part.iter().fold(DVec3::NEG_INFINITY, |high, &at| high.max(at));
            let mut own = Bounds::around(low - pad, high + pad).within(bounds);
            *if side < 0.0 { &mut own.high[axis] } else { &mut own.low[axis] } = plane;
            if !part.is_empty() && !own.is_empty() {
                self.cut(&part, own, depth + 1, pieces);
            }
        }
    }

    /// Of the planes that halve the grid again and again, the first that cuts the box.
    fn coarsest_plane(&self, bounds: Bounds, axis: usize) -> f32 {
        const CELLS: f64 = (1u64 << 52) as f64;
        let cell =
            |at: f32| ((f64::from(at) - self.grid_origin[axis]) / self.grid_size * CELLS) as u64;
        // A plane next to a side would cut off too little.
        let margin = bounds.half_size()[axis] / 8.0;
        let (low, high) = (cell(bounds.low[axis] + margin), cell(bounds.high[axis] - margin));
        let bit = (low ^ high).checked_ilog2().unwrap_or(0);
        (self.grid_origin[axis] + (high >> bit << bit) as f64 / CELLS * self.grid_size) as f32
    }
}

/// The part of a convex polygon on one side of a plane, the plane included.
fn clipped(polygon: &[DVec3], axis: usize, plane: f64, side: f64) -> Vec<DVec3> {
    let mut part = Vec::with_capacity(polygon.len() + 1);
    for (&from, &to) in polygon.iter().zip(polygon.iter().cycle().skip(1)) {
        let [start, end] = [from, to].map(|at| (at[axis] - plane) * side);
        if start >= 0.0 {
            part.push(from);
        }
        if start * end < 0.0 {
            part.push(from + (to - from) * (start / (start - end)));
        }
    }
    part
}
