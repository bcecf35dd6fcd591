//! All hits, a bounded page at a time.
//!
//! One walk counts the crossings, a second writes those of as many rays as fit, and the fields are
//! made from them once they are sorted. A ray with more crossings than a page holds is taken in
//! ranges of its sort key, whose end is narrowed from a sample until the range fits.

use std::mem;

use raycastd_backend::{HitKey, Report, Result};
use raycastd_gpu::{CommandList, Location, Span};
use raycastd_kernels::{
    PAGE_LAYOUT, PAGE_SORT, SINK_PAGE_RAYS,
    constants::NONE,
    layout::{Crossing, Page, ordered_bits},
    params::PageParams,
};
use raycastd_model::Field;

use super::{answers::Answers, fields::Fields, pass::Pass, walk::Walk};
use crate::gpu::{Gpu, first};

const CROSSING_BYTES: u64 = size_of::<Crossing>() as u64;
const HEADER_BYTES: u64 = size_of::<Page>() as u64;
const LAST_KEY: [u32; 3] = [u32::MAX; 3];

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Count,
    Gather,
    /// Finding the key of the first ray's crossing that has this rank.
    Narrow(u32),
    Write,
}

pub(super) struct Pager {
    walk: Walk,
    /// Those of the hits.
    fields: Fields,
    ray_fields: Vec<(Field, Span)>,
    step: Step,
    /// Whether the round in flight takes the step, or only goes on with long rays.
    takes_step: bool,
    /// The header of the walk's page, as the host last knew it.
    page: Page,
    memory: Span,
    /// The crossings that a page takes, and that the first ray may gather alone.
    capacity: u32,
    first_capacity: u32,
    hits_before: u64,
    /// What the step reads back.
    copy: Option<Span>,
}

impl Pager {
    pub fn new(
        gpu: &mut Gpu,
        mut walk: Walk,
        mut fields: Fields,
        rays: u32,
        page: raycastd_backend::Page,
    ) -> Result<Self> {
        let by_ray = |(field, _): &mut (Field, Span)| matches!(field, Field::Count | Field::End);
        let ray_fields = fields.outputs.extract_if(.., by_ray).collect();
        let (capacity, first_capacity) = match fields.outputs.is_empty() {
            true => (NONE, NONE),
            false => (page.capacity, gpu.capabilities.max_page_hits),
        };
        let memory = gpu.scratch(HEADER_BYTES + 4 * (u64::from(rays) + 1), Location::Device)?;
        walk.page = Some(memory.clone());
        let from = page.resume.map_or([0; 3], |key| key.0);
        Ok(Self {
            walk,
            fields,
            ray_fields,
            step: Step::Count,
            takes_step: false,
            page: Page { from, to: LAST_KEY, rays, ..Page::default() },
            memory,
            capacity,
            first_capacity,
            hits_before: page.before,
            copy: None,
        })
    }

    fn hit_count(&self) -> u32 {
        self.page.total.min(self.capacity)
    }

    fn params(&self) -> PageParams {
        let Self { capacity, first_capacity, hits_before, .. } = *self;
        PageParams {
            hits_before,
            count: self.page.rays,
            capacity,
            first_capacity,
            ..PageParams::default()
        }
    }

    /// Sorts each ray's crossings unless that is done, and gives them.
    fn sorted(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<Span> {
        let mut from = self.walk.crossings.take().map_or_else(|| gpu.array(0, 0), Ok)?;
        let (count, longest) = (self.page.total, mem::take(&mut self.page.most));
        let mut to = gpu.scratch(if longest > 1 { from.size() } else { 0 }, Location::Device)?;
        for run in (0..longest.next_power_of_two().ilog2()).map(|level| 1 << level) {
            gpu.pass(list, &PAGE_SORT, count, |access| PageParams {
                page: access.read(&self.memory),
                from: access.read(&from),
                to: access.write(&to),
                count,
                run,
                ..PageParams::default()
            })?;
            mem::swap(&mut from, &mut to);
        }
        Ok(self.walk.crossings.insert(from).clone())
    }

    fn write(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        for (field, output) in &self.ray_fields {
            gpu.pass(list, &SINK_PAGE_RAYS, self.page.rays, |access| PageParams {
                page: access.read(&self.memory),
                to: access.write(output),
                run: (field.bytes(1) / 4) as u32,
                ..self.params()
            })?;
        }
        if self.walk.crossings.is_none() {
            return Ok(());
        }
        let answers = Answers::of(self.sorted(gpu, list)?, self.hit_count());
        self.fields.record(gpu, list, &answers)
    }
}

impl Pass for Pager {
    fn begin(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        self.takes_step = self.walk.may_end();
        if self.step == Step::Count {
            list.update(&self.memory, |_| vec![self.page]);
        } else if self.step == Step::Gather && self.walk.crossings.is_none() {
            // Rays that a caller changes meanwhile may leave some of their room empty.
            list.fill(
                self.walk.crossings.insert(gpu.array(self.page.total, CROSSING_BYTES)?),
                NONE,
            );
        }
        self.walk.begin(gpu, list);
        Ok(())
    }

    fn record(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        self.walk.record(gpu, list)?;
        let wanted = match self.step {
            Step::Count if self.takes_step => {
                gpu.pass(list, &PAGE_LAYOUT, 1u32, |access| PageParams {
                    page: access.write(&self.memory),
                    from: access.read(&self.walk.results),
                    ..self.params()
                })?;
                self.memory.part(0, HEADER_BYTES)
            }
            Step::Count | Step::Gather => return Ok(()),
            Step::Narrow(rank) => {
                self.sorted(gpu, list)?.part(u64::from(rank) * CROSSING_BYTES, CROSSING_BYTES)
            }
            Step::Write => return self.write(gpu, list),
        };
        self.copy = Some(gpu.download(list, &wanted)?);
        Ok(())
    }

    fn end(&mut self, list: &mut CommandList) {
        self.walk.end(list);
    }

    fn advance(&mut self, report: &mut Report) -> bool {
        if !(self.walk.advance() && (self.takes_step || self.step == Step::Gather)) {
            return false;
        }
        let (found, most) = (self.page.found, self.first_capacity);
        self.step = match (self.step, self.copy.take()) {
            (Step::Count, Some(copy)) => {
                self.page = first(&copy);
                if self.page.total == 0 || self.fields.outputs.is_empty() {
                    Step::Write
                } else {
                    Step::Gather
                }
            }
            // Aim at half a page.
            (Step::Gather, _) if found > most => {
                Step::Narrow((u64::from(most).pow(2) / u64::from(found) / 2).max(1) as u32)
            }
            (Step::Gather, _) if found > self.capacity => Step::Narrow(self.capacity),
            (Step::Gather, _) => Step::Write,
            (Step::Narrow(_), Some(copy)) => {
                let Crossing { hit, instance_index, .. } = first(&copy);
                self.page.to = [ordered_bits(hit.t), instance_index, hit.primitive];
                if found > most { Step::Count } else { Step::Write }
            }
            _ => {
                (report.ray_count, report.entry_count) = (self.page.rays, self.hit_count());
                report.resume = (self.page.to != LAST_KEY).then_some(HitKey(self.page.to));
                return true;
            }
        };
        if matches!(self.step, Step::Count | Step::Gather) {
            self.walk.crossings = None;
            self.walk.restart(self.page.rays);
        }
        false
    }
}
