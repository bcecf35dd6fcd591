//! One slice's trip: into a slot, through the device, and out of the slot again.

use std::{ops::Range, sync::Arc, time::Instant};

use bytes::Bytes;
use raycastd_engine::{self as engine, Question, Region, Report, Sink, Slice};
use raycastd_proto::{
    cache::copy_through,
    framing::LEAST_KEPT_BYTES,
    v1::{Field, FieldData, column::Storage},
};

use super::{
    Context,
    column::Column,
    output::{FieldOutput, Output},
    plan::Plan,
    tally::{PARTIAL_BYTES, condense},
};
use crate::{
    device::{Arena, Done, Failure, Load, Slot},
    error::{Error, Result},
    regions::SharedRegion,
    sync::offload,
    worker::message::ARENA,
};

/// The rays of a slice, and what to ask of them.
#[derive(Clone)]
pub struct Cut {
    pub rays: Range<u64>,
    pub question: Question,
    /// The part of a round that it should take.
    cost: f32,
}

pub struct Answer {
    pub report: Report,
    /// The streamed fields, or the slice's part of a reduction.
    pub fields: Vec<FieldData>,
}

impl Cut {
    pub fn new(question: Question, rays: Range<u64>, paced_rays: u64) -> Self {
        Self { cost: (rays.end - rays.start) as f32 / paced_rays as f32, rays, question }
    }

    /// The hits that a page of all hits has room for.
    pub fn capacity(&self) -> u64 {
        if let Question::All { capacity, .. } = self.question { capacity.into() } else { 0 }
    }

    pub fn slot_bytes(&self, plan: &Plan, arena: &Arena) -> u64 {
        let inline = plan.columns().filter(|column| match &column.storage {
            Storage::Data(data) => arena.offset_of(data).is_none(),
            Storage::Shared(_) => false,
        });
        let inputs =
            inline.map(|column| column.window(&self.rays).element_count() * column.element_bytes);
        inputs.map(padded).sum::<u64>()
            + self.results(plan).last().map_or(0, |(_, at)| padded(at.end))
    }

    /// Where each array that comes back through the slot lies: first, before the inputs.
    fn results(&self, plan: &Plan) -> Vec<(Field, Range<u64>)> {
        let whole = 0..plan.output.streamed_bytes(&self.rays, self.capacity());
        let mut end = 0;
        match &plan.output {
            Output::Sums(_) => vec![(Field::Sums, whole)],
            Output::Tally => vec![(Field::Tally, whole)],
            Output::Fields(fields) => fields
                .iter()
                .filter(|output| output.shared.is_none())
                .map(|output| {
                    let start = padded(end);
                    end = start + output.bytes(self.rays.end - self.rays.start, self.capacity());
                    (output.field, start..end)
                })
                .collect(),
        }
    }
}

fn padded(bytes: u64) -> u64 {
    bytes.next_multiple_of(Arena::ALIGNMENT)
}

pub async fn run(context: Arc<Context>, cut: Cut) -> Result<Answer, Failure> {
    let Context { state, client, geometry, plan, .. } = &*context;
    let slot_bytes = cut.slot_bytes(plan, &state.device.arena);
    let fill = || fill(context.clone(), cut.clone(), slot_bytes);
    let Done { report, slot } = state.device.run(client, geometry, fill).await?;
    geometry.pace.learn(cut.question, &state.device.info, &report);
    state.metrics.slices.inc();
    state.metrics.gpu_seconds.inc_by(report.gpu_nanos as f64 / 1e9);

    let is_lent = slot.as_ref().is_some_and(Slot::is_lent);
    let result_bytes = plan.output.streamed_bytes(&cut.rays, report.entry_count.into());
    let fields = offload(if is_lent { 0 } else { result_bytes }, move || {
        let began = Instant::now();
        let slot = slot.map(Bytes::from_owner).unwrap_or_default();
        let keep = |bytes: &[u8]| {
            if is_lent { slot.slice_ref(bytes) } else { Bytes::copy_from_slice(bytes) }
        };
        let fields = drain(&context.plan, &cut, &report, &slot, keep);
        context.state.metrics.transfer_seconds.inc_by(began.elapsed().as_secs_f64());
        fields
    });
    Ok(Answer { report, fields: fields.await? })
}

