//! Cutting a query into chunks, and choosing how each array travels.

use std::ops::Range;

use bytes::Bytes;
use raycastd_model::{self as model, Column, Element, Field, Shared, Source};
use raycastd_proto::wire::GetStatusResponse;
use raycastd_transport::framing::{LEAST_KEPT_BYTES, PIECE_BYTES};

use super::{
    array::{Conversion, Query},
    chunk::{Chunk, Storage},
};
use crate::shared::{Memory, SLOT_BYTES, Slot, Span};

/// The pieces that a chunk moves over a connection, each way: fewer would not repay a call, and
/// more would not fit a slot that the daemon lends. Between those, each connection gets one chunk.
const WIRE_PIECES: [u64; 2] = [2, 8];
/// A query that moves no more is not worth spreading over threads or connections.
const SMALL_BYTES: u64 = 1 << 20;
/// Room in a request for what surrounds its columns.
const ENVELOPE_BYTES: u64 = 1280;
/// Queries that move less go over the socket even where there is shared memory.
const LEAST_STAGED_BYTES: u64 = 256 << 10;
/// Arrays start on a cache line of their own within a slot.
const ALIGNMENT: u64 = 64;
/// Chunks start on a multiple of this, where one bit a ray fills 16 bytes as shared ranges must.
const RAY_UNIT: u64 = 128;
/// The most rays in a chunk for a daemon that gives no advice.
const DEFAULT_CHUNK_RAYS: u64 = 1 << 16;

struct Input<'a> {
    column: Column<Conversion<'a>>,
    element: Element,
    in_place: Option<Shared<Span>>,
}

pub(super) struct Plan<'a> {
    /// With the numbers of its inputs.
    pub query: model::Query<usize>,
    inputs: Vec<Input<'a>>,
    /// For each of the caller's arrays, where the GPU writes it in place.
    pub outputs: Vec<Option<Span>>,
    /// The rays of a chunk that goes over the wire.
    pub wire_rays: u64,
    /// The rays of a chunk that goes through a slot, if slots are worth using.
    pub slot_rays: Option<u64>,
    pub allows_polling: bool,
    origin: [f64; 3],
}

impl<'a> Plan<'a> {
    /// `origin` is subtracted from positions in world space, which a posed pattern's are not.
    pub fn new(
        query: &'a Query,
        origin: [f64; 3],
        (outputs, on_device): (&[&mut [u8]], &[Span]),
        daemon: &GetStatusResponse,
        connections: usize,
        memory: Option<&Memory>,
    ) -> Self {
        let (mut inputs, mut envelope) = (Vec::new(), ENVELOPE_BYTES);
        let mut numbered = query.map(|model::Role { element, .. }, column| {
            let is_in_world = query.is_in_world(element);
            let data =
                Conversion::new(column, element, if is_in_world { origin } else { [0.0; 3] });
            let in_place = match &column.data.parts[..] {
                [] => data
                    .as_wire()
                    .filter(|_| !element.is_table())
                    .and_then(|bytes| memory?.locate(bytes))
                    .map(Shared::Packed),
                parts => {
                    Some(Shared::Views(parts.iter().map(|part| part.view().clone()).collect()))
                }
            };
            envelope += if element.is_table() { column.length * element.bytes() } else { 0 };
            inputs.push(Input { column: column.with(data), element, in_place });
            inputs.len() - 1
        });
        if let Source::Grid(grid) = &mut numbered.source {
            *grid = grid.relative_to(origin);
        }
        let mut plan = Self {
            query: numbered,
            inputs,
            outputs: outputs
                .iter()
                .map(|bytes| memory?.locate(bytes))
                .chain(on_device.iter().cloned().map(Some))
                .collect(),
            origin,
            wire_rays: 0,
            slot_rays: None,
            allows_polling: daemon.device.as_ref().is_some_and(|device| device.allows_polling),
        };

        let (limits, ray_count) = (daemon.limits.unwrap_or_default(), query.ray_count());
        // Where a chunk's entries belong depends on all before it.
        if !on_device.is_empty()
            && query.fields.iter().any(|&field| query.has_entries(field) || field == Field::End)
        {
            plan.wire_rays = ray_count;
            return plan;
        }
        let most_rays = DEFAULT_CHUNK_RAYS.max(limits.request_rays.into());
        let request_room = limits.request_bytes.saturating_sub(envelope);
        let [short, long] = WIRE_PIECES.map(|pieces| {
            // The estimates count a little more than the arrays.
            let room = pieces * PIECE_BYTES as u64 + ENVELOPE_BYTES;
            plan.largest_chunk(most_rays, |rays| {
                plan.input_bytes(rays) <= room.min(request_room) && plan.output_bytes(rays) <= room
            })
        });
        let share = ray_count.div_ceil(connections as u64).min(long);
        plan.wire_rays = match plan.moved_bytes(ray_count) {
            ..=SMALL_BYTES => long,
            _ => share.next_multiple_of(plan.unit()).max(short).min(long),
        };
        if memory.is_some() && plan.moved_bytes(ray_count) >= LEAST_STAGED_BYTES {
            let fits = |rays| plan.moved_bytes(rays) <= SLOT_BYTES as u64;
            plan.slot_rays = Some(plan.largest_chunk(most_rays, fits)).filter(|&rays| fits(rays));
        }
        plan
    }

