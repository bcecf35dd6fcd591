//! One slice on its way through the device: a list of passes, which rounds work off.

use std::collections::VecDeque;

use raycastd_backend::{MemoryRange, Report, Result, Slice};
use raycastd_gpu::{CommandList, Span};
use raycastd_kernels::{constants::WRITE_RECORD, questions};
use raycastd_model::{Column, Element, Field, Query, Question, Shared, Source, require};

use super::{
    answers::Answers,
    columns::{Staged, Stager},
    fields::Fields,
    filter::Filter,
    page::Pager,
    pass::{EndOfRound, Pass, commands},
    paths,
    reductions::{Sums, Tally, face_tally},
    source,
    walk::Walk,
};
use crate::{
    Geometry,
    attached::Output,
    gather::{Check, Gatherer},
    gpu::Gpu,
};

pub struct Job {
    /// The passes that are not done.
    passes: VecDeque<Box<dyn Pass>>,
    /// How many of them the round in flight has.
    recorded: usize,
    query: Box<Query<()>>,
    outputs: Vec<Output>,
    /// Of the views that the first round gathers.
    checks: Vec<Check>,
    /// Of its page.
    capacity: u32,
    report: Report,
}

impl Job {
    pub(crate) fn new(gatherer: Gatherer, geometry: &Geometry, slice: &Slice) -> Result<Self> {
        slice.check(&gatherer.gpu.capabilities)?;
        let mut outputs = Vec::new();
        for (&field, &range) in slice.query.fields.iter().zip(&slice.outputs) {
            check_aligned(range, 1 << field.bytes(1).trailing_zeros().min(4))?;
            let size = match field {
                Field::FaceTally => range.length / 8 * 8,
                _ => slice.query.output_bytes(field, &slice.query.rays, slice.page.capacity.into()),
            };
            let output = gatherer.attached.output(gatherer.gpu, range, size)?;
            let problem = "a face tally needs memory that the device reaches";
            require(field != Field::FaceTally || output.is_in_place(), "shared_outputs", problem)?;
            outputs.push(output);
        }
        let spans: Vec<_> = outputs.iter().map(|output| output.span.clone()).collect();
        let (rays, copies, gathers) = (slice.query.rays.clone(), Vec::new(), Vec::new());
        let mut stager = Stager { gatherer, rays, copies, gathers };
        let direct = direct_rays(&mut stager, &slice.query)?;
        let query = slice.query.try_map(|role, column| match (role.element, &direct) {
            (Element::Ray, Some(_)) => Ok(Staged::default()),
            (element, _) if slice.query.is_in_world(element) => {
                stager.stage(role, column, slice.view_origin)
            }
            _ => stager.stage(role, column, [0.0; 3]),
        })?;
        let Stager { gatherer: Gatherer { gpu, checks, .. }, copies, gathers, .. } = stager;
        let mut passes = VecDeque::from([commands(move |gpu, list| {
            copies.iter().for_each(|(from, to)| list.copy(from, to));
            gathers.iter().try_for_each(|gather| gather.record(gpu, list))
        })]);
        if let Some(rays) = direct {
            let (kind, filter) =
                (questions::walks(query.question, query.inside_rule)[0], Filter::of(&query));
            let mut walk = Walk::new(gpu, kind, geometry, &filter, &rays.into(), spans[0].clone())?;
            walk.flags |= WRITE_RECORD;
            passes.push_back(Box::new(vec![walk]));
        } else {
            passes.extend(source_walks_and_sink(gpu, geometry, slice, &query, spans)?);
        }
        let report = Report { ray_count: query.ray_count() as u32, ..Report::default() };
        Ok(Self {
            passes,
            recorded: 0,
            query: Box::new(query.map(|_, _| ())),
            outputs,
            checks,
            capacity: slice.page.capacity,
            report,
        })
    }

    pub(crate) fn ray_count(&self) -> u64 {
        self.report.ray_count.into()
    }

