//! Keeps several chunks of a query in flight, so that copies, transfers and kernels overlap.
//!
//! The caller's slices may be touched only while its future is being polled. So the work comes in
//! spells: the polling thread stays, and hands chunks to the copiers to fill and to empty, for as
//! long as they have any. In between, each chunk runs as a task that borrows nothing.

use std::{
    collections::HashMap,
    future::poll_fn,
    mem,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
    task::Poll,
    time::{Duration, Instant},
};

use futures_util::future::Either;
use raycastd_proto::v1::QueryResponse;
use rayon::{Scope, prelude::*};
use tokio::{
    sync::mpsc,
    task::{self, unconstrained},
};

use super::{
    allocation::touch,
    array::{GRAIN, in_parallel},
    chunk::Chunk,
    flight::{Answer, Flight},
    hits::{Output, append, copy, expect_full},
    plan::{Plan, Query},
};
use crate::{Geometry, Result, call::Progress, net::Session, process::copiers, shared::Slot};

/// A chunk passes through some ten stages, and each should have one to work on, even where all go
/// over one connection.
const CHUNKS_IN_FLIGHT: usize = 16;
/// The slots that one query uses.
const SLOTS_IN_FLIGHT: usize = 8;
/// The bytes to fill at a time. With more, the first chunks would leave later.
const FILLING_BYTES: u64 = 16 << 20;
/// A query that moves no more is copied by the polling thread.
const SMALL_BYTES: u64 = 4 * GRAIN as u64;
/// A spell starts no copies after this long, so that the caller can cancel or time out.
const SPELL: Duration = Duration::from_millis(20);

/// A chunk's rays, its share of the caller's arrays, and its slot.
struct Part<'a> {
    rays: Range<u64>,
    outputs: Vec<Output<'a>>,
    slot: Option<Slot>,
}

