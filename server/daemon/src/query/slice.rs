//! One slice's trip: into a slot, through the device, and out of the slot again.

use std::{ops::Range, sync::Arc, time::Instant};

use bytes::Bytes;
use raycastd_backend::{MemoryRange, Page, Report, Slice};
use raycastd_model::{Column, Field, Query, Role, Shared};
use raycastd_proto::{
    convert::Storage,
    wire::{FieldData, SharedRange},
};
use raycastd_transport::{cache::copy_through, framing::LEAST_KEPT_BYTES};
use raycastd_worker::message::ARENA;

use super::{plan::Plan, tally::condense};
use crate::{
    device::{Arena, Done, Failure, Payload, Slot},
    error::{Error, Result},
    sync::offload,
};

/// The part of a query that one slice answers.
#[derive(Clone)]
pub struct SliceRange {
    pub rays: Range<u64>,
    pub page: Page,
    /// The part of a round that it should take.
    pub cost: f32,
}

pub struct Answer {
    pub report: Report,
    pub was_repeated: bool,
    /// The streamed fields, or the slice's part of a reduction.
    pub fields: Vec<FieldData>,
}

impl SliceRange {
    pub fn slot_bytes(&self, plan: &Plan) -> u64 {
        let inputs = plan.query.columns().into_iter().map(|(role, column)| match &column.data {
            Storage::Data(data) if plan.state.device.arena.range_of(data).is_none() => padded(
                column.window(role.element, &self.rays).element_count() * role.element.bytes(),
            ),
            _ => 0,
        });
        inputs.sum::<u64>() + self.result_bytes(plan)
    }

    fn result_bytes(&self, plan: &Plan) -> u64 {
        self.results(plan).last().map_or(0, |(_, at)| padded(at.end))
    }

    /// Where each array that comes back through the slot lies: first, before the inputs.
    fn results(&self, plan: &Plan) -> impl Iterator<Item = (Field, Range<u64>)> {
        plan.streamed_fields().scan(0, |end, field| {
            let start = padded(*end);
            *end = start + plan.query.output_bytes(field, &self.rays, self.page.capacity.into());
            Some((field, start..*end))
        })
    }
}

fn padded(bytes: u64) -> u64 {
    bytes.next_multiple_of(Arena::ALIGNMENT)
}

pub async fn run(plan: Arc<Plan>, extent: SliceRange) -> Result<Answer, Failure> {
    let Plan { state, client, geometry, query, .. } = &*plan;
    let slot_bytes = extent.slot_bytes(&plan);
    let fill = || fill(plan.clone(), extent.clone(), slot_bytes);
    let Done { report, slot, was_repeated, .. } =
        state.device.run(&client.id, geometry, fill).await?;
    geometry.slice_sizes.learn(query.question, &state.device.capabilities, &report);
    state.metrics.slices.inc();
    state.metrics.gpu_seconds.inc_by(report.gpu_nanos as f64 / 1e9);

    if query.paths.is_some() && report.entry_count > extent.page.capacity {
        let problem = "a few paths reach more groups of faces than a chunk of results holds";
        return Err(Failure::TooLarge(Error::too_large("queue-memory", problem)));
    }
    let is_lent = slot.as_ref().is_some_and(Slot::is_lent);
    let result_bytes = plan.streamed_bytes(&extent.rays, report.entry_count.into());
    let fields = offload(if is_lent { 0 } else { result_bytes }, move || {
        let began = Instant::now();
        let slot = slot.map(Bytes::from_owner).unwrap_or_default();
        let keep = |bytes: &[u8]| {
            if is_lent { slot.slice_ref(bytes) } else { Bytes::copy_from_slice(bytes) }
        };
        let fields = drain(&plan, &extent, &report, &slot, keep);
        plan.state.metrics.transfer_seconds.inc_by(began.elapsed().as_secs_f64());
        fields
    });
    Ok(Answer { report, was_repeated, fields: fields.await? })
}

async fn fill(plan: Arc<Plan>, extent: SliceRange, slot_bytes: u64) -> Result<Payload> {
    let (state, share) = (&plan.state, &plan.client.slots);
    let (began, used) = (Instant::now(), extent.result_bytes(&plan));
    // Results that stay as they are can leave from a lent slot, with no copy.
    let is_worth_lending = used >= LEAST_KEPT_BYTES as u64 && !plan.query.fields[0].is_reduction();
    let taken = match is_worth_lending.then(|| state.device.arena.lend(share, slot_bytes)) {
        Some(Some(lent)) => Some(lent),
        _ if slot_bytes == 0 => None,
        _ => Some(state.device.arena.take(share, slot_bytes).await?),
    };
    state.metrics.queued_seconds.inc_by(began.elapsed().as_secs_f64());

    let wiped = taken.as_ref().map_or(0, |taken| taken.foreign_bytes());
    offload(wiped + slot_bytes - used, move || {
        let (began, slot) = (Instant::now(), taken.map(|taken| taken.wipe()));
        let payload =
            Payload { slot, cost: extent.cost, polling: plan.polling, ..Payload::default() };
        let payload = Placer { plan: &plan, extent: &extent, used, payload }.finish();
        plan.state.metrics.transfer_seconds.inc_by(began.elapsed().as_secs_f64());
        payload
    })
    .await
}

