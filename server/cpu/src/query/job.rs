//! One slice on its way through the rounds: the pieces that are left, and what the others gave.

use std::{mem, ops::Range, sync::Arc};

use raycastd_backend::{Outcome, Report, SLICE_STEP};

use super::{
    page::{Layout, lists_hits},
    piece::{Part, Piece},
    plan::Plan,
    reductions::{write_sums, write_tally},
    source,
};
use crate::walk::are_neighbours;

/// A piece's rays and hits stay in a core's own cache.
const MAX_PIECE_RAYS: u64 = 2048;
/// For rays that run close together, which read little of the tree. Four rows of a wide image fit.
const MAX_COHERENT_PIECE_RAYS: u64 = 8192;
/// For rays with many bands, channels or bounces.
const MAX_PIECE_NUMBERS: u64 = 1 << 16;
/// So that threads which finish early find more to do.
const PIECES_PER_THREAD: u64 = 4;

pub struct Job {
    plan: Arc<Plan>,
    thread_count: u64,
    left: Vec<Range<u64>>,
    /// With the first ray of each.
    parts: Vec<(u64, Part)>,
    layout: Option<Arc<Layout>>,
    /// Of all threads together.
    nanos: u64,
}

fn cut(rays: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    rays.clone().step_by(size as usize).map(move |start| start..rays.end.min(start + size))
}

impl Job {
    pub(crate) fn new(plan: Plan, thread_count: u64) -> Self {
        let rays = plan.query.rays.clone();
        let (left, parts) = Default::default();
        let mut job =
            Self { plan: Arc::new(plan), thread_count, left, parts, layout: None, nanos: 0 };
        job.share_out(rays);
        job
    }

    fn share_out(&mut self, rays: Range<u64>) {
        let share = (rays.end - rays.start).div_ceil(self.thread_count * PIECES_PER_THREAD);
        let is_coherent = share > MAX_PIECE_RAYS && {
            let first = source::rays(&self.plan.query, &(rays.start..rays.start + 2));
            !self.plan.query.question.is_about_points() && are_neighbours(&first[0], &first[1])
        };
        let most = if is_coherent { MAX_COHERENT_PIECE_RAYS } else { MAX_PIECE_RAYS };
        let most = most
            .min((MAX_PIECE_NUMBERS / self.plan.query.width()).next_multiple_of(SLICE_STEP))
            .max(SLICE_STEP);
        self.left.extend(cut(rays, share.next_multiple_of(2 * SLICE_STEP).min(most)));
    }

    /// Each must come back through [`take_back`](Self::take_back).
    pub(crate) fn hand_out(&mut self) -> impl Iterator<Item = Piece> {
        let Self { plan, layout, left, .. } = self;
        left.drain(..).map(|numbers| Piece { plan: plan.clone(), numbers, layout: layout.clone() })
    }

    /// A piece with no part ran out of time. If it had begun, it is cut as small as can be.
    pub(crate) fn take_back(&mut self, numbers: Range<u64>, part: Option<Part>, nanos: u64) {
        self.nanos += nanos;
        match part {
            Some(Part::Nothing) => {}
            Some(part) => self.parts.push((numbers.start, part)),
            None if nanos == 0 => self.left.push(numbers),
            None => self.left.extend(cut(numbers, SLICE_STEP)),
        }
    }

    /// At the end of a round.
    pub(crate) fn advance(mut self) -> Outcome<Self> {
        if !self.left.is_empty() {
            return Outcome::Unfinished(self);
        }
        let (plan, mut parts) = (self.plan.clone(), mem::take(&mut self.parts));
        let gpu_nanos = self.nanos / self.thread_count;
        let mut report =
            Report { ray_count: plan.query.ray_count() as u32, gpu_nanos, ..Report::default() };
        let (mut sums, mut entries, mut counts) = (Vec::new(), Vec::new(), Vec::new());
        parts.sort_unstable_by_key(|(first_ray, _)| *first_ray);
        for (first_ray, part) in parts {
            match part {
                Part::Nothing => {}
                Part::Sums(own) => sums.push((first_ray, own)),
                Part::Tally(own) => entries.extend(own),
                Part::Counts(own) => counts.extend(own),
                Part::Resume(key) => report.resume = Some(key),
            }
        }
        if let Some(shape) = &plan.query.sums {
            write_sums(&plan, shape, sums.into_iter());
        } else if plan.query.fields[0].is_reduction() {
            report.entry_count = write_tally(&plan, entries);
        } else if !counts.is_empty() {
            let layout = self.layout.insert(Arc::new(Layout::new(&plan, counts.into_iter())));
            if layout.hit_count() > 0 && lists_hits(&plan) {
                let (first, count) = (plan.query.rays.start, u64::from(layout.ray_count()));
                self.share_out(first..first + count);
                return Outcome::Unfinished(self);
            }
        }
        if let Some(layout) = &self.layout {
            (report.ray_count, report.entry_count) = (layout.ray_count(), layout.hit_count());
        }
        Outcome::Done(report)
    }
}