    /// The most rays for which `fits` holds, in whole units and at least one.
    fn largest_chunk(&self, most_rays: u64, fits: impl Fn(u64) -> bool) -> u64 {
        if self.query.ray_count() <= most_rays && fits(self.query.ray_count()) {
            return self.query.ray_count();
        }
        let unit = self.unit();
        let (mut low, mut high) = (1, most_rays / unit);
        while low < high {
            let middle = (low + high).div_ceil(2);
            if fits(middle * unit) { low = middle } else { high = middle - 1 }
        }
        low * unit
    }

    /// At least the bytes of the columns that any `rays` rays in a row need copied.
    fn input_bytes(&self, rays: u64) -> u64 {
        let copied = self
            .inputs
            .iter()
            .filter(|input| input.in_place.is_none() && !input.element.is_table());
        let bytes = copied.map(|Input { column, element, .. }| {
            (rays / column.repeat).saturating_add(2).min(column.length) * element.bytes()
                + ALIGNMENT
        });
        bytes.sum()
    }

    /// The same for their results.
    fn output_bytes(&self, rays: u64) -> u64 {
        let copied = self.query.fields.iter().zip(&self.outputs).filter(|(_, span)| span.is_none());
        let bytes = copied.map(|(&field, _)| self.query.output_bytes(field, &(0..rays), 0));
        bytes.fold(0, |sum, bytes| bytes.saturating_add(sum + ALIGNMENT))
    }

    pub fn moved_bytes(&self, rays: u64) -> u64 {
        self.input_bytes(rays).saturating_add(self.output_bytes(rays))
    }

    pub fn is_small(&self) -> bool {
        self.moved_bytes(self.query.ray_count()) <= SMALL_BYTES
    }

    /// Chunks hold whole units of this many rays.
    fn unit(&self) -> u64 {
        // Sums in shared memory start on a multiple of 16 bytes.
        let groups = 1 + u64::from(self.outputs.iter().any(Option::is_some));
        self.query.sums.as_ref().map_or(RAY_UNIT, |sums| groups * u64::from(sums.group_size))
    }

    /// The rays of the chunk that starts the `rest`. The first and last chunks of sums are short,
    /// so that the device starts sooner and the caller has less to wait for at the end.
    pub fn next_chunk_rays(&self, rest: &Range<u64>, most: u64) -> u64 {
        let (left, short) = (rest.end - rest.start, most.div_ceil(4).next_multiple_of(self.unit()));
        let tapers = matches!(self.outputs[..], [None])
            && self.query.sums.is_some()
            && self.query.ray_count() > most
            && left > short;
        match rest.start {
            0 if tapers => short,
            _ if tapers => most.min(left - short),
            _ => most.min(left),
        }
    }

    /// Copies what `rays` read into `slot`, or without one into the chunk itself. If that
    /// `is_streamed`, large arrays are left to be [`read`](Self::read) as they are sent.
    pub fn chunk(&self, rays: Range<u64>, mut slot: Option<&mut Slot>, is_streamed: bool) -> Chunk {
        let mut used = 0;
        let mut reserve = |slot: &Slot, length: usize| {
            let span = Span::new(&slot.region, used..used + length);
            used = span.bytes.end.next_multiple_of(ALIGNMENT as usize);
            span
        };
        let query = self.query.map(|_, &number| {
            let Input { column, element, in_place } = &self.inputs[number];
            if let Some(shared) = in_place {
                return column.with(Storage::Shared(shared.clone()));
            }
            if let Some(table) = column.data.as_wire().filter(|_| element.is_table()) {
                return column.with(Storage::Inline(Bytes::copy_from_slice(table)));
            }
            let window = column.window(*element, &rays);
            let length = (window.element_count() * element.bytes()) as usize;
            let storage = match &mut slot {
                Some(slot) => {
                    let span = reserve(slot, length);
                    self.read(number, &rays, 0, &mut slot.mapping[span.bytes.clone()]);
                    Storage::Shared(Shared::Packed(span))
                }
                None if is_streamed && length >= LEAST_KEPT_BYTES => Storage::Streamed,
                None => {
                    let mut bytes = vec![0; length];
                    self.read(number, &rays, 0, &mut bytes);
                    Storage::Inline(bytes.into())
                }
            };
            column.cut(&window, storage)
        });
        let shared = query.fields.iter().zip(&self.outputs).map(|(&field, in_place)| {
            let [start, length] =
                [&(0..rays.start), &rays].map(|rays| query.output_bytes(field, rays, 0) as usize);
            let Some(span @ Span { bytes, .. }) = in_place else {
                return slot
                    .as_ref()
                    .filter(|_| !field.is_reduction())
                    .map(|slot| reserve(slot, length));
            };
            let end = if query.has_entries(field) {
                bytes.end
            } else {
                bytes.end.min(bytes.start + start + length)
            };
            Some(Span { bytes: bytes.start + start..end, ..span.clone() })
        });
        Chunk {
            shared_outputs: shared.collect(),
            query: model::Query { rays, ..query },
            view_origin: self.origin,
        }
    }

    /// Fills `target` from byte `start` of what `rays` read of the input of this number. Both are
    /// whole elements.
    pub fn read(&self, number: usize, rays: &Range<u64>, start: usize, mut target: &mut [u8]) {
        let Input { column, element, .. } = &self.inputs[number];
        let size = element.bytes() as usize;
        let mut skip = (start / size) as u64;
        for part in column.window(*element, rays).parts {
            let first = part.end.min(part.start + skip);
            let count = (target.len() / size).min((part.end - first) as usize);
            let (head, tail) = target.split_at_mut(count * size);
            column.data.write(first..first + count as u64, head);
            (skip, target) = (skip - (first - part.start), tail);
        }
    }
}
