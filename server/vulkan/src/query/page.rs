//! All hits, a bounded page at a time.
//!
//! One walk counts the crossings, a second writes those of as many rays as fit, the host sorts
//! them, and the fields are made from the sorted list. A ray with more crossings than a page holds
//! is taken in ranges of its sort key, whose end is narrowed from a sample until the range fits.

use raycastd_backend::{HitKey, Report, Result};
use raycastd_gpu::{CommandList, Location, Span};
use raycastd_kernels::layout::{Crossing, Page, QUAD_BYTES, ordered_bits};

use super::{
    fields::{Answers, Fields},
    pass::Pass,
    walk::Walk,
};
use crate::gpu::Gpu;

const CROSSING_BYTES: u64 = size_of::<Crossing>() as u64;
const LAST_KEY: [u32; 3] = [u32::MAX; 3];

enum Step {
    Count,
    /// Writing the crossings that `counts` has room for. The first ray has `found` in all.
    Gather {
        found: u32,
    },
    Write(Vec<Crossing>),
}

pub(super) struct Pager {
    walk: Walk,
    fields: Fields,
    step: Step,
    /// Whether the round in flight takes the step, or only goes on with long rays.
    takes_step: bool,
    window: Page,
    /// The room for each ray that is in the page.
    counts: Vec<u32>,
    capacity: u32,
    max_hits: u32,
    /// The end of the walk's page, once that is laid out for this step.
    crossings: Option<Span>,
    /// What the step reads back.
    copy: Option<Span>,
}

fn key_of(crossing: &Crossing) -> [u32; 3] {
    [ordered_bits(crossing.hit.t), crossing.instance_index, crossing.hit.primitive]
}

impl Pager {
    pub fn new(
        gpu: &Gpu,
        walk: Walk,
        fields: Fields,
        ray_count: u32,
        page: raycastd_backend::Page,
    ) -> Self {
        Self {
            walk,
            fields,
            takes_step: false,
            step: Step::Count,
            window: Page { from: page.resume.map_or([0; 3], |key| key.0), to: LAST_KEY },
            counts: vec![0; ray_count as usize],
            capacity: page.capacity,
            max_hits: gpu.capabilities.max_page_hits,
            crossings: None,
            copy: None,
        }
    }

    fn total(&self) -> u32 {
        self.counts.iter().sum()
    }

    /// Lays out the page for the step that is about to begin.
    fn set_up(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        let mut header: Vec<u32> = bytemuck::cast_slice(&[self.window]).to_vec();
        let mut quad = (header.len() + self.counts.len() + 1).div_ceil(4) as u32;
        let header_bytes = u64::from(quad) * QUAD_BYTES;
        header.push(quad);
        header.extend(self.counts.iter().map(|count| {
            quad += count * (CROSSING_BYTES / QUAD_BYTES) as u32;
            quad
        }));
        let memory = gpu.scratch(u64::from(quad) * QUAD_BYTES, Location::Device)?;
        list.copy(&staged(gpu, &header)?, &memory);
        self.crossings = Some(memory.part(header_bytes, memory.size() - header_bytes));
        self.walk.page = Some(memory);
        Ok(())
    }

    /// Keeps the rays whose crossings fit, or else the first ray alone.
    fn plan(&mut self, mut counts: Vec<u32>) {
        let (found, mut total) = (counts[0], 0);
        let fitting = counts.iter().take_while(|&&count| {
            total += u64::from(count);
            total <= self.capacity.into()
        });
        let rays = fitting.count().max(1);
        counts.truncate(rays);
        counts[0] = found.min(self.max_hits);
        self.counts = counts;
        self.step =
            if self.total() == 0 { Step::Write(Vec::new()) } else { Step::Gather { found } };
    }

    fn sort(&mut self, mut crossings: Vec<Crossing>, found: u32) {
        crossings.sort_unstable_by_key(|crossing| (crossing.ray, key_of(crossing)));
        if found > self.max_hits {
            // Aim at half a page.
            let rank = u64::from(self.max_hits).pow(2) / u64::from(found) / 2;
            self.window.to = key_of(&crossings[rank.max(1) as usize]);
            (self.counts, self.step) = (vec![0], Step::Count);
            return;
        }
        if let Some(left_out) = crossings.get(self.capacity as usize) {
            self.window.to = key_of(left_out);
            self.counts = vec![self.capacity];
            crossings.truncate(self.capacity as usize);
        }
        self.step = Step::Write(crossings);
    }
}

impl Pass for Pager {
    fn begin(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        self.takes_step = self.walk.may_end();
        if self.crossings.is_none() {
            self.set_up(gpu, list)?;
        }
        self.walk.begin(gpu, list);
        Ok(())
    }

    fn record(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        self.walk.record(gpu, list)?;
        let Some(crossings) = self.crossings.clone().filter(|_| self.takes_step) else {
            return Ok(());
        };
        match &self.step {
            Step::Count => {
                let counts = self.walk.results.part(0, self.counts.len() as u64 * 4);
                self.copy = Some(gpu.download(list, &counts)?);
            }
            Step::Gather { .. } => self.copy = Some(gpu.download(list, &crossings)?),
            Step::Write(sorted) => {
                list.copy(&staged(gpu, sorted)?, &crossings);
                let (counts, count) = (staged(gpu, &self.counts)?, sorted.len() as u32);
                let answers = Answers { results: crossings, count, inside: None, counts };
                self.fields.record(gpu, list, &answers)?;
            }
        }
        Ok(())
    }

    fn end(&mut self, list: &mut CommandList) {
        self.walk.end(list);
    }

    fn advance(&mut self, report: &mut Report) -> bool {
        if !(self.walk.advance() && self.takes_step) {
            return false;
        }
        match (&self.step, self.copy.take()) {
            (Step::Count, Some(copy)) => self.plan(copy.load(self.counts.len())),
            (&Step::Gather { found }, Some(copy)) => {
                self.sort(copy.load(self.total() as usize), found)
            }
            _ => {
                (report.ray_count, report.entry_count) = (self.counts.len() as u32, self.total());
                report.resume = (self.window.to != LAST_KEY).then_some(HitKey(self.window.to));
                return true;
            }
        }
        self.crossings = None;
        if !matches!(self.step, Step::Write(_)) {
            self.walk.restart(self.counts.len() as u32);
        }
        false
    }
}

fn staged<T: bytemuck::Pod>(gpu: &mut Gpu, values: &[T]) -> Result<Span> {
    let span = gpu.scratch(size_of_val(values) as u64, Location::Host)?;
    span.store(values);
    Ok(span)
}
