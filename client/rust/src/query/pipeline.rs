//! Keeps several chunks of a query in flight, so that copies, transfers and kernels overlap.
//!
//! Only the polling thread may touch the caller's slices. It works in rounds: with the copiers'
//! help it empties the chunks that have come back and fills a few new ones, and each of those then
//! runs as a task that borrows nothing.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, mpsc},
};

use raycastd_proto::v1::QueryResponse;
use rayon::prelude::*;
use tokio::task::JoinSet;

use super::{
    allocation::touch,
    array::GRAIN,
    chunk::Chunk,
    hits::{Output, append, copy, expect_full},
    plan::{Plan, Query},
};
use crate::{
    Geometry, Result,
    call::{Progress, joined},
    net::Session,
    process::{copiers, runtime},
    shared::{Region, Slot},
};

/// A chunk passes through some ten stages, and each should have one to work on, even where all go
/// over one connection.
const CHUNKS_IN_FLIGHT: usize = 16;
/// The slots that one query leaves with the daemon.
const SLOTS_IN_FLIGHT: usize = 6;
/// The bytes to fill before the new chunks leave, so that the GPU starts early.
const ROUND_BYTES: u64 = 12 << 20;

/// A chunk's rays, its share of the caller's arrays, and its slot.
struct Part<'a> {
    rays: Range<u64>,
    outputs: Vec<Output<'a>>,
    slot: Option<Slot>,
}

/// A chunk that has been answered.
struct Answer {
    chunk: Chunk,
    responses: Vec<QueryResponse>,
}

/// The chunks in flight. Dropping it cancels them.
struct Flight {
    tasks: JoinSet<Result<Answer>>,
    /// The caller's buffers that the GPU may be writing to.
    written: Vec<Arc<Region>>,
    /// Each task holds a clone of the sender, so the receiver tells when all have gone.
    alive: Option<mpsc::Sender<()>>,
    all_gone: mpsc::Receiver<()>,
}

/// Runs a query, and hands `take` each response in the order of its chunk.
pub(super) async fn run(
    geometry: &Geometry,
    query: Query<'_>,
    progress: &mut Progress<'_>,
    mut take: impl FnMut(QueryResponse) + Send,
) -> Result<()> {
    let session = geometry.client().session();
    let plan = Plan::new(&session, geometry, &query).await?;
    let mut rest = Part { rays: 0..plan.ray_count, outputs: query.outputs, slot: None };
    let mut flight = Flight::new(plan.written_regions());
    let most_in_flight = match plan.slot_rays {
        Some(_) => SLOTS_IN_FLIGHT,
        None => CHUNKS_IN_FLIGHT.max(2 * session.pool.width()),
    };
    let mut flying = HashMap::new();
    let mut answered = 0;

    while answered < plan.ray_count {
        let mut landed = Vec::new();
        let mut outcome = flight.tasks.try_join_next_with_id();
        if outcome.is_none() && (rest.rays.is_empty() || flying.len() >= most_in_flight) {
            outcome = flight.tasks.join_next_with_id().await;
        }
        while let Some((task, answer)) = outcome.map(joined) {
            landed.extend(flying.remove(&task).zip(Some(answer?)));
            outcome = flight.tasks.try_join_next_with_id();
        }
        let mut fresh = next_parts(&session, &plan, &mut rest, most_in_flight - flying.len()).await;

        let chunks = copy_round(&plan, &mut fresh, &mut landed)?;
        for (part, chunk) in fresh.into_iter().zip(chunks) {
            flying.insert(flight.launch(&session, geometry, chunk), part);
        }
        for (part, answer) in landed {
            answered += part.ray_count();
            if let Some((memory, slot)) = session.memory.as_ref().zip(part.slot) {
                memory.put_back(slot);
            }
            answer.responses.into_iter().for_each(&mut take);
            progress(answered, plan.ray_count);
        }
    }
    flight.written.clear();
    Ok(())
}

/// Splits the next round's chunks off `rest`: `most` at most.
async fn next_parts<'a>(
    session: &Session,
    plan: &Plan<'_>,
    rest: &mut Part<'a>,
    most: usize,
) -> Vec<Part<'a>> {
    let staging = session.memory.as_ref().zip(plan.slot_rays);
    let mut parts = Vec::new();
    let mut bytes = 0;
    while !rest.rays.is_empty() && parts.len() < most && bytes < ROUND_BYTES {
        let mut ray_count = plan.wire_rays;
        let mut slot = None;
        if let Some((memory, slot_rays)) = staging {
            slot = memory.slot().await;
            if slot.is_some() {
                ray_count = slot_rays;
            }
        }
        let ray_count = ray_count.min(rest.ray_count());
        let outputs = rest.outputs.iter_mut().map(|(field, bytes)| {
            let length = plan.output_bytes(*field, ray_count) as usize;
            (*field, bytes.split_off_mut(..length).expect("outputs have room for every ray"))
        });
        let rays = rest.rays.start..rest.rays.start + ray_count;
        rest.rays.start = rays.end;
        parts.push(Part { rays, outputs: outputs.collect(), slot });
        bytes += plan.moved_bytes(ray_count);
    }
    parts
}

/// Fills the `fresh` chunks and empties the `landed` ones.
fn copy_round(
    plan: &Plan,
    fresh: &mut [Part],
    landed: &mut [(Part, Answer)],
) -> Result<Vec<Chunk>> {
    let empty = |(part, answer): &mut (Part, Answer)| part.receive(answer);
    let fresh_bytes: u64 = fresh.iter().map(|part| plan.moved_bytes(part.ray_count())).sum();
    let landed_bytes: u64 = landed.iter().map(|(part, _)| plan.moved_bytes(part.ray_count())).sum();
    if fresh_bytes + landed_bytes <= 4 * GRAIN as u64 {
        landed.iter_mut().try_for_each(empty)?;
        let fill = |part: &mut Part| plan.chunk(part.rays.clone(), part.slot.as_mut());
        return Ok(fresh.iter_mut().map(fill).collect());
    }
    let prepare = |Part { rays, outputs, slot }: &mut Part| {
        let touch = || outputs.par_iter_mut().for_each(|(_, bytes)| touch(bytes));
        rayon::join(touch, || plan.chunk(rays.clone(), slot.as_mut())).1
    };
    let (chunks, emptied) = copiers().join(
        || fresh.par_iter_mut().map(prepare).collect(),
        || landed.par_iter_mut().try_for_each(empty),
    );
    emptied.map(|()| chunks)
}

impl Part<'_> {
    fn ray_count(&self) -> u64 {
        self.rays.end - self.rays.start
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

impl Flight {
    fn new(written: Vec<Arc<Region>>) -> Self {
        let (alive, all_gone) = mpsc::channel();
        Self { tasks: JoinSet::new(), written, alive: Some(alive), all_gone }
    }

    fn launch(
        &mut self,
        session: &Arc<Session>,
        geometry: &Geometry,
        chunk: Chunk,
    ) -> tokio::task::Id {
        let (session, content, alive) =
            (session.clone(), geometry.content().clone(), self.alive.clone());
        let task = async move {
            let _alive = alive;
            let responses = chunk.run(&session, &content).await?;
            Ok(Answer { chunk, responses })
        };
        self.tasks.spawn_on(task, runtime().handle()).id()
    }
}

impl Drop for Flight {
    /// A buffer is the caller's again only once the GPU has finished with it.
    fn drop(&mut self) {
        if self.written.is_empty() {
            return;
        }
        self.tasks.abort_all();
        self.alive = None;
        let _ = self.all_gone.recv();
        for region in &self.written {
            region.settle(None);
        }
    }
}
