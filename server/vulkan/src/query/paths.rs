//! Paths: a walk and a bounce in turn, for as long as any path goes on.
//!
//! Each path keeps its own count of bounces. One whose walk needs later dispatches just stays where
//! it is, so a round can hold many turns without the host looking in between.

use std::rc::Rc;

use raycastd_backend::{Report, Result, Slice};
use raycastd_gpu::{Access, CommandList, Location, Span};
use raycastd_kernels::{
    PATH_BOUNCE, PATH_START, SINK_PATH,
    constants::*,
    layout::{Hit, Path, PathSettings, RAY_BYTES, Status},
    params::PathParams,
    questions::WalkKind,
};
use raycastd_model::{Field, Paths, Query};

use super::{
    answers::Answers,
    columns::Staged,
    fields::Fields,
    filter::Filter,
    pass::{Pass, commands},
    rays::Rays,
    reductions::Sums,
    walk::Walk,
};
use crate::{
    Geometry,
    gpu::{Gpu, first, groups_of},
};

/// The most turns in a round, and those in one after the paths were expected to end.
const MOST_TURNS: u32 = 64;
const LATE_TURNS: u32 = 8;

const HIT_BYTES: u64 = size_of::<Hit>() as u64;
const PATH_BYTES: u64 = size_of::<Path>() as u64;
const STATUS_BYTES: u64 = size_of::<Status>() as u64;

/// What [`PathSettings`] points to. Arrays that the purpose has no use for are empty.
struct State {
    geometry: Geometry,
    settings: Span,
    numbers: PathSettings,
    /// The materials, the weights, the faces to ignore, the receivers or lights, and the edges.
    columns: [Staged; 5],
    source: Span,
    rays: Span,
    paths: Span,
    hits: Span,
    energies: Span,
    status: Span,
    status_copy: Span,
    segments: Span,
    records: Span,
    keys: Span,
    amounts: Span,
    waiting: Span,
    shadows: Span,
    gathered: Span,
}

impl State {
    fn new(
        gpu: &mut Gpu,
        geometry: &Geometry,
        slice: &Slice,
        (query, given): (&Query<Staged>, &Paths<Staged>),
        source: &Rays,
    ) -> Result<Self> {
        let ([most_hits, most_reflections], count, bands) =
            (query.path_limits(), source.count, query.bands());
        let recorded = if query.fields.iter().any(|&field| query.is_by_bounce(field)) {
            count * most_hits
        } else {
            0
        };
        let (gathering, channels) =
            query.sums.as_ref().map_or((0, 0), |sums| (count, sums.channels));
        let slots = (2 * slice.page.capacity).next_power_of_two();
        let materials = query.materials.as_ref().map(|materials| &materials.table);
        let places = given.receivers.as_ref().or(given.lights.as_ref());
        Ok(Self {
            geometry: geometry.clone(),
            settings: gpu.array(1, size_of::<PathSettings>() as u64)?,
            numbers: PathSettings {
                first_ray: query.rays.start,
                count,
                seed: given.seed,
                most_hits,
                most_reflections,
                bands,
                channels,
                key_mask: slots - 1,
                by: given.by as u32,
                scale: if query.fields == [Field::Tally] { 2f32.powi(given.scale) } else { 1.0 },
                ..PathSettings::default()
            },
            columns: [
                materials,
                given.weights.as_ref(),
                query.ignore.as_ref(),
                places,
                given.edges.as_ref(),
            ]
            .map(Staged::of),
            source: source.span.clone(),
            rays: gpu.array(count, RAY_BYTES)?,
            paths: gpu.array(count, PATH_BYTES)?,
            hits: gpu.array(count, HIT_BYTES)?,
            energies: gpu.array(count * bands, 4)?,
            status: gpu.array(1, STATUS_BYTES)?,
            status_copy: gpu.scratch(STATUS_BYTES, Location::Host)?,
            segments: gpu.array(recorded, RAY_BYTES)?,
            records: gpu.array(recorded, HIT_BYTES)?,
            keys: gpu.array(slots, 8)?,
            amounts: gpu.array(slots, 8)?,
            waiting: gpu.array(gathering, RAY_BYTES + PATH_BYTES)?,
            shadows: gpu.array(gathering * bands, 4)?,
            gathered: gpu.array(gathering * channels, 4)?,
        })
    }

