//! One slice on its way through the device.

use raycastd_gpu::{CommandList, Result, Span};
use raycastd_kernels::{
    constants::{WALK_ANY, WALK_CLOSEST, WALK_COUNT, WALK_INSIDE, WRITE_RECORD, WRITE_WORD},
    layout::{Hit, RAY_BYTES},
};

use super::{
    check::{check, check_quad_aligned},
    columns::{Staged, Stager},
    fields::{Answers, Fields},
    page::Pager,
    rays::Rays,
    reductions::{Sums, Tally},
    source::RayMaker,
    walk::{Filter, Kind, Walk},
};
use crate::{
    Field, Geometry, Question, Report, Sink, Slice, Source,
    memories::{Memories, Output},
    workshop::Workshop,
};

/// The parts of a round. Each depends on those before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Input,
    Source,
    Pose,
    Walk,
    Output,
}

impl Stage {
    pub const ALL: [Self; 5] = [Self::Input, Self::Source, Self::Pose, Self::Walk, Self::Output];
}

enum Writer {
    /// The walk writes its records itself.
    Direct(Output),
    Fields(Fields),
    Page(Fields, Pager),
    Sums(Sums),
    Tally(Tally),
}

/// A checked slice with the memory that it needs. It keeps its geometry and regions alive.
pub struct Job(Box<Work>);

struct Work {
    /// What the first round does before the walks.
    copies: Vec<(Span, Span)>,
    maker: Option<RayMaker>,
    rays: Rays,
    /// Usually one. A signed distance has a second, for its sign.
    walks: Vec<Walk>,
    writer: Writer,
    /// Whether the round in flight writes the output.
    is_writing: bool,
    report: Report,
}

/// The walks that answer a question, each with the bytes of one result.
fn walks_for(question: Question) -> &'static [(Kind, u64)] {
    const HIT: u64 = size_of::<Hit>() as u64;
    match question {
        Question::Closest => &[(Kind::Trace(WALK_CLOSEST), HIT)],
        Question::Any => &[(Kind::Trace(WALK_ANY), HIT)],
        Question::Count | Question::All { .. } => &[(Kind::Trace(WALK_COUNT), 4)],
        Question::ClosestPoint => &[(Kind::Nearest, HIT)],
        Question::Contains => &[(Kind::Trace(WALK_INSIDE), 4)],
        Question::SignedDistance => &[(Kind::Nearest, HIT), (Kind::Trace(WALK_INSIDE), 4)],
        Question::Rays => &[],
    }
}

/// The rays and the records where they lie, if one kernel can go from the one to the other.
fn direct_path(stager: &mut Stager, slice: &Slice) -> Result<Option<(Span, Output)>> {
    let (&Source::Packed(column), Sink::Fields(fields), Question::Closest | Question::Any, None) =
        (&slice.source, &slice.sink, slice.question, slice.poses)
    else {
        return Ok(None);
    };
    let &[(Field::Record, region)] = fields.as_slice() else { return Ok(None) };
    check_quad_aligned(column.data).and(check_quad_aligned(region))?;
    let Some(rays) = stager.in_place(column, RAY_BYTES)? else { return Ok(None) };
    Ok(Some((rays, stager.output(region, Field::Record.bytes(slice.ray_count))?)))
}

fn writer_for(
    stager: &mut Stager,
    geometry: &Geometry,
    slice: &Slice,
    maker: &RayMaker,
) -> Result<Writer> {
    Ok(match slice.sink {
        Sink::Fields(ref regions) => {
            let fields = Fields::new(stager, geometry, slice.question, regions)?;
            match slice.question {
                Question::All { capacity, resume } => {
                    Writer::Page(fields, Pager::new(stager.shop, slice.ray_count, capacity, resume))
                }
                _ => Writer::Fields(fields),
            }
        }
        Sink::Sums { group_size, channels, weights, cosine, output } => {
            let normals = if cosine { maker.normals.clone() } else { Staged::default() };
            Writer::Sums(Sums::new(
                stager,
                slice,
                [group_size, channels],
                weights,
                normals,
                output,
            )?)
        }
        Sink::Tally(output) => Writer::Tally(Tally::new(stager, geometry, output)?),
    })
}

