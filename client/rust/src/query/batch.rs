//! The caller's side of a query: its arrays, and the copies between them and the chunks.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    ops::Range,
    sync::{Arc, Mutex},
};

use raycastd_proto::wire::QueryResponse;
use raycastd_transport::lock;
use rayon::prelude::*;

use super::{
    allocation::touch,
    array::{GRAIN, in_parallel},
    chunk::{Answer, Chunk},
    plan::Plan,
    results::{append, copy, expect_full},
};
use crate::{Result, shared::Slot};

/// A [`Batch`] whose lifetime does not show.
pub(super) trait ChunkCopier: Sync {
    /// The next chunk, if any is left: in `slot`, or without one for the wire. If it `is_streamed`,
    /// its large arrays are left to be read later.
    fn fill(&self, slot: Option<&mut Slot>, is_streamed: bool) -> Option<Chunk>;

    /// Fills `target` from byte `start` of what the chunk of `rays` needs of a column.
    fn read(&self, column: usize, rays: Range<u64>, start: usize, target: &mut [u8]);

    /// Moves the results that have come so far to the caller's arrays.
    fn place(&self, first_ray: u64, answer: &mut Answer) -> Result<()>;

    /// Does the same for all that is left, unless the GPU has written it there.
    fn copy_results(&self, chunk: &Chunk, slot: Option<&Slot>, answer: Answer) -> Result<()>;
}

/// Some of a query's rays, and their share of the caller's arrays.
#[derive(Default)]
pub(super) struct Part<'a> {
    pub rays: Range<u64>,
    pub outputs: Vec<&'a mut [u8]>,
}

pub(super) struct Finished {
    pub ray_count: u64,
    /// Less what has gone to the caller's arrays.
    pub responses: Vec<QueryResponse>,
}

pub(super) struct Batch<'a, 'plan> {
    plan: &'plan Plan<'plan>,
    /// What has not been cut into chunks.
    rest: Mutex<Vec<Part<'a>>>,
    /// The chunks under way, by their first ray.
    started: Mutex<HashMap<u64, Part<'a>>>,
    finished: Mutex<VecDeque<Finished>>,
}

impl<'a, 'plan> Batch<'a, 'plan> {
    pub fn new(plan: &'plan Plan<'plan>, parts: Vec<Part<'a>>) -> Self {
        Self {
            plan,
            rest: Mutex::new(parts),
            started: Mutex::default(),
            finished: Mutex::default(),
        }
    }

    /// The next chunk that has been answered.
    pub fn finished(&self) -> Option<Finished> {
        lock(&self.finished).pop_front()
    }

    pub fn unfinished(self) -> Vec<Part<'a>> {
        let mut parts = mem::take(&mut *lock(&self.rest));
        parts.extend(mem::take(&mut *lock(&self.started)).into_values());
        parts
    }

    fn cut(&self, most_rays: u64) -> Option<Part<'a>> {
        let (mut parts, query) = (lock(&self.rest), &self.plan.query);
        let rest = parts.last_mut()?;
        let rays =
            rest.rays.start..rest.rays.start + self.plan.next_chunk_rays(&rest.rays, most_rays);
        if rays == rest.rays {
            return parts.pop();
        }
        rest.rays.start = rays.end;
        let outputs = rest.outputs.iter_mut().zip(&query.fields).map(|(bytes, &field)| {
            let length = query.output_bytes(field, &rays, 0) as usize;
            bytes.split_off_mut(..length).expect("outputs have room for every ray")
        });
        Some(Part { outputs: outputs.collect(), rays })
    }

    fn place_in(&self, part: &mut Part, answer: &mut Answer) -> Result<()> {
        answer.filled.resize(part.outputs.len(), 0);
        let placed = mem::replace(&mut answer.placed, answer.responses.len());
        answer.responses[placed..].iter_mut().try_for_each(|response| {
            append(&self.plan.query.fields, &mut part.outputs, &mut answer.filled, response)
        })
    }
}

impl ChunkCopier for Batch<'_, '_> {
    fn fill(&self, slot: Option<&mut Slot>, is_streamed: bool) -> Option<Chunk> {
        let plan = self.plan;
        let most_rays = plan.slot_rays.filter(|_| slot.is_some()).unwrap_or(plan.wire_rays);
        let Part { rays, mut outputs } = self.cut(most_rays)?;
        let fill = || plan.chunk(rays.clone(), slot, is_streamed);
        let bytes = plan.moved_bytes(rays.end - rays.start) as usize;
        let chunk = if in_parallel(bytes) {
            rayon::join(|| outputs.par_iter_mut().for_each(|array| touch(array)), fill).1
        } else {
            outputs.iter_mut().filter(|_| bytes > GRAIN).for_each(|array| touch(array));
            fill()
        };
        lock(&self.started).insert(rays.start, Part { rays, outputs });
        Some(chunk)
    }

    fn read(&self, column: usize, rays: Range<u64>, start: usize, target: &mut [u8]) {
        self.plan.read(column, &rays, start, target);
    }

    fn place(&self, first_ray: u64, answer: &mut Answer) -> Result<()> {
        let mut part = lock(&self.started).remove(&first_ray).unwrap_or_default();
        let placed = self.place_in(&mut part, answer);
        lock(&self.started).insert(first_ray, part);
        placed
    }

    fn copy_results(&self, chunk: &Chunk, slot: Option<&Slot>, mut answer: Answer) -> Result<()> {
        let mut part = lock(&self.started).remove(&chunk.query.rays.start).unwrap_or_default();
        self.place_in(&mut part, &mut answer)?;
        for (index, target) in part.outputs.iter_mut().enumerate() {
            match (&chunk.shared_outputs[index], slot) {
                (Some(span), Some(slot)) if Arc::ptr_eq(&slot.region, &span.region) => {
                    copy(&slot.mapping[span.bytes.clone()], target);
                }
                (None, _) => expect_full(chunk.query.fields[index], target, answer.filled[index])?,
                _ => {}
            }
        }
        let finished = Finished { ray_count: chunk.query.ray_count(), responses: answer.responses };
        lock(&self.finished).push_back(finished);
        Ok(())
    }
}