/// A copy that has ended.
enum Copied<'a> {
    Filled(Part<'a>, Box<Chunk>),
    Emptied(Part<'a>, Result<Vec<QueryResponse>>),
}

struct Pipeline<'a> {
    session: Arc<Session>,
    plan: &'a Plan<'a>,
    /// What has not been cut into chunks.
    rest: Part<'a>,
    /// How many more chunks may be under way.
    room: usize,
    filling_bytes: u64,
    flight: Flight,
    flying: HashMap<task::Id, Part<'a>>,
    landed: Vec<(Part<'a>, Answer)>,
    answered: u64,
}

/// Runs a query, and hands `take` each response in the order of its chunk.
pub(super) async fn run(
    geometry: &Geometry,
    query: Query<'_>,
    progress: &mut Progress<'_>,
    mut take: impl FnMut(QueryResponse) + Send,
) -> Result<()> {
    let session = geometry.client().session();
    let plan = &Plan::new(&session, geometry, &query).await?;
    let mut pipeline = Pipeline {
        rest: Part { rays: 0..plan.ray_count, outputs: query.outputs, slot: None },
        room: match plan.slot_rays {
            Some(_) => SLOTS_IN_FLIGHT,
            None => CHUNKS_IN_FLIGHT.max(2 * session.pool.width()),
        },
        filling_bytes: 0,
        flight: Flight::new(&session, geometry, plan),
        flying: HashMap::new(),
        landed: Vec::new(),
        answered: 0,
        session,
        plan,
    };
    let mut report = |responses: Vec<QueryResponse>, answered| {
        responses.into_iter().for_each(&mut take);
        progress(answered, plan.ray_count);
    };
    let mut yielded = Instant::now();
    while pipeline.answered < plan.ray_count {
        if yielded.elapsed() >= SPELL {
            yield_once().await;
            yielded = Instant::now();
        }
        let first = pipeline.wait_for_work().await?;
        if plan.moved_bytes(plan.ray_count) <= SMALL_BYTES {
            pipeline.spell(None, first, &mut report)?;
        } else {
            copiers().in_place_scope(|scope| pipeline.spell(Some(scope), first, &mut report))?;
        }
    }
    pipeline.flight.finish();
    Ok(())
}

/// Lets the caller in. Tokio's own yield would wait for a runtime that `Call::wait` may be blocking.
async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

impl<'a> Pipeline<'a> {
    /// Waits until a chunk has landed, or gives one to fill. Only this may wait for the daemon.
    async fn wait_for_work(&mut self) -> Result<Option<Part<'a>>> {
        if self.may_cut() {
            let slot = match (&self.session.memory, self.plan.slot_rays) {
                (Some(memory), Some(_)) => memory.slot().await,
                _ => None,
            };
            return Ok(Some(self.cut(slot)));
        }
        if self.landed.is_empty() {
            let landing = self.flight.landing().await;
            self.land(landing)?;
        }
        Ok(None)
    }

    /// Copies until there is nothing to copy, or the time is up.
    fn spell(
        &mut self,
        scope: Option<&Scope<'a>>,
        mut first: Option<Part<'a>>,
        report: &mut impl FnMut(Vec<QueryResponse>, u64),
    ) -> Result<()> {
        let (plan, end) = (self.plan, Instant::now() + SPELL);
        let (sender, mut copies) = mpsc::unbounded_channel();
        let start = |copy: Box<dyn FnOnce() -> Copied<'a> + Send + 'a>| {
            let sender = sender.clone();
            match scope {
                Some(scope) => {
                    scope.spawn(move |_| _ = sender.send(catch_unwind(AssertUnwindSafe(copy))))
                }
                None => _ = sender.send(Ok(copy())),
            }
        };
        let mut copying = 0;
        loop {
            let has_time = Instant::now() < end;
            while let Some(part) = first.take().or_else(|| has_time.then(|| self.cut_at_once())?) {
                start(Box::new(|| part.fill(plan)));
                copying += 1;
            }
            while let Some((part, answer)) = self.landed.pop_if(|_| has_time) {
                start(Box::new(|| part.empty(answer)));
                copying += 1;
            }
            if copying == 0 {
                return Ok(());
            }
            let event = pollster::block_on(unconstrained(async {
                tokio::select! {
                    biased;
                    Some(copied) = copies.recv() => Either::Left(copied),
                    landing = self.flight.landing() => Either::Right(landing),
                }
            }));
            match event {
                Either::Left(copied) => {
                    copying -= 1;
                    self.take(copied.unwrap_or_else(|panic| resume_unwind(panic)), report)?;
                }
                Either::Right(landing) => self.land(landing)?,
            }
        }
    }

    fn take(
        &mut self,
        copied: Copied<'a>,
        report: &mut impl FnMut(Vec<QueryResponse>, u64),
    ) -> Result<()> {
        match copied {
            Copied::Filled(part, chunk) => {
                self.filling_bytes -= self.plan.moved_bytes(part.ray_count());
                self.flying.insert(self.flight.launch(*chunk), part);
            }
            Copied::Emptied(part, responses) => {
                self.room += 1;
                self.answered += part.ray_count();
                if let Some((memory, slot)) = self.session.memory.as_ref().zip(part.slot) {
                    memory.put_back(slot);
                }
                report(responses?, self.answered);
            }
        }
        Ok(())
    }

    fn land(&mut self, (task, answer): (task::Id, Result<Answer>)) -> Result<()> {
        self.landed.extend(self.flying.remove(&task).zip(Some(answer?)));
        Ok(())
    }

    fn may_cut(&self) -> bool {
        !self.rest.rays.is_empty() && self.room > 0 && self.filling_bytes < FILLING_BYTES
    }

    /// The next chunk, unless it would have to wait for room or for a new slot.
    fn cut_at_once(&mut self) -> Option<Part<'a>> {
        let slot = match (&self.session.memory, self.plan.slot_rays) {
            _ if !self.may_cut() => return None,
            (Some(memory), Some(_)) => memory.slot_at_once()?,
            _ => None,
        };
        Some(self.cut(slot))
    }

    fn cut(&mut self, slot: Option<Slot>) -> Part<'a> {
        let (plan, rest) = (self.plan, &mut self.rest);
        let most = plan.slot_rays.filter(|_| slot.is_some()).unwrap_or(plan.wire_rays);
        let ray_count = most.min(rest.ray_count());
        let outputs = rest.outputs.iter_mut().map(|(field, bytes)| {
            let length = plan.output_bytes(*field, ray_count) as usize;
            (*field, bytes.split_off_mut(..length).expect("outputs have room for every ray"))
        });
        let rays = rest.rays.start..rest.rays.start + ray_count;
        rest.rays.start = rays.end;
        self.room -= 1;
        self.filling_bytes += plan.moved_bytes(ray_count);
        Part { rays, outputs: outputs.collect(), slot }
    }
}

impl<'a> Part<'a> {
    fn ray_count(&self) -> u64 {
        self.rays.end - self.rays.start
    }

    fn fill(mut self, plan: &Plan) -> Copied<'a> {
        let Self { rays, outputs, slot } = &mut self;
        let mut fill = || plan.chunk(rays.clone(), slot.as_mut());
        let chunk = if in_parallel(plan.moved_bytes(rays.end - rays.start) as usize) {
            rayon::join(|| outputs.par_iter_mut().for_each(|(_, bytes)| touch(bytes)), fill).1
        } else {
            fill()
        };
        Copied::Filled(self, Box::new(chunk))
    }

    fn empty(mut self, answer: Answer) -> Copied<'a> {
        let received = self.receive(&answer);
        Copied::Emptied(self, received.map(|()| answer.responses))
    }

    /// Copies results to the caller's arrays, unless the GPU has written them there.
    fn receive(&mut self, answer: &Answer) -> Result<()> {
        for (field, span) in &answer.chunk.shared_outputs {
            let Some(index) = self.outputs.iter().position(|(other, _)| other == field) else {
                continue;
            };
            let (_, target) = self.outputs.swap_remove(index);
            if let Some(slot) =
                self.slot.as_ref().filter(|slot| Arc::ptr_eq(&slot.region, &span.region))
            {
                copy(&slot.mapping[span.bytes()], target);
            }
        }
        answer.responses.iter().try_for_each(|response| append(&mut self.outputs, response))?;
        expect_full(&self.outputs)
    }
}