impl Job {
    pub(crate) fn new(
        shop: &mut Workshop,
        memories: &Memories,
        geometry: &Geometry,
        slice: &Slice,
    ) -> Result<Self> {
        check(slice, &shop.info)?;
        let Slice { first_ray, ray_count, .. } = *slice;
        let mut stager = Stager { shop, memories, first_ray, ray_count, copies: Vec::new() };
        let (rays, maker, writer) = match direct_path(&mut stager, slice)? {
            Some((rays, output)) => (rays.into(), None, Writer::Direct(output)),
            None => {
                let maker = RayMaker::new(&mut stager, slice)?;
                let writer = writer_for(&mut stager, geometry, slice, &maker)?;
                (maker.rays.clone(), Some(maker), writer)
            }
        };

        let mut filter = Filter { masks: stager.stage(slice.masks, 4)?, ..Filter::default() };
        if !slice.question.is_about_points() {
            (filter.ignore, filter.cull) = (stager.stage(slice.ignore, 8)?, slice.cull);
        }
        let mut walks = Vec::new();
        for &(kind, bytes) in walks_for(slice.question) {
            let (results, flags) = match &writer {
                Writer::Direct(output) => (output.span.clone(), WRITE_RECORD),
                Writer::Sums(_) => (stager.scratch(ray_count, 4)?, WRITE_WORD),
                _ => (stager.scratch(ray_count, bytes)?, 0),
            };
            let mut walk = Walk::new(stager.shop, kind, geometry, &filter, &rays, results)?;
            walk.flags |= flags | maker.as_ref().map_or(0, RayMaker::walk_flags);
            walks.push(walk);
        }
        let (copies, report) = (stager.copies, Report { ray_count, ..Report::default() });
        Ok(Self(Box::new(Work { copies, maker, rays, walks, writer, is_writing: false, report })))
    }

    pub(crate) fn ray_count(&self) -> u64 {
        self.0.report.ray_count.into()
    }

    /// Adds one stage of the job's next round to the list.
    pub(crate) fn record(
        &mut self,
        shop: &mut Workshop,
        list: &mut CommandList,
        stage: Stage,
    ) -> Result<()> {
        let work = &mut *self.0;
        match (stage, &work.maker) {
            (Stage::Input, _) => work.copies.drain(..).for_each(|(from, to)| list.copy(&from, &to)),
            (Stage::Source, Some(maker)) => maker.make(shop, list)?,
            (Stage::Pose, Some(maker)) => maker.pose(shop, list)?,
            _ => {}
        }
        // Few slices have long rays, so the first round writes the output at once. If there were
        // some, it is written again when they are done.
        work.is_writing = work.walks.iter().all(Walk::may_end);
        if work.is_writing {
            work.write(shop, list, stage)?;
        }
        work.walks.iter_mut().try_for_each(|walk| walk.record(shop, list, stage))
    }

    /// Takes in a round that took `nanos`. Returns the report if it was the last.
    pub(crate) fn advance(&mut self, nanos: u64) -> Option<Report> {
        let work = &mut *self.0;
        work.maker = None;
        work.report.gpu_nanos += nanos;
        work.walks.iter_mut().for_each(Walk::advance);
        let is_written = work.is_writing || matches!(work.writer, Writer::Direct(_));
        if !(is_written && work.walks.iter().all(Walk::is_done)) {
            return None;
        }
        let mut report = work.report;
        match &mut work.writer {
            Writer::Direct(output) => output.deliver(output.span.size()),
            Writer::Fields(fields) => fields.deliver(report.ray_count, report.ray_count),
            Writer::Page(fields, pager) => {
                report =
                    Report { gpu_nanos: report.gpu_nanos, ..pager.advance(&mut work.walks[0])? };
                fields.deliver(report.ray_count, report.entry_count);
            }
            Writer::Sums(sums) => sums.deliver(),
            Writer::Tally(tally) => report.entry_count = tally.deliver(),
        }
        Some(report)
    }
}

impl Work {
    fn write(&mut self, shop: &mut Workshop, list: &mut CommandList, stage: Stage) -> Result<()> {
        let rays = &self.rays.span;
        let results = &self.walks.first().map_or(rays, |walk| &walk.results).clone();
        match (&mut self.writer, stage) {
            (Writer::Page(fields, pager), _) => {
                pager.record(shop, list, stage, (&mut self.walks[0], rays, fields))?;
            }
            (Writer::Fields(fields), Stage::Output) => {
                let (inside, count) =
                    (self.walks.get(1).map(|walk| &walk.results), self.report.ray_count);
                fields.record(
                    shop,
                    list,
                    Answers { rays, results, inside, count, counts: results },
                )?;
            }
            (Writer::Sums(sums), Stage::Input) => sums.clear(list),
            (Writer::Sums(sums), Stage::Output) => sums.record(shop, list, &self.rays, results)?,
            (Writer::Tally(tally), Stage::Input) => tally.clear(list),
            (Writer::Tally(tally), Stage::Output) => tally.record(shop, list, results)?,
            _ => {}
        }
        Ok(())
    }
}