    /// The next round of these jobs, pass by pass, so that they share their barriers and run side
    /// by side. A first round records the sink too, which has to run again only if the walk finds
    /// long rays.
    pub(crate) fn record_all(jobs: &mut [Self], gpu: &mut Gpu) -> Result<CommandList> {
        let (mut list, mut passes) = (CommandList::default(), Vec::new());
        for job in jobs {
            let last = job.passes.iter().position(|pass| !pass.may_end());
            job.recorded = last.map_or(job.passes.len(), |last| last + 1);
            passes.extend(job.passes.iter_mut().take(job.recorded).enumerate());
        }
        passes.sort_by_key(|(step, _)| *step);
        passes.iter_mut().try_for_each(|(_, pass)| pass.begin(gpu, &mut list))?;
        passes.iter_mut().try_for_each(|(_, pass)| pass.record(gpu, &mut list))?;
        passes.iter_mut().for_each(|(_, pass)| pass.end(&mut list));
        Ok(list)
    }

    /// Takes in a round that took `nanos`. Returns the report if it was the last.
    pub(crate) fn advance(&mut self, nanos: u64) -> Result<Option<Report>> {
        self.checks.drain(..).try_for_each(|check| check.verdict())?;
        self.report.gpu_nanos += nanos;
        let recorded = self.passes.iter_mut().take(self.recorded);
        let done = recorded.map_while(|pass| pass.advance(&mut self.report).then_some(())).count();
        self.passes.drain(..done);
        if !self.passes.is_empty() {
            return Ok(None);
        }
        let Self { query, report, .. } = &*self;
        if query.paths.is_some() && report.entry_count > self.capacity {
            return Ok(Some(*report));
        }
        let rays = query.rays.start..query.rays.start + u64::from(report.ray_count);
        for (&field, output) in query.fields.iter().zip(&self.outputs) {
            output.deliver(query.output_bytes(field, &rays, report.entry_count.into()));
        }
        Ok(Some(*report))
    }
}

/// For ranges that a kernel reads or writes several words at a time.
fn check_aligned(range: MemoryRange, bytes: u64) -> Result<()> {
    let problem = format_args!("not aligned to {bytes} bytes");
    Ok(require(range.offset.is_multiple_of(bytes), format_args!("{range:?}"), problem)?)
}

/// The rays where they lie, if one kernel can go from them to the records.
fn direct_rays(
    stager: &mut Stager,
    query: &Query<Column<Shared<MemoryRange>>>,
) -> Result<Option<Span>> {
    let (
        Source::Packed { rays: rays @ Column { data: Shared::Packed(range), .. } },
        [Field::Record],
        Question::Closest | Question::Any,
        None,
    ) = (&query.source, &query.fields[..], query.question, &query.poses)
    else {
        return Ok(None);
    };
    check_aligned(*range, 16)?;
    stager.in_place(&rays.with(*range), Element::Ray)
}

fn source_walks_and_sink(
    gpu: &mut Gpu,
    geometry: &Geometry,
    slice: &Slice,
    query: &Query<Staged>,
    outputs: Vec<Span>,
) -> Result<Vec<Box<dyn Pass>>> {
    let (rays, mut passes) = source::make(gpu, query, &slice.query)?;
    if let Some(given) = &query.paths {
        passes.extend(paths::passes(gpu, geometry, slice, (query, given), rays, outputs)?);
        return Ok(passes);
    }
    let (answers, mut walks) = Answers::with_walks(gpu, geometry, query, &rays)?;
    if query.question == Question::All {
        let fields = Fields::new(geometry, slice.origin, query, &rays.span, outputs);
        passes.push(Box::new(Pager::new(gpu, walks.remove(0), fields, rays.count, slice.page)?));
        return Ok(passes);
    }
    let results = answers.results.clone();
    let sink: Box<dyn Pass> = match (&query.sums, &query.fields[..]) {
        (Some(sums), _) => {
            Box::new(Sums::new(gpu, query, sums, rays, results, (&outputs[0], &slice.divisors))?)
        }
        (_, [Field::FaceTally]) => {
            let tally =
                face_tally(geometry, query, results, outputs[0].clone(), slice.page.before == 0);
            passes.extend([Box::new(walks), Box::new(EndOfRound) as Box<dyn Pass>, tally]);
            return Ok(passes);
        }
        (_, [Field::Tally]) => {
            Box::new(Tally::new(gpu, geometry, rays.count, results, &outputs[0])?)
        }
        _ => {
            let fields = Fields::new(geometry, slice.origin, query, &rays.span, outputs);
            commands(move |gpu, list| fields.record(gpu, list, &answers))
        }
    };
    passes.extend([Box::new(walks), sink]);
    Ok(passes)
}
