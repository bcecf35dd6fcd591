//! Cutting a query into chunks, and choosing how each array travels.

use std::{ops::Range, sync::Arc};

use prost::Message;
use raycastd_proto::{
    Window,
    framing::PIECE_BYTES,
    v1::{self, QueryRequest, Question},
};

use super::{
    Cull, Rays,
    array::Array,
    chunk::{Chunk, ChunkColumn, Span, Storage},
    feed::stand_in,
    hits::Output,
};
use crate::{
    Geometry, Result,
    net::Session,
    shared::{Region, SLOT_BYTES, Slot},
};

/// The pieces that a chunk moves over a connection, each way: fewer would not repay a call, and
/// more would not fit a slot that the daemon lends. Between those, each connection gets one chunk.
const WIRE_PIECES: [u64; 2] = [2, 8];
/// A query that moves no more is not worth spreading over threads or connections.
pub(super) const SMALL_BYTES: u64 = 1 << 20;
/// Room in a request for what surrounds its columns.
const ENVELOPE_BYTES: u64 = 1024;
/// Queries that move less go over the socket even where there is shared memory.
const LEAST_STAGED_BYTES: u64 = 256 << 10;
/// Arrays start on a cache line of their own within a slot.
const ALIGNMENT: u64 = 64;
/// Chunks start on a multiple of this, where one bit a ray fills 16 bytes as shared ranges must.
const RAY_UNIT: u64 = 128;
/// The most rays in a chunk, which is what a retry repeats and what progress is counted in.
const GPU_CHUNK_RAYS: u64 = 1 << 24;
const SOFTWARE_CHUNK_RAYS: u64 = 1 << 16;

/// What to ask of a batch.
pub(super) struct Query<'a> {
    pub rays: &'a Rays<'a>,
    pub question: Question,
    /// The arrays to fill.
    pub outputs: Vec<Output<'a>>,
    /// Fields whose length is not known beforehand, and which the caller takes from the responses.
    pub streamed: Vec<v1::Field>,
    pub sums: Option<v1::Sums>,
}

impl<'a> Query<'a> {
    pub fn new(rays: &'a Rays<'a>, question: Question, outputs: Vec<Output<'a>>) -> Self {
        Self { rays, question, outputs, streamed: Vec::new(), sums: None }
    }
}

/// A region, and where in it one of the caller's arrays starts.
type InPlace = Option<(Arc<Region>, u64)>;

struct Input<'a> {
    array: &'a Array<'a>,
    repeat: u64,
    shift: [f64; 3],
    in_place: InPlace,
}

pub(super) struct Plan<'a> {
    pub ray_count: u64,
    /// The rays of a chunk that goes over the wire.
    pub wire_rays: u64,
    /// The rays of a chunk that goes through a slot, if slots are worth using.
    pub slot_rays: Option<u64>,
    pub is_software: bool,
    /// Whether the caller takes results from the responses.
    pub is_streamed: bool,
    /// A request with no columns and no rays.
    template: QueryRequest,
    inputs: Vec<Input<'a>>,
    outputs: Vec<(v1::Field, InPlace)>,
}

