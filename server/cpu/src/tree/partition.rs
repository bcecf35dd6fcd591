//! Cutting a set of items in two by the surface area heuristic, over bins (Wald 2007).

use glam::{Vec3A, Vec3Swizzles};
use rayon::prelude::*;

use super::bounds::{Bounds, Item};
use crate::vector::unit_scale;

const MAX_BINS: usize = 32;
/// The items that one thread takes of a pass over a large set.
const RUN: usize = 1 << 14;

pub struct Cut {
    pub axis: usize,
    /// The items before the cut, which lie lower on the axis.
    pub count: usize,
    pub bounds: [Bounds; 2],
}

/// Folds runs of the items, side by side if there are many.
fn fold<T: Send>(
    items: &[Item],
    of_run: impl Fn(&[Item]) -> T + Sync + Send,
    join: impl Fn(T, T) -> T + Sync + Send,
) -> T {
    let runs = (items.len() > 2 * RUN).then(|| items.par_chunks(RUN).map(&of_run));
    runs.and_then(|runs| runs.reduce_with(join)).unwrap_or_else(|| of_run(items))
}

fn joined(items: &[Item], bounds: impl Fn(&Item) -> Bounds + Sync + Send) -> Bounds {
    fold(items, |run| run.iter().map(&bounds).fold(Bounds::EMPTY, Bounds::join), Bounds::join)
}

pub fn bounds_of(items: &[Item]) -> Bounds {
    joined(items, Item::bounds)
}

/// Equal steps between the least and the greatest centre, on each axis.
#[derive(Clone, Copy)]
struct Binning {
    start: Vec3A,
    density: Vec3A,
    last: Vec3A,
}

impl Binning {
    #[inline(always)]
    fn bins_of(&self, item: &Item) -> [usize; 3] {
        // Adding 2^23 leaves the rounded number in the lowest bits. NaN goes to any bin.
        let place = (item.bounds().centre() - self.start) * self.density - 0.499;
        let bins = (place.min(self.last).max(Vec3A::ZERO) + 8_388_608.0).to_array();
        [0, 1, 2].map(|axis| bins[axis].to_bits() as usize % MAX_BINS)
    }
}

struct Bins<const N: usize> {
    bounds: [[Bounds; 3]; N],
    counts: [[u32; 3]; N],
}

impl<const N: usize> Bins<N> {
    fn of(items: &[Item], binning: &Binning) -> Self {
        let mut bins = Self { bounds: [[Bounds::EMPTY; 3]; N], counts: [[0; 3]; N] };
        for item in items {
            for (axis, bin) in binning.bins_of(item).into_iter().enumerate() {
                bins.bounds[bin % N][axis] = bins.bounds[bin % N][axis].join(item.bounds());
                bins.counts[bin % N][axis] += 1;
            }
        }
        bins
    }

    fn join(mut self, other: Self) -> Self {
        for bin in 0..N {
            for axis in 0..3 {
                self.bounds[bin][axis] = self.bounds[bin][axis].join(other.bounds[bin][axis]);
                self.counts[bin][axis] += other.counts[bin][axis];
            }
        }
        self
    }

    /// The axis and the first bin after the cheapest cut that leaves items on both sides.
    fn cheapest(&self, scale: f32, leaf_size: u32) -> Option<(usize, usize)> {
        let cost = |bounds: Bounds, count: u32| {
            let size = bounds.half_size() * scale;
            // A leaf costs much the same however full it is.
            size.dot(size.yzx()) * ((count + leaf_size - 1) >> leaf_size.trailing_zeros()) as f32
        };
        let (mut least, mut best) = (f32::INFINITY, None);
        for axis in 0..3 {
            // An empty side costs NaN, which is never the least.
            let (mut after, mut bounds, mut count) = ([0.0; N], Bounds::EMPTY, 0);
            for bin in (1..N).rev() {
                bounds = bounds.join(self.bounds[bin][axis]);
                count += self.counts[bin][axis];
                after[bin] = cost(bounds, count);
            }
            (bounds, count) = (Bounds::EMPTY, 0);
            for (bin, after) in after.into_iter().enumerate().skip(1) {
                bounds = bounds.join(self.bounds[bin - 1][axis]);
                count += self.counts[bin - 1][axis];
                let total = cost(bounds, count) + after;
                if total < least {
                    (least, best) = (total, Some((axis, bin)));
                }
            }
        }
        best
    }
}

/// Reorders the items, which lie in `bounds`. `None` if no bin parts their centres.
pub fn by_area(items: &mut [Item], bounds: Bounds, leaf_size: usize) -> Option<Cut> {
    match items.len() {
        ..64 => with_bins::<8>(items, bounds, leaf_size),
        64..512 => with_bins::<16>(items, bounds, leaf_size),
        _ => with_bins::<MAX_BINS>(items, bounds, leaf_size),
    }
}

fn with_bins<const N: usize>(items: &mut [Item], bounds: Bounds, leaf_size: usize) -> Option<Cut> {
    let centres = joined(items, |item| Bounds::at(item.bounds().centre()));
    let density = (N as f32 / 2.0 / centres.half_size()).min(Vec3A::MAX);
    let binning = Binning { start: centres.low, density, last: Vec3A::splat(N as f32 - 1.0) };
    let bins = fold(items, |run| Bins::<N>::of(run, &binning), Bins::join);
    let (axis, bin) = bins.cheapest(unit_scale(bounds.half_size()), leaf_size as u32)?;
    let count = match axis {
        0 => partition(items, &|item| binning.bins_of(item)[0] % N < bin),
        1 => partition(items, &|item| binning.bins_of(item)[1] % N < bin),
        _ => partition(items, &|item| binning.bins_of(item)[2] % N < bin),
    };
    let side = |bins: &[[Bounds; 3]]| bins.iter().fold(Bounds::EMPTY, |all, b| all.join(b[axis]));
    Some(Cut { axis, count, bounds: [side(&bins.bounds[..bin]), side(&bins.bounds[bin..])] })
}

/// Halves the items along the longest axis of their `bounds`.
pub fn at_median(items: &mut [Item], bounds: Bounds) -> Cut {
    let (axis, count) = (bounds.half_size().max_position(), items.len() / 2);
    let centre = |item: &Item| item.bounds().centre()[axis];
    items.select_nth_unstable_by(count, |a, b| centre(a).total_cmp(&centre(b)));
    Cut { axis, count, bounds: [bounds_of(&items[..count]), bounds_of(&items[count..])] }
}

/// Moves the items that pass to the front, and counts them.
fn partition(items: &mut [Item], passes: &(impl Fn(&Item) -> bool + Sync)) -> usize {
    if items.len() <= 2 * RUN {
        // Swapping every item leaves no branch to mispredict.
        let mut count = 0;
        for index in 0..items.len() {
            let step = usize::from(passes(&items[index]));
            items.swap(count, index);
            count += step;
        }
        return count;
    }
    let (front, back) = items.split_at_mut(items.len() / 2);
    let (first, second) = rayon::join(|| partition(front, passes), || partition(back, passes));
    let misplaced = second.min(front.len() - first);
    let failed = front[first..first + misplaced].par_chunks_mut(RUN);
    let passed = back[second - misplaced..second].par_chunks_mut(RUN);
    failed.zip(passed).for_each(|(failed, passed)| failed.swap_with_slice(passed));
    first + second
}
