//! Running a query: cutting it into slices, and turning their results into ordered chunks.

mod column;
mod output;
mod pace;
mod plan;
mod slice;
mod source;
mod sums;
mod tally;

use std::{collections::VecDeque, ops::Range, sync::Arc, time::Duration};

use raycastd_engine::{HitKey, Question};
use raycastd_proto::{
    awake,
    v1::{Field, FieldData, QueryRequest, QueryResponse},
};
use tracing::debug;

pub use self::pace::{Hurry, Pace};
use self::{
    output::Output,
    plan::Plan,
    slice::{Answer, Cut},
    sums::Totals,
    tally::Tally,
};
use crate::{
    budget::Charge,
    clients::Client,
    device::{Arena, Failure},
    error::{Error, Result},
    state::State,
    store::Geometry,
    sync::Task,
};

/// Slices start at multiples of this many rays, so that their bits fill whole words.
pub const SLICE_STEP: u64 = 32;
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

/// What a query's slices share.
struct Context {
    state: Arc<State>,
    client: Arc<Client>,
    geometry: Arc<Geometry>,
    plan: Plan,
    /// How long its threads stay awake for it.
    awake: Duration,
}

/// Dropping a query cancels it. It cuts new slices only as its chunks are taken, so a slow reader
/// holds a few chunks, and no slot that others wait for.
pub struct Query {
    context: Arc<Context>,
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
    task: Task<Result<Answer, Failure>>,
}

/// Where the last page of all hits left off.
struct Paging {
    resume: Option<HitKey>,
    /// A generous estimate, which sizes the next page.
    hits_per_ray: u64,
}

impl Query {
    pub fn new(
        state: Arc<State>,
        client: Arc<Client>,
        request: QueryRequest,
        open_calls: usize,
    ) -> Result<Self> {
        let (geometry, plan) = Plan::check(&state, &client, request)?;
        let (ray_count, device) = (plan.rays.end - plan.rays.start, &state.device.info);
        state.hurry.note(ray_count, state.store.is_only_holder(&client.id), device);
        let awake = match awake::has_cores(open_calls, device.software) {
            true => awake::time_for(ray_count, plan.copied_bytes()),
            false => Duration::ZERO,
        };
        awake::keep_runtime(awake);
        // A quarter of the queue covers the slices ahead and the chunk being sent.
        let share = state.limits.queued_bytes / 4 - CALL_BYTES;
        let chunk_bytes = CHUNK_BYTES.min(share / (SLICES_AHEAD as u64 + 1));
        let result_bytes = match plan.question {
            Question::All { .. } => 2 * chunk_bytes,
            _ => plan.output.streamed_bytes(&plan.rays, 0),
        };
        let ahead = result_bytes.min(chunk_bytes * (SLICES_AHEAD as u64 + 1));
        let device_most = state.device.info.max_slice_rays;
        let flag_most = state.config.testing.slice_rays.unwrap_or(u32::MAX);
        Ok(Self {
            _results: client.queue.charge(CALL_BYTES + ahead)?,
            next_ray: plan.rays.start,
            running: VecDeque::new(),
            ready: VecDeque::new(),
            max_slice_rays: device_most.min(flag_most).into(),
            chunk_bytes,
            timeout_shrinks: 0,
            paging: Paging { resume: None, hits_per_ray: 4 },
            totals: Totals::default(),
            tally: Tally::new(state.host.charge(0)?),
            context: Arc::new(Context { state, client, geometry, plan, awake }),
        })
    }

    pub async fn next_chunk(&mut self) -> Result<Option<QueryResponse>> {
        loop {
            self.launch();
            if let Some(chunk) = self.ready.pop_front() {
                return Ok(Some(chunk));
            }
            let Some(Running { rays, task }) = self.running.pop_front() else {
                let entries = self.tally.take(self.chunk_bytes).await?;
                return Ok(entries.map(|data| QueryResponse {
                    first_ray: self.next_ray,
                    fields: vec![FieldData { field: Field::Tally.into(), data }],
                    ..QueryResponse::default()
                }));
            };
            match task.await? {
                Ok(answer) => {
                    let chunk = self.commit(rays.start, answer).await?;
                    let Plan { output, question, .. } = &self.context.plan;
                    self.ready = output.in_pieces(chunk, matches!(question, Question::All { .. }));
                }
                Err(Failure::TooLarge(error)) => self.shrink(rays, error)?,
                Err(Failure::Failed(error)) => return Err(error),
            }
        }
    }