impl<'a> Plan<'a> {
    pub async fn new(
        session: &Arc<Session>,
        geometry: &Geometry,
        query: &Query<'a>,
    ) -> Result<Self> {
        let rays = query.rays;
        let ray_count = rays.count()?;
        let locate = |bytes: &[u8]| session.memory.as_ref()?.locate(bytes);
        let mut inputs = Vec::with_capacity(rays.arrays.len());
        for array in &rays.arrays {
            let shift = rays.shift(array, geometry.origin());
            let in_place = array.as_wire(shift).and_then(locate);
            inputs.push(Input { array, repeat: rays.repeat(array)?, shift, in_place });
        }
        let outputs = query.outputs.iter().map(|(field, bytes)| (*field, locate(bytes))).collect();
        let fields = query.outputs.iter().map(|(field, _)| field).chain(&query.streamed);
        let cull = match rays.cull {
            Cull::None => v1::Cull::None,
            Cull::Front => v1::Cull::Front,
            Cull::Back => v1::Cull::Back,
        };
        let template = QueryRequest {
            geometry_id: geometry.id().to_owned(),
            source: Some(rays.source.clone()),
            question: query.question.into(),
            cull: cull.into(),
            fields: fields.map(|&field| field.into()).collect(),
            sums: query.sums.clone(),
            ..Default::default()
        };
        let daemon = session.daemon().await?;
        let mut plan = Self {
            ray_count,
            wire_rays: 0,
            slot_rays: None,
            is_software: daemon.software,
            is_streamed: !query.streamed.is_empty(),
            template,
            inputs,
            outputs,
        };

        let most_rays = if daemon.software { SOFTWARE_CHUNK_RAYS } else { GPU_CHUNK_RAYS };
        let envelope = plan.template.encoded_len() as u64 + ENVELOPE_BYTES;
        let request_room = daemon.request_bytes.saturating_sub(envelope);
        let [short, long] = WIRE_PIECES.map(|pieces| {
            // The estimates count a little more than the arrays.
            let room = pieces * PIECE_BYTES as u64 + ENVELOPE_BYTES;
            plan.largest_chunk(most_rays, |rays| {
                plan.input_bytes(rays) <= room.min(request_room) && plan.output_bytes(rays) <= room
            })
        });
        let share = ray_count.div_ceil(session.pool.width() as u64).min(long);
        plan.wire_rays = match plan.moved_bytes(ray_count) {
            ..=SMALL_BYTES => long,
            _ => share.next_multiple_of(plan.unit()).max(short).min(long),
        };
        if session.memory.is_some() && plan.moved_bytes(ray_count) >= LEAST_STAGED_BYTES {
            let fits = |rays| plan.moved_bytes(rays) <= SLOT_BYTES as u64;
            plan.slot_rays = Some(plan.largest_chunk(most_rays, fits)).filter(|&rays| fits(rays));
        }
        Ok(plan)
    }

