//! The run of a slice's rays that one thread answers.

use std::{ops::Range, sync::Arc, time::Instant};

use raycastd_backend::HitKey;
use raycastd_model::{Question, TallyEntry};

use super::{
    fields::{Answers, write_counts, write_rays},
    filter::filters,
    page::{self, Layout},
    plan::Plan,
    reductions, source,
};
use crate::walk::{Batch, Overdue, Tracer};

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
        let cosines =
            query.sums.as_ref().map(|sums| reductions::cosines(plan, sums, numbers, &mut rays));
        let filters = filters(query, numbers);
        let (tracer, first) = (Tracer { level: *level, shape }, numbers.start - query.rays.start);
        let batch = Batch { rays: &rays, filters: &filters, cull: query.cull, deadline };

        let (hits, inside) = match query.question {
            Question::Closest => (tracer.closest(batch)?, Vec::new()),
            Question::Any => (tracer.any(batch)?, Vec::new()),
            Question::ClosestPoint => (tracer.nearest(batch)?, Vec::new()),
            Question::SignedDistance => (tracer.nearest(batch)?, tracer.inside(batch)?),
            Question::Rays => {
                write_rays(plan, first, &rays);
                return Ok(Part::Nothing);
            }
            Question::Count => {
                let counts = page::count(plan, (tracer, batch), numbers)?;
                write_counts(plan, first, &counts);
                return Ok(Part::Nothing);
            }
            Question::Contains => {
                let counts: Vec<u32> = tracer.inside(batch)?.into_iter().map(u32::from).collect();
                write_counts(plan, first, &counts);
                return Ok(Part::Nothing);
            }
            Question::All => {
                return Ok(match &self.layout {
                    None => Part::Counts(page::count(plan, (tracer, batch), numbers)?),
                    Some(layout) => layout
                        .gather(plan, (tracer, batch), numbers)?
                        .map_or(Part::Nothing, Part::Resume),
                });
            }
        };
        Ok(match query.sums.as_ref().zip(cosines) {
            Some((sums, cosines)) => {
                Part::Sums(reductions::sums(plan, sums, numbers, &hits, &cosines))
            }
            None if query.fields[0].is_reduction() => Part::Tally(reductions::tally(&hits)),
            None => {
                Answers { numbers, rays: &rays, hits: &hits, owners: &[], inside: &inside, first }
                    .write(plan);
                Part::Nothing
            }
        })
    }
}
