//! The run of a slice's rays that one thread answers.

use std::{ops::Range, sync::Arc, time::Instant};

use raycastd_backend::HitKey;
use raycastd_model::{Field, Question, TallyEntry};

use super::{
    fields::{Answers, write_counts, write_rays},
    filter::filters,
    page::{self, Layout},
    paths::{Amounts, Deposits, Echoes, Gathering, Recording, follow},
    plan::Plan,
    reductions, source,
    transmittance::transmittances,
};
use crate::{
    geometry::Hit,
    walk::{Batch, Overdue, Tracer},
};

pub struct Piece {
    pub plan: Arc<Plan>,
    /// They start a multiple of 32 after the slice's.
    pub numbers: Range<u64>,
    /// Set for the second walk of a page.
    pub layout: Option<Arc<Layout>>,
}

/// What a piece leaves to its job.
pub enum Part {
    /// Its fields are written.
    Nothing,
    Sums(Vec<i64>),
    Tally(Vec<TallyEntry>),
    /// Of the crossings that a page may list.
    Counts(Vec<u32>),
    Resume(HitKey),
}

impl Piece {
    pub fn ray_count(&self) -> u64 {
        self.numbers.end - self.numbers.start
    }

    /// It writes nothing if it gives up at the deadline.
    pub fn answer(&self, deadline: Option<Instant>) -> Result<Part, Overdue> {
        let (plan @ Plan { query, shape, level, .. }, numbers) = (&*self.plan, &self.numbers);
        let mut rays = source::rays(query, numbers);
        let cosines = query
            .sums
            .as_ref()
            .map_or(Vec::new(), |sums| reductions::cosines(plan, sums, numbers, &mut rays));
        let filters = filters(query, numbers);
        let (tracer, first) = (Tracer { level: *level, shape }, numbers.start - query.rays.start);
        let batch = Batch { rays: &rays, filters: &filters, cull: query.cull, deadline };
        let (walk, output) = ((tracer, batch), &plan.outputs[0].1);
        let summed = |sums, factors: &[f32]| {
            Part::Sums(reductions::sums(plan, sums, numbers, factors, &cosines))
        };
        let write = |hits: &[Hit], inside: &[bool]| {
            Answers { inside, ..Answers::new(numbers, &rays, hits, first) }.write(plan)
        };

        match (query.question, &query.sums) {
            (Question::Closest, _) if query.fields[0].is_reduction() => {
                return Ok(Part::Tally(reductions::tally(&tracer.closest(batch)?)));
            }
            (Question::Closest, _) => write(&tracer.closest(batch)?, &[]),
            (Question::Any, Some(sums)) => {
                return Ok(summed(
                    sums,
                    &Vec::from_iter(tracer.any(batch)?.iter().map(|hit| f32::from(hit.is_miss()))),
                ));
            }
            (Question::Any, None) => write(&tracer.any(batch)?, &[]),
            (Question::Count, _) => write_counts(plan, first, &page::count(plan, walk, numbers)?),
            (Question::All, _) => {
                return Ok(match &self.layout {
                    None => Part::Counts(page::count(plan, walk, numbers)?),
                    Some(layout) => {
                        layout.gather(plan, walk, numbers)?.map_or(Part::Nothing, Part::Resume)
                    }
                });
            }
            (Question::ClosestPoint, _) => write(&tracer.nearest(batch)?, &[]),
            (Question::Contains, _) => {
                let inside = tracer.inside(batch, query.inside_rule)?;
                write_counts(plan, first, &Vec::from_iter(inside.into_iter().map(u32::from)));
            }
            (Question::SignedDistance, _) => {
                write(&tracer.nearest(batch)?, &tracer.inside(batch, query.inside_rule)?)
            }
            (Question::WindingNumber, _) => {
                output.write(first, &tracer.winding_numbers(batch, false)?)
            }
            (Question::Rays, _) => write_rays(plan, first, &rays),
            (Question::Transmittance, Some(sums)) => {
                return Ok(summed(sums, &transmittances(plan, tracer, batch)?));
            }
            (Question::Transmittance, None) => {
                output
                    .write(first * u64::from(query.bands()), &transmittances(plan, tracer, batch)?);
            }
            (Question::Paths, Some(sums)) => {
                let mut sink = Gathering::new(plan, rays.len(), sums.channels as usize);
                return follow(plan, walk, numbers, &mut sink)
                    .map(|()| summed(sums, &sink.gathered));
            }
            (Question::Paths, None) if query.fields[0].is_reduction() => {
                return self.tally_paths(walk).map(Part::Tally);
            }
            (Question::Paths, None) => self.record_paths(walk, first)?,
        }
        Ok(Part::Nothing)
    }

    fn tally_paths(&self, walk: (Tracer, Batch)) -> Result<Vec<TallyEntry>, Overdue> {
        let (plan, amounts) = (&*self.plan, Amounts::default());
        if plan.tables.receivers.is_empty() {
            let by = plan.query.paths.as_ref().map(|paths| paths.by).unwrap_or_default();
            let mut sink = Deposits { by, amounts };
            follow(plan, walk, &self.numbers, &mut sink).map(|()| sink.amounts.entries())
        } else {
            let mut sink = Echoes { plan, amounts };
            follow(plan, walk, &self.numbers, &mut sink).map(|()| sink.amounts.entries())
        }
    }

    fn record_paths(&self, walk: (Tracer, Batch), first: u64) -> Result<(), Overdue> {
        let (plan, mut sink) = (&*self.plan, Recording::new(&self.plan, walk.1.rays.len()));
        follow(plan, walk, &self.numbers, &mut sink)?;
        for (field, output) in &plan.outputs {
            match field {
                Field::Count => output.write(first, &sink.counts),
                Field::Length => output.write(first, &sink.lengths),
                Field::Energy => output.write(first, &sink.energies),
                _ => {}
            }
        }
        let answers =
            Answers::new(&self.numbers, &sink.rays, &sink.hits, first * plan.hits_per_ray());
        Answers { points: &sink.points, ..answers }.write(plan);
        Ok(())
    }
}