    fn settings(&self, access: &mut Access) -> PathSettings {
        let [materials, weights, ignore, places, edges] =
            self.columns.each_ref().map(|column| column.read(access));
        let (tree, source) = (self.geometry.read(access), access.read(&self.source));
        let mut write = |span: &Span| if span.size() == 0 { 0 } else { access.write(span) };
        PathSettings {
            tree,
            source,
            rays: write(&self.rays),
            paths: write(&self.paths),
            hits: write(&self.hits),
            energies: write(&self.energies),
            status: write(&self.status),
            segments: write(&self.segments),
            records: write(&self.records),
            keys: write(&self.keys),
            amounts: write(&self.amounts),
            waiting: write(&self.waiting),
            shadows: write(&self.shadows),
            gathered: write(&self.gathered),
            materials,
            weights,
            ignore,
            places,
            edges,
            ..self.numbers
        }
    }

    fn params(&self, access: &mut Access) -> PathParams {
        self.settings(access);
        PathParams { settings: access.read(&self.settings), ..PathParams::default() }
    }

    fn sink(
        &self,
        gpu: &mut Gpu,
        list: &mut CommandList,
        field: Field,
        output: &Span,
    ) -> Result<()> {
        let threads =
            if field == Field::Tally { self.numbers.key_mask + 1 } else { self.numbers.count };
        gpu.pass(list, &SINK_PATH, threads, |access| PathParams {
            values: access.write(output),
            field: field.info().number as u32,
            capacity: (output.size() / field.bytes(1)) as u32,
            ..self.params(access)
        })
    }
}

/// Follows the paths of each set of bands to their ends.
struct Follower {
    state: Rc<State>,
    walk: Walk,
    purpose: u32,
    /// Those that are not done, the current one last.
    band_sets: Vec<u32>,
    is_new: bool,
    /// The turns that the set has had, that it should need, and that a round may have.
    turns: u32,
    expected_turns: u32,
    round_turns: u32,
    /// Whether later dispatches have left hits that no bounce has taken.
    has_hits: bool,
}

impl Follower {
    fn next_turns(&self) -> u32 {
        Some(self.expected_turns.saturating_sub(self.turns))
            .filter(|&left| left > 0)
            .unwrap_or(LATE_TURNS)
            .min(self.round_turns)
    }

    fn bounce(&self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        let pipeline = gpu
            .pipelines
            .get(&PATH_BOUNCE, &[self.state.geometry.is_scene().into(), self.purpose])?;
        let groups = groups_of(self.state.numbers.count.into(), GROUP_SIZE);
        list.dispatch(&pipeline, groups, |access| self.state.params(access));
        Ok(())
    }
}

impl Pass for Follower {
    fn begin(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        let state = &self.state;
        if std::mem::take(&mut self.is_new) {
            [&state.records, &state.keys].into_iter().for_each(|span| list.fill(span, NONE));
            [&state.status, &state.amounts, &state.gathered]
                .into_iter()
                .for_each(|span| list.fill(span, 0));
        }
        if let (0, Some(&band_set)) = (self.turns, self.band_sets.last()) {
            list.update(&state.settings, |access| {
                vec![PathSettings { band_set, ..state.settings(access) }]
            });
        }
        self.walk.begin(gpu, list);
        Ok(())
    }

    fn record(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        if !self.walk.may_end() {
            self.has_hits = true;
            return self.walk.record(gpu, list);
        }
        if self.turns == 0 {
            gpu.pass(list, &PATH_START, self.state.numbers.count, |access| {
                self.state.params(access)
            })?;
        }
        if std::mem::take(&mut self.has_hits) {
            self.bounce(gpu, list)?;
        }
        let turns = self.next_turns();
        for turn in 0..turns {
            if turn == turns - 1 {
                list.fill(
                    &self.state.status.part(std::mem::offset_of!(Status, paused) as u64, 4),
                    0,
                );
            }
            self.walk.record(gpu, list)?;
            if turn < turns - 1 {
                self.walk.clear(list);
            }
            self.bounce(gpu, list)?;
        }
        self.turns += turns;
        Ok(())
    }