    /// The most rays for which `fits` holds, in whole units and at least one.
    fn largest_chunk(&self, most_rays: u64, fits: impl Fn(u64) -> bool) -> u64 {
        if self.ray_count <= most_rays && fits(self.ray_count) {
            return self.ray_count;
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
        let copied = self.inputs.iter().filter(|input| input.in_place.is_none());
        let bytes = copied.map(|Input { array, repeat, .. }| {
            let elements = (rays / repeat.max(&1)).saturating_add(2).min(array.length);
            elements * array.role.element_bytes() as u64 + ALIGNMENT
        });
        bytes.sum()
    }

    /// The same for their results.
    fn output_bytes(&self, rays: u64) -> u64 {
        let copied = self.outputs.iter().filter(|(_, in_place)| in_place.is_none());
        let bytes = copied.map(|(field, _)| field.bytes(rays).saturating_add(ALIGNMENT));
        let sums = self.template.sums.iter().map(|sums| {
            v1::Field::Sums.bytes((rays / self.unit()).saturating_mul(sums.channels.into()))
        });
        bytes.chain(sums).fold(0, u64::saturating_add)
    }

    pub fn moved_bytes(&self, rays: u64) -> u64 {
        self.input_bytes(rays).saturating_add(self.output_bytes(rays))
    }

    /// Chunks hold whole units of this many rays.
    fn unit(&self) -> u64 {
        self.template.sums.as_ref().map_or(RAY_UNIT, |sums| sums.group_size.into())
    }

    /// The rays of the chunk that starts the `rest`. Sums keep the device busy, which should not
    /// wait for a large first chunk to come, nor the caller for a large last one to go.
    pub fn next_chunk_rays(&self, rest: &Range<u64>, most: u64) -> u64 {
        let (left, short) = (rest.end - rest.start, most.div_ceil(4).next_multiple_of(self.unit()));
        let tapers = self.template.sums.is_some() && self.ray_count > most && left > short;
        match rest.start {
            0 if tapers => short,
            _ if tapers => most.min(left - short),
            _ => most.min(left),
        }
    }

    /// The caller's buffers that the GPU writes to.
    pub fn written_regions(&self) -> Vec<Arc<Region>> {
        self.outputs.iter().filter_map(|(_, in_place)| Some(in_place.as_ref()?.0.clone())).collect()
    }

    /// Copies what `rays` read into `slot`, or without one into the chunk itself. If that
    /// `is_fed`, large arrays are left to be [`read`](Self::read) as they are sent.
    pub fn chunk(&self, rays: Range<u64>, mut slot: Option<&mut Slot>, is_fed: bool) -> Chunk {
        let mut used = 0;
        let mut reserve = |slot: &Slot, length: u64| {
            let span = Span { region: slot.region.clone(), offset: used, length };
            used = (used + length).next_multiple_of(ALIGNMENT);
            span
        };

        let mut columns = Vec::with_capacity(self.inputs.len());
        for (number, input) in self.inputs.iter().enumerate() {
            let (role, repeat) = (input.array.role, input.repeat);
            let element_bytes = role.element_bytes() as u64;
            if let Some((region, offset)) = input.in_place.clone() {
                let span = Span { region, offset, length: input.array.length * element_bytes };
                columns.push(ChunkColumn {
                    role,
                    repeat,
                    first_element: 0,
                    storage: Storage::Shared(span),
                });
                continue;
            }
            let window = Window::new(input.array.length, repeat, 0, rays.clone());
            let length = window.element_count() * element_bytes;
            let storage = match &mut slot {
                Some(slot) => {
                    let span = reserve(slot, length);
                    input.write(&window, 0, &mut slot.mapping[span.bytes()]);
                    Storage::Shared(span)
                }
                None => {
                    let fed = is_fed.then(|| stand_in(number, length as usize)).flatten();
                    Storage::Inline(fed.unwrap_or_else(|| {
                        let mut bytes = vec![0; length as usize];
                        input.write(&window, 0, &mut bytes);
                        bytes.into()
                    }))
                }
            };
            columns.push(ChunkColumn {
                role,
                repeat,
                first_element: window.first_element,
                storage,
            });
        }

        let ray_count = rays.end - rays.start;
        let shared = self.outputs.iter().filter_map(|(field, in_place)| {
            let length = field.bytes(ray_count);
            let span = match (in_place.clone(), &slot) {
                (Some((region, start)), _) => {
                    Span { region, offset: start + field.bytes(rays.start), length }
                }
                (None, Some(slot)) => reserve(slot, length),
                (None, None) => return None,
            };
            Some((*field, span))
        });
        let request = QueryRequest {
            first_ray: rays.start,
            ray_count: Some(ray_count),
            ..self.template.clone()
        };
        Chunk { request, columns, shared_outputs: shared.collect() }
    }

    /// Fills `target` from byte `start` of what `rays` read of the input of this number.
    pub fn read(&self, number: usize, rays: Range<u64>, start: usize, target: &mut [u8]) {
        let input = &self.inputs[number];
        input.write(&Window::new(input.array.length, input.repeat, 0, rays), start, target);
    }
}

impl Input<'_> {
    /// Fills `target` from byte `start` of the window. Both are whole elements.
    fn write(&self, window: &Window, start: usize, mut target: &mut [u8]) {
        let size = self.array.role.element_bytes();
        let mut skip = (start / size) as u64;
        for part in &window.parts {
            let first = part.end.min(part.start + skip);
            let count = (target.len() / size).min((part.end - first) as usize);
            let (head, tail) = target.split_at_mut(count * size);
            self.array.write(first..first + count as u64, self.shift, head);
            (skip, target) = (skip - (first - part.start), tail);
        }
    }
}