/// The results in the slot, as `keep` gives them.
fn drain(
    plan: &Plan,
    extent: &SliceRange,
    report: &Report,
    slot: &[u8],
    keep: impl Fn(&[u8]) -> Bytes,
) -> Result<Vec<FieldData>> {
    let rays = extent.rays.start..extent.rays.start + u64::from(report.ray_count);
    let impossible = || Error::Internal(format!("the device reported {report:?}"));
    if rays.is_empty() || rays.end > extent.rays.end {
        return Err(impossible());
    }
    let copy = |(field, at): (Field, Range<u64>)| {
        let length = plan.query.output_bytes(field, &rays, report.entry_count.into());
        let room = &slot[at.start as usize..at.end as usize];
        let written = room.get(..length as usize).ok_or_else(impossible)?;
        let data = if field == Field::Tally { condense(written) } else { keep(written) };
        Ok(FieldData { field: field.info().number, data })
    };
    extent.results(plan).map(copy).collect()
}

/// Gives each array of a slice a place in the slot or in a shared region.
struct Placer<'a> {
    plan: &'a Plan,
    extent: &'a SliceRange,
    /// How much of the slot is taken.
    used: u64,
    payload: Payload,
}

impl Placer<'_> {
    fn finish(mut self) -> Result<Payload> {
        let (plan, SliceRange { rays, page, .. }) = (self.plan, self.extent);
        let mut query = plan.query.try_map(|role, column| self.column(role, column))?;
        let (mut results, mut outputs) = (self.extent.results(plan), Vec::new());
        for (&field, shared) in plan.query.fields.iter().zip(&plan.shared_outputs) {
            let Some(range) = shared else {
                outputs.extend(results.next().map(|(_, at)| self.in_slot(at)));
                continue;
            };
            let whole = self.in_region(range)?;
            let skipped = match field {
                Field::FaceTally => 0,
                // The outputs are full, so the slice only finds out whether there are more hits.
                _ if query.has_entries(field) && page.capacity == 0 => {
                    query.fields.retain(|&other| other != field);
                    continue;
                }
                _ => query.output_bytes(field, &(query.rays.start..rays.start), page.before),
            };
            outputs.push(MemoryRange {
                offset: whole.offset + skipped,
                length: whole.length - skipped,
                ..whole
            });
        }
        let slice = Slice {
            query: Query { rays: rays.clone(), ..query },
            outputs,
            page: *page,
            view_origin: plan.view_origin,
            origin: plan.geometry.origin,
            band_sets: plan.band_sets.clone(),
            divisors: if plan.has_shared_sums() { plan.scales.clone() } else { Vec::new() },
        };
        Ok(Payload { slice: Some(slice), ..self.payload })
    }

    /// Places the part of a column that the slice reads, or names all of one that is in reach.
    fn column(
        &mut self,
        role: Role,
        column: &Column<Storage>,
    ) -> Result<Column<Shared<MemoryRange>>> {
        let data = match &column.data {
            Storage::Data(data) => data,
            Storage::Shared(shared) => {
                return Ok(column.with(shared.try_map(|range| self.in_region(range))?));
            }
        };
        if let Some(range) = self.plan.state.device.arena.range_of(data) {
            self.payload.arrays.push(data.clone());
            return Ok(column.with(Shared::Packed(range)));
        }
        let (window, size) = (column.window(role.element, &self.extent.rays), role.element.bytes());
        let room = self.payload.slot.as_deref_mut().unwrap_or_default();
        let (start, mut end) = (self.used, self.used as usize);
        for part in &window.parts {
            let part = &data[(part.start * size) as usize..(part.end * size) as usize];
            copy_through(part, &mut room[end..end + part.len()]);
            end += part.len();
        }
        self.used = padded(end as u64);
        Ok(column.cut(&window, Shared::Packed(self.in_slot(start..end as u64))))
    }

    fn in_slot(&self, at: Range<u64>) -> MemoryRange {
        let nothing = MemoryRange { memory: ARENA, offset: 0, length: 0 };
        self.payload.slot.as_ref().map_or(nothing, |slot| slot.range(at))
    }

    fn in_region(&mut self, range: &SharedRange) -> Result<MemoryRange> {
        let (range, region) =
            self.plan.state.regions.resolve(&self.plan.client.id, "range", range)?;
        self.payload.regions.push(region);
        Ok(range)
    }
}