    fn end(&mut self, list: &mut CommandList) {
        self.walk.end(list);
        list.copy(&self.state.status, &self.state.status_copy);
    }

    fn may_end(&self) -> bool {
        self.walk.may_end()
            && self.band_sets.len() == 1
            && self.turns + self.next_turns() >= self.expected_turns
    }

    fn advance(&mut self, _: &mut Report) -> bool {
        if !self.walk.advance() {
            return false;
        }
        self.walk.restart(self.state.numbers.count);
        if !self.has_hits && first::<Status>(&self.state.status_copy).paused == 0 {
            self.band_sets.pop();
            self.turns = 0;
        }
        self.band_sets.is_empty()
    }
}

/// Lists the deposits.
struct Lister(Rc<State>, Span);

impl Pass for Lister {
    fn record(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        list.fill(&self.0.status.part(std::mem::offset_of!(Status, entries) as u64, 4), 0);
        self.0.sink(gpu, list, Field::Tally, &self.1)
    }

    fn end(&mut self, list: &mut CommandList) {
        list.copy(&self.0.status, &self.0.status_copy);
    }

    fn advance(&mut self, report: &mut Report) -> bool {
        let status: Status = first(&self.0.status_copy);
        report.entry_count = if status.taken == 0 { status.entries } else { u32::MAX };
        true
    }
}

pub(super) fn passes(
    gpu: &mut Gpu,
    geometry: &Geometry,
    slice: &Slice,
    (query, given): (&Query<Staged>, &Paths<Staged>),
    source: Rays,
    outputs: Vec<Span>,
) -> Result<[Box<dyn Pass>; 2]> {
    let state = Rc::new(State::new(gpu, geometry, slice, (query, given), &source)?);
    let (purpose, expected_turns, band_sets) = match query.fields[..] {
        [Field::Tally] if given.receivers.is_some() => {
            (PATH_ECHO, given.bounces + 1, &slice.band_sets[..])
        }
        [Field::Tally] => (PATH_TALLY, given.bounces + 1, &slice.band_sets[..]),
        [Field::Sums] => (PATH_GATHER, 2 * given.bounces, &slice.band_sets[..]),
        _ => (PATH_RECORD, given.bounces, &[1][..]),
    };
    let filter = Filter::of(&Query { ignore: None, ..query.clone() });
    let mut walk = Walk::new(
        gpu,
        WalkKind::Trace(WALK_PATH),
        geometry,
        &filter,
        &state.rays.clone().into(),
        state.hits.clone(),
    )?;
    walk.page = Some(state.paths.clone());
    let follower = Follower {
        state: state.clone(),
        walk,
        purpose,
        band_sets: band_sets.to_vec(),
        is_new: true,
        turns: 0,
        expected_turns,
        round_turns: (gpu.capabilities.max_slice_rays / source.count).clamp(1, MOST_TURNS),
        has_hits: false,
    };
    let sink: Box<dyn Pass> = match &query.sums {
        Some(sums) => Box::new(Sums::new(
            gpu,
            query,
            sums,
            source,
            state.gathered.clone(),
            (&outputs[0], &slice.divisors),
        )?),
        None if purpose != PATH_RECORD => Box::new(Lister(state, outputs[0].clone())),
        None => {
            let mut fields = Fields::new(geometry, slice.origin, query, &state.segments, outputs);
            let by_path: Vec<_> =
                fields.outputs.extract_if(.., |(field, _)| !query.is_by_bounce(*field)).collect();
            let answers =
                Answers::of(state.records.clone(), (state.records.size() / HIT_BYTES) as u32);
            commands(move |gpu, list| {
                by_path
                    .iter()
                    .try_for_each(|(field, output)| state.sink(gpu, list, *field, output))?;
                fields.record(gpu, list, &answers)
            })
        }
    };
    Ok([Box::new(follower), sink])
}
