//! A running query, as the chunks of its answer.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use raycastd_backend::{HitKey, Page};
use raycastd_model::{Field, Question};
use raycastd_proto::wire::{FieldData, QueryRequest, QueryResponse};
use raycastd_transport::polling;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, debug};

use super::{
    pieces,
    plan::Plan,
    slice::{self, Answer, SliceRange},
    sums::Totals,
    tally::Tally,
};
use crate::{
    budget::Charge,
    clients::Client,
    device::{Arena, Failure},
    error::{Error, Result, require},
    state::State,
};

/// Enough to copy in, trace and copy out at once while one more waits its turn.
const SLICES_AHEAD: usize = 4;
/// The results in a chunk, leaving room for framing under the 4 MiB that stock clients accept.
const CHUNK_BYTES: u64 = (4 << 20) - 4096;
/// What a call costs beside its request and its results.
const CALL_BYTES: u64 = 4096;
/// How many times smaller slices become after one was too large.
const SHRINK: u64 = 8;
/// How often a query may try smaller slices after one timed out alone.
const MAX_TIMEOUT_SHRINKS: u32 = 2;

/// Dropping it cancels the query. It cuts new slices only as its chunks are taken, so a slow reader
/// holds a few chunks, and no slot that others wait for.
pub struct Chunks {
    plan: Arc<Plan>,
    /// Where the next slice starts.
    next_ray: u64,
    running: VecDeque<Running>,
    /// What is left of the last slice's chunks.
    ready: VecDeque<QueryResponse>,
    max_slice_rays: u64,
    chunk_bytes: u64,
    timeout_shrinks: u32,
    paging: Paging,
    totals: Totals,
    tally: Tally,
    _results: Charge,
}

struct Running {
    rays: Range<u64>,
    task: AbortOnDropHandle<Result<Answer, Failure>>,
}

/// Where the last page of all hits left off.
struct Paging {
    resume: Option<HitKey>,
    /// A generous estimate, which sizes the next page.
    hits_per_ray: u64,
    hits_before: u64,
}

impl Chunks {
    pub fn new(
        state: Arc<State>,
        client: Arc<Client>,
        request: QueryRequest,
        open_calls: usize,
    ) -> Result<Self> {
        let plan = Plan::new(state.clone(), client.clone(), request, open_calls)?;
        let is_small = plan.query.ray_count() <= state.device.capabilities.least_slice_rays.into();
        state.contention.note(is_small, open_calls, state.store.is_only_holder(&client.id));
        polling::poll_runtime(plan.polling);
        // A quarter of the queue covers the slices ahead and the chunk being sent.
        let share = state.limits.queued_bytes / 4 - CALL_BYTES;
        let chunk_bytes = CHUNK_BYTES.min(share / (SLICES_AHEAD as u64 + 1));
        let result_bytes = match plan.query.question {
            Question::All => 2 * chunk_bytes,
            Question::Paths if plan.query.fields == [Field::Tally] => u64::MAX,
            _ => plan.streamed_bytes(&plan.query.rays, plan.query.ray_count()),
        };
        let ahead = result_bytes.min(chunk_bytes * (SLICES_AHEAD as u64 + 1));
        let device_most = state.device.capabilities.max_slice_rays;
        let flag_most = state.config.testing.slice_rays.unwrap_or(u32::MAX);
        Ok(Self {
            _results: client.queue.charge(CALL_BYTES + ahead)?,
            next_ray: plan.query.rays.start,
            running: VecDeque::new(),
            ready: VecDeque::new(),
            max_slice_rays: device_most.min(flag_most).into(),
            chunk_bytes,
            timeout_shrinks: 0,
            paging: Paging { resume: None, hits_per_ray: 4, hits_before: 0 },
            totals: Totals::default(),
            tally: Tally::new(state.host.charge(0)?),
            plan: Arc::new(plan),
        })
    }

