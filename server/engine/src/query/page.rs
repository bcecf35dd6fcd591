//! All hits, a bounded page at a time.
//!
//! One walk counts the crossings, a second writes those of as many rays as fit, the host sorts
//! them, and the fields are made from the sorted list. A ray with more crossings than a page holds
//! is taken in ranges of its sort key, whose end is narrowed from a sample until the range fits.

use raycastd_gpu::{CommandList, Location, Result, Span};
use raycastd_kernels::layout::{Crossing, Page, QUAD_BYTES, ordered_bits};

use super::{
    Stage,
    fields::{Answers, Fields},
    walk::Walk,
};
use crate::{HitKey, Report, workshop::Workshop};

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
    step: Step,
    window: Page,
    /// The room for each ray that is in the page.
    counts: Vec<u32>,
    capacity: u32,
    max_hits: u32,
    /// The page on the device, whose crossings start at `header_bytes`.
    memory: Option<Span>,
    header_bytes: u64,
    /// What the step reads back.
    copy: Option<Span>,
}

fn key_of(crossing: &Crossing) -> [u32; 3] {
    [ordered_bits(crossing.hit.t), crossing.instance_index, crossing.hit.primitive]
}

impl Pager {
    pub fn new(shop: &Workshop, ray_count: u32, capacity: u32, resume: Option<HitKey>) -> Self {
        Self {
            step: Step::Count,
            window: Page { from: resume.map_or([0; 3], |key| key.0), to: LAST_KEY },
            counts: vec![0; ray_count as usize],
            capacity,
            max_hits: shop.info.max_page_hits,
            memory: None,
            header_bytes: 0,
            copy: None,
        }
    }

    fn total(&self) -> u32 {
        self.counts.iter().sum()
    }

    /// Lays out the page for the step that is about to begin.
    fn set_up(&mut self, shop: &mut Workshop, list: &mut CommandList) -> Result<Span> {
        let mut header: Vec<u32> = bytemuck::cast_slice(&[self.window]).to_vec();
        let mut quad = (header.len() + self.counts.len() + 1).div_ceil(4) as u32;
        self.header_bytes = u64::from(quad) * QUAD_BYTES;
        header.push(quad);
        header.extend(self.counts.iter().map(|count| {
            quad += count * (CROSSING_BYTES / QUAD_BYTES) as u32;
            quad
        }));
        let memory = shop.scratch(u64::from(quad) * QUAD_BYTES, Location::Device)?;
        list.copy(&staged(shop, &header)?, &memory);
        Ok(memory)
    }

    pub fn record(
        &mut self,
        shop: &mut Workshop,
        list: &mut CommandList,
        stage: Stage,
        (walk, rays, fields): (&mut Walk, &Span, &Fields),
    ) -> Result<()> {
        let memory = match self.memory.clone() {
            Some(memory) => memory,
            None => self.set_up(shop, list)?,
        };
        (self.memory, walk.page) = (Some(memory.clone()), Some(memory.clone()));
        let crossings = memory.part(self.header_bytes, u64::from(self.total()) * CROSSING_BYTES);
        match (&self.step, stage) {
            (Step::Count, Stage::Output) => {
                let counts = walk.results.part(0, self.counts.len() as u64 * 4);
                self.copy = Some(shop.download(list, &counts)?);
            }
            (Step::Gather { .. }, Stage::Output) => {
                self.copy = Some(shop.download(list, &crossings)?)
            }
            (Step::Write(sorted), Stage::Input) => list.copy(&staged(shop, sorted)?, &crossings),
            (Step::Write(sorted), Stage::Output) => {
                let (counts, count) = (&staged(shop, &self.counts)?, sorted.len() as u32);
                fields.record(
                    shop,
                    list,
                    Answers { rays, results: &crossings, inside: None, count, counts },
                )?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes in a step that has ended. Returns the report after the last.
    pub fn advance(&mut self, walk: &mut Walk) -> Option<Report> {
        match (&self.step, self.copy.take()) {
            (Step::Count, Some(copy)) => self.plan(copy.load(self.counts.len())),
            (&Step::Gather { found }, Some(copy)) => {
                self.sort(copy.load(self.total() as usize), found)
            }
            _ => {
                return Some(Report {
                    ray_count: self.counts.len() as u32,
                    entry_count: self.total(),
                    resume: (self.window.to != LAST_KEY).then_some(HitKey(self.window.to)),
                    gpu_nanos: 0,
                });
            }
        }
        self.memory = None;
        if !matches!(self.step, Step::Write(_)) {
            walk.restart(self.counts.len() as u32);
        }
        None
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

fn staged<T: bytemuck::Pod>(shop: &mut Workshop, values: &[T]) -> Result<Span> {
    let span = shop.scratch(size_of_val(values) as u64, Location::Host)?;
    span.store(values);
    Ok(span)
}