async fn fill(context: Arc<Context>, cut: Cut, slot_bytes: u64) -> Result<Load> {
    let Context { state, client, .. } = &*context;
    let began = Instant::now();
    let used = cut.results(&context.plan).last().map_or(0, |(_, at)| padded(at.end));
    // Results that stay as they are can leave from a lent slot, with no copy.
    let is_worth_lending =
        used >= LEAST_KEPT_BYTES as u64 && matches!(context.plan.output, Output::Fields(_));
    let taken = match is_worth_lending.then(|| state.device.arena.lend(client, slot_bytes)) {
        Some(Some(lent)) => Some(lent),
        _ if slot_bytes == 0 => None,
        _ => Some(state.device.arena.take(client, slot_bytes).await?),
    };
    state.metrics.queued_seconds.inc_by(began.elapsed().as_secs_f64());

    let wiped = taken.as_ref().map_or(0, |taken| taken.foreign_bytes());
    offload(wiped + slot_bytes - used, move || {
        let began = Instant::now();
        let slot = taken.map(|taken| taken.wipe());
        let mut filler = Filler {
            context: &context,
            cut: &cut,
            slot,
            used,
            regions: Vec::new(),
            arrays: Vec::new(),
        };
        let slice = Some(filler.slice()?);
        context.state.metrics.transfer_seconds.inc_by(began.elapsed().as_secs_f64());
        Ok(Load {
            slice,
            slot: filler.slot,
            regions: filler.regions,
            arrays: filler.arrays,
            cost: cut.cost,
            awake: context.awake,
        })
    })
    .await
}

/// The results in the slot, as `keep` gives them.
fn drain(
    plan: &Plan,
    cut: &Cut,
    report: &Report,
    slot: &[u8],
    keep: impl Fn(&[u8]) -> Bytes,
) -> Result<Vec<FieldData>> {
    let (ray_count, entry_count) = (u64::from(report.ray_count), u64::from(report.entry_count));
    let impossible = || Error::Internal(format!("the device reported {report:?}"));
    if !(1..=cut.rays.end - cut.rays.start).contains(&ray_count) {
        return Err(impossible());
    }
    let copy = |(field, at): (Field, Range<u64>)| {
        let room = &slot[at.start as usize..at.end as usize];
        let first = |bytes: u64| room.get(..bytes as usize).ok_or_else(impossible);
        let data = match plan.output.fields().iter().find(|output| output.field == field) {
            Some(output) => keep(first(output.bytes(ray_count, entry_count))?),
            None if field == Field::Tally => condense(first(entry_count * PARTIAL_BYTES)?),
            None => keep(room),
        };
        Ok(FieldData { field: field.into(), data })
    };
    cut.results(plan).into_iter().map(copy).collect()
}

/// Gives each array of a slice a place in the slot or in a shared region.
struct Filler<'a> {
    context: &'a Context,
    cut: &'a Cut,
    slot: Option<Slot>,
    /// How much of the slot is taken.
    used: u64,
    regions: Vec<Arc<SharedRegion>>,
    arrays: Vec<Bytes>,
}