    pub async fn next(&mut self) -> Result<Option<QueryResponse>> {
        loop {
            self.launch();
            if let Some(chunk) = self.ready.pop_front() {
                return Ok(Some(chunk));
            }
            let Some(Running { rays, task }) = self.running.pop_front() else {
                let entries = self.tally.take(self.chunk_bytes).await?;
                return Ok(entries.map(|data| QueryResponse {
                    first_ray: self.next_ray,
                    fields: vec![FieldData { field: Field::Tally.info().number, data }],
                    ..QueryResponse::default()
                }));
            };
            match task.await? {
                Ok(answer) if self.plan.accumulates() => {
                    self.ready = self.accumulated(&answer).into_iter().collect()
                }
                Ok(answer) => {
                    let chunk = self.commit(rays.start, answer).await?;
                    let query = &self.plan.query;
                    let is_by_ray = query.question != Question::All
                        && query.sums.is_none()
                        && query.width() == 1;
                    self.ready = if is_by_ray { pieces::cut(chunk) } else { [chunk].into() };
                }
                Err(Failure::TooLarge(error)) => self.shrink(rays, error)?,
                Err(Failure::Failed(error)) => return Err(error),
            }
        }
    }

    fn launch(&mut self) {
        // Where a page of all hits starts is known only when the one before has ended.
        let is_serial = self.plan.query.question == Question::All || self.plan.accumulates();
        let ahead = if is_serial { 1 } else { SLICES_AHEAD };
        while self.running.len() < ahead && self.next_ray < self.plan.query.rays.end {
            let extent = self.next_range();
            self.next_ray = extent.rays.end;
            let rays = extent.rays.clone();
            let task = AbortOnDropHandle::new(tokio::spawn(
                slice::run(self.plan.clone(), extent).in_current_span(),
            ));
            self.running.push_back(Running { rays, task });
        }
    }

    /// The longest slice that takes the right time and fits a slot and a chunk.
    fn next_range(&self) -> SliceRange {
        let plan @ Plan { state, client, geometry, query, .. } = &*self.plan;
        let device = &state.device.capabilities;
        let is_quiet = state.contention.is_quiet(state.store.is_only_holder(&client.id));
        let stretch = if is_quiet { device.lone_stretch } else { 1 };
        let [usual, longest] =
            [1, stretch].map(|n| geometry.slice_sizes.rays(query.question, device, n));
        let (left, step) = (query.rays.end - self.next_ray, plan.slice_step());
        let mut count = longest.min(self.max_slice_rays).min(left.saturating_add(step - 1));
        loop {
            count = (count - count % step).max(step);
            let rays = self.next_ray..self.next_ray + count.min(left);
            let (mut page, mut fits) = (Page::default(), true);
            if query.question == Question::All {
                let room = self.chunk_bytes / 2 / plan.streamed_bytes(&(0..0), 1).max(1);
                let Paging { resume, hits_per_ray, hits_before: before } = self.paging;
                let (room, hits) = (room.min(device.max_page_hits.into()), count * hits_per_ray);
                let capacity = hits.min(room).min(plan.room_for_hits() - before) as u32;
                (page, fits) = (Page { capacity, resume, before }, hits <= room);
            } else if let Some(sums) = &query.sums {
                fits = sums.group_count(&rays) * u64::from(sums.channels)
                    <= device.max_slice_rays.into();
            } else if plan.accumulates() {
                page.before = rays.start - query.rays.start;
            } else if let (Some(paths), [Field::Tally]) = (&query.paths, &query.fields[..]) {
                // Paths seldom pass through many faces, and a slice whose paths do is cut smaller.
                let [likely, most] = [paths.bounces + 1, query.path_limits()[0]]
                    .map(|hits| plan.most_deposits(count * u64::from(hits)));
                let room = (self.chunk_bytes / Field::Tally.bytes(1)).max(plan.most_deposits(0));
                (page.capacity, fits) = (most.min(room) as u32, likely <= room);
            } else if query.fields == [Field::Tally] {
                page.capacity = count.min(left) as u32;
            }
            let extent = SliceRange { cost: count.min(left) as f32 / usual as f32, rays, page };
            let entries = if query.paths.is_some() { 0 } else { page.capacity.into() };
            fits &= plan.streamed_bytes(&extent.rays, entries) <= self.chunk_bytes
                && count * query.width() <= 4 * u64::from(device.max_slice_rays)
                && extent.slot_bytes(plan) <= Arena::SLOT_BYTES;
            if fits || count == step {
                return extent;
            }
            count -= count.div_ceil(4);
        }
    }