    fn launch(&mut self) {
        // Where a page of all hits starts is known only when the one before has ended.
        let paged = matches!(self.context.plan.question, Question::All { .. });
        let ahead = if paged { 1 } else { SLICES_AHEAD };
        while self.running.len() < ahead && self.next_ray < self.context.plan.rays.end {
            let cut = self.next_cut();
            self.next_ray = cut.rays.end;
            let rays = cut.rays.clone();
            let task = Task::spawn(slice::run(self.context.clone(), cut));
            self.running.push_back(Running { rays, task });
        }
    }

    /// The longest slice that suits the pace and fits a slot and a chunk.
    fn next_cut(&self) -> Cut {
        let Context { state, client, geometry, plan, .. } = &*self.context;
        let device = &state.device.info;
        let paced = geometry.pace.rays(plan.question, device, 1);
        let left = plan.rays.end - self.next_ray;
        let stretch = state.hurry.stretch(state.store.is_only_holder(&client.id));
        let longest = geometry.pace.rays(plan.question, device, stretch);
        let mut count = longest.min(self.max_slice_rays).min(left.saturating_add(SLICE_STEP - 1));
        loop {
            count = (count - count % SLICE_STEP).max(SLICE_STEP);
            let rays = self.next_ray..self.next_ray + count.min(left);
            let mut cut = Cut::new(plan.question, rays, paced);
            let mut fits = true;
            if let Question::All { capacity, resume } = &mut cut.question {
                let room = self.chunk_bytes / 2 / plan.output.hit_bytes().max(1);
                let (room, hits) =
                    (room.min(device.max_page_hits.into()), self.paging.hits_per_ray);
                (*capacity, *resume) = ((count * hits).min(room) as u32, self.paging.resume);
                fits = count * hits <= room;
            }
            if let Output::Sums(sums) = &plan.output {
                fits = sums.sum_count(&cut.rays) <= device.max_slice_rays.into();
            }
            fits &= plan.output.streamed_bytes(&cut.rays, cut.capacity()) <= self.chunk_bytes
                && cut.slot_bytes(plan, &state.device.arena) <= Arena::SLOT_BYTES;
            if fits || count == SLICE_STEP {
                return cut;
            }
            count -= count.div_ceil(4);
        }
    }

    /// Starts again from a slice that was too large.
    fn shrink(&mut self, rays: Range<u64>, error: Error) -> Result<()> {
        self.timeout_shrinks += u32::from(matches!(error, Error::BreaksDevice(_)));
        let count = rays.end - rays.start;
        if count <= SLICE_STEP || self.timeout_shrinks > MAX_TIMEOUT_SHRINKS {
            return Err(error);
        }
        debug!(rays = count, %error, "trying smaller slices");
        self.running.clear();
        (self.next_ray, self.max_slice_rays) = (rays.start, count / SHRINK);
        Ok(())
    }

    /// Takes in a slice's result: once, in order, and only after its fence.
    async fn commit(
        &mut self,
        first_ray: u64,
        Answer { report, mut fields }: Answer,
    ) -> Result<QueryResponse> {
        let Context { state, plan, .. } = &*self.context;
        let rays = first_ray..first_ray + u64::from(report.ray_count);
        let continues = report.resume.is_some();
        match &plan.output {
            Output::Fields(_) => {}
            Output::Sums(sums) => {
                for field in &mut fields {
                    field.data = self.totals.add(sums, &rays, &field.data);
                }
                fields.retain(|field| !field.data.is_empty());
            }
            Output::Tally => {
                for field in fields.drain(..) {
                    self.tally.add(field.data).await?;
                }
            }
        }
        if let Question::All { .. } = plan.question {
            self.next_ray = rays.end - u64::from(continues);
            let seen = report.entry_count.div_ceil(report.ray_count.max(1));
            self.paging = Paging { resume: report.resume, hits_per_ray: 2 * u64::from(seen) + 2 };
        }
        state.metrics.rays.inc_by(rays.end - rays.start - u64::from(continues));
        let (ray_count, gpu_nanos) = (report.ray_count.into(), report.gpu_nanos);
        Ok(QueryResponse { first_ray, ray_count, fields, continues, gpu_nanos })
    }
}

impl Drop for Query {
    /// A hold is idle from the end of its last query.
    fn drop(&mut self) {
        let Context { state, client, geometry, .. } = &*self.context;
        let _ = state.store.get(&client.id, &geometry.id);
    }
}