impl Filler<'_> {
    fn slice(&mut self) -> Result<Slice> {
        let (Context { geometry, plan, .. }, Cut { rays, question, .. }) = (self.context, self.cut);
        let source = plan.source.lower(geometry.clearance(), &mut |column| self.column(column))?;
        let sink = self.sink()?;
        let mut optional =
            |column: &Option<Column>| column.as_ref().map(|c| self.column(c)).transpose();
        Ok(Slice {
            first_ray: rays.start,
            poses: optional(&plan.poses)?,
            t_min: optional(&plan.t_min)?,
            t_max: optional(&plan.t_max)?,
            masks: optional(&plan.masks)?,
            ignore: optional(&plan.ignore)?,
            cull: plan.cull,
            ..Slice::new((rays.end - rays.start) as u32, source, *question, sink)
        })
    }

    fn sink(&mut self) -> Result<Sink> {
        let (plan, rays) = (&self.context.plan, &self.cut.rays);
        let results = self.cut.results(plan).into_iter();
        let mut results = results.map(|(_, at)| self.in_slot(at)).collect::<Vec<_>>().into_iter();
        let mut next =
            || results.next().ok_or_else(|| Error::Internal("a result has no room".into()));
        Ok(match &plan.output {
            Output::Tally => Sink::Tally(next()?),
            Output::Sums(sums) => Sink::Sums {
                group_size: sums.group_size,
                channels: sums.channels,
                weights: self.column(&sums.weights)?,
                cosine: sums.cosine,
                output: next()?,
            },
            Output::Fields(fields) => {
                let place = |output: &FieldOutput| {
                    let Some(range) = &output.shared else {
                        return Ok((output.engine_field, next()?));
                    };
                    let [start, end] = [rays.start, rays.end]
                        .map(|ray| range.offset + output.bytes(ray - plan.rays.start, 0));
                    Ok((output.engine_field, self.in_region(&range.region, start..end)?))
                };
                Sink::Fields(fields.iter().map(place).collect::<Result<_>>()?)
            }
        })
    }

    /// Places the part of a column that the slice reads.
    fn column(&mut self, column: &Column) -> Result<engine::Column> {
        let window = column.window(&self.cut.rays);
        let [head, tail] = window
            .parts
            .map(|part| part.start * column.element_bytes..part.end * column.element_bytes);
        // A window that wraps round cannot be joined in place.
        let in_place = |offset: u64| match tail.is_empty() {
            true => (offset + head.start..offset + head.end, window.first_element),
            false => (offset..offset + column.length * column.element_bytes, column.first_element),
        };
        let (data, first_element) = match &column.storage {
            Storage::Data(data) => match self.context.state.device.arena.offset_of(data) {
                Some(offset) => {
                    self.arrays.push(data.clone());
                    let (at, first_element) = in_place(offset);
                    (
                        Region { memory: ARENA, offset: at.start, length: at.end - at.start },
                        first_element,
                    )
                }
                None => (self.copy_to_slot(data, [head, tail]), window.first_element),
            },
            Storage::Shared(range) => {
                let (at, first_element) = in_place(range.offset);
                (self.in_region(&range.region, at)?, first_element)
            }
        };
        Ok(engine::Column { data, repeat: column.repeat, first_element })
    }

    fn copy_to_slot(&mut self, data: &[u8], parts: [Range<u64>; 2]) -> Region {
        let start = self.used as usize;
        let room = self.slot.as_deref_mut().unwrap_or_default();
        let mut end = start;
        for part in parts.map(|part| &data[part.start as usize..part.end as usize]) {
            copy_through(part, &mut room[end..end + part.len()]);
            end += part.len();
        }
        self.used = padded(end as u64);
        self.in_slot(start as u64..end as u64)
    }

    fn in_slot(&self, at: Range<u64>) -> Region {
        let offset = self.slot.as_ref().map_or(0, Slot::offset) + at.start;
        Region { memory: ARENA, offset, length: at.end - at.start }
    }

    fn in_region(&mut self, name: &str, at: Range<u64>) -> Result<Region> {
        let region = self.context.state.regions.get(&self.context.client.id, name)?;
        let memory = region.tenancy.key;
        self.regions.push(region);
        Ok(Region { memory, offset: at.start, length: at.end - at.start })
    }
}