    /// Starts again from a slice that was too large.
    fn shrink(&mut self, rays: Range<u64>, error: Error) -> Result<()> {
        self.timeout_shrinks += u32::from(matches!(error, Error::BreaksDevice(_)));
        let count = rays.end - rays.start;
        if count <= self.plan.slice_step() || self.timeout_shrinks > MAX_TIMEOUT_SHRINKS {
            return Err(error);
        }
        debug!(rays = count, %error, "trying smaller slices");
        self.running.clear();
        (self.next_ray, self.max_slice_rays) = (rays.start, count / SHRINK);
        if self.plan.accumulates() {
            self.next_ray = self.plan.query.rays.start;
        }
        Ok(())
    }

    /// Takes in a slice that added to the output, and gives the one chunk once all have. A slice
    /// that was lost may have added a part, so after one the query starts again.
    fn accumulated(&mut self, answer: &Answer) -> Option<QueryResponse> {
        let Plan { state, query, .. } = &*self.plan;
        if answer.was_repeated {
            self.next_ray = query.rays.start;
        }
        (self.next_ray == query.rays.end).then(|| {
            state.metrics.rays.inc_by(query.ray_count());
            QueryResponse {
                first_ray: query.rays.start,
                ray_count: query.ray_count(),
                ..QueryResponse::default()
            }
        })
    }

    /// Takes in a slice's result: once, in order, and only after its fence.
    async fn commit(
        &mut self,
        first_ray: u64,
        Answer { report, mut fields, .. }: Answer,
    ) -> Result<QueryResponse> {
        let Plan { state, query, scales, .. } = &*self.plan;
        let rays = first_ray..first_ray + u64::from(report.ray_count);
        let continues = report.resume.is_some();
        let mut hit_count = 0;
        if let Some(sums) = query.sums.as_ref().filter(|_| !self.plan.has_shared_sums()) {
            fields[0].data = self.totals.add(sums, scales, &rays, &fields[0].data);
            fields.retain(|field| !field.data.is_empty());
        } else if query.fields == [Field::Tally] {
            self.tally.add(fields.remove(0).data).await?;
        } else if query.question == Question::All {
            self.next_ray = rays.end - u64::from(continues);
            let seen = report.entry_count.div_ceil(report.ray_count.max(1));
            hit_count = report.entry_count.into();
            let (hits_before, room) =
                (self.paging.hits_before + hit_count, self.plan.room_for_hits());
            require(
                hits_before <= room,
                "shared_outputs",
                format_args!("there are over {room} hits"),
            )?;
            self.paging = Paging {
                resume: report.resume,
                hits_per_ray: 2 * u64::from(seen) + 2,
                hits_before,
            };
        }
        state.metrics.rays.inc_by(rays.end - rays.start - u64::from(continues));
        let (ray_count, gpu_nanos) = (report.ray_count.into(), report.gpu_nanos);
        Ok(QueryResponse { first_ray, ray_count, fields, continues, gpu_nanos, hit_count })
    }
}

impl Drop for Chunks {
    /// A hold is idle from the end of its last query.
    fn drop(&mut self) {
        let Plan { state, client, geometry, .. } = &*self.plan;
        let _ = state.store.get(&client.id, &geometry.id);
    }
}
