//! The caller's side of a query: its arrays, and the copies between them and the chunks.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex},
};

use rayon::prelude::*;

use super::{
    allocation::touch,
    array::{GRAIN, in_parallel},
    chunk::Chunk,
    exchange::Answer,
    hits::{Output, append, copy, expect_full},
    inbox::Finished,
    plan::Plan,
};
use crate::{Result, process::lock, shared::Slot};

/// A [`Batch`] whose lifetime does not show.
pub(super) trait Copying: Sync {
    /// The next chunk, if any is left: in `slot`, or without one for the wire. If it `is_fed`, its
    /// large arrays are left to be read later.
    fn fill(&self, slot: Option<&mut Slot>, is_fed: bool) -> Option<Chunk>;

    /// Fills `target` from byte `start` of what the chunk of `rays` needs of a column.
    fn read(&self, column: usize, rays: Range<u64>, start: usize, target: &mut [u8]);

    /// Moves the results that have come so far to the caller's arrays.
    fn place(&self, first_ray: u64, answer: &mut Answer) -> Result<()>;

    /// Does the same for all that is left, unless the GPU has written it there.
    fn empty(&self, chunk: Chunk, slot: Option<&Slot>, answer: Answer) -> Result<Finished>;
}

pub(super) struct Batch<'a> {
    plan: &'a Plan<'a>,
    /// The rays that have not been cut into chunks, and their share of the caller's arrays.
    rest: Mutex<(Range<u64>, Vec<Output<'a>>)>,
    /// The shares of the chunks under way, by their first ray.
    shares: Mutex<HashMap<u64, Vec<Output<'a>>>>,
}

impl<'a> Batch<'a> {
    pub fn new(plan: &'a Plan<'a>, outputs: Vec<Output<'a>>) -> Self {
        Self { plan, rest: Mutex::new((0..plan.ray_count, outputs)), shares: Mutex::default() }
    }

    fn cut(&self, most_rays: u64) -> Option<(Range<u64>, Vec<Output<'a>>)> {
        let (rest, outputs) = &mut *lock(&self.rest);
        let rays = rest.start..rest.start + self.plan.next_chunk_rays(rest, most_rays);
        rest.start = rays.end;
        let share = outputs.iter_mut().map(|(field, bytes)| {
            let length = field.bytes(rays.end - rays.start) as usize;
            (*field, bytes.split_off_mut(..length).expect("outputs have room for every ray"))
        });
        (!rays.is_empty()).then(|| (rays.clone(), share.collect()))
    }
}

impl Copying for Batch<'_> {
    fn fill(&self, slot: Option<&mut Slot>, is_fed: bool) -> Option<Chunk> {
        let plan = self.plan;
        let most_rays = plan.slot_rays.filter(|_| slot.is_some()).unwrap_or(plan.wire_rays);
        let (rays, mut share) = self.cut(most_rays)?;
        let fill = || plan.chunk(rays.clone(), slot, is_fed);
        let bytes = plan.moved_bytes(rays.end - rays.start) as usize;
        let chunk = if in_parallel(bytes) {
            rayon::join(|| share.par_iter_mut().for_each(|(_, array)| touch(array)), fill).1
        } else {
            share.iter_mut().filter(|_| bytes > GRAIN).for_each(|(_, array)| touch(array));
            fill()
        };
        lock(&self.shares).insert(rays.start, share);
        Some(chunk)
    }

    fn read(&self, column: usize, rays: Range<u64>, start: usize, target: &mut [u8]) {
        self.plan.read(column, rays, start, target);
    }

    fn place(&self, first_ray: u64, answer: &mut Answer) -> Result<()> {
        let mut share = lock(&self.shares).remove(&first_ray).unwrap_or_default();
        let placed = place(&mut share, answer);
        lock(&self.shares).insert(first_ray, share);
        placed
    }

    fn empty(&self, chunk: Chunk, slot: Option<&Slot>, mut answer: Answer) -> Result<Finished> {
        let mut share = lock(&self.shares).remove(&chunk.request.first_ray).unwrap_or_default();
        place(&mut share, &mut answer)?;
        for ((field, target), filled) in share.iter_mut().zip(answer.filled) {
            match (chunk.shared_outputs.iter().find(|(other, _)| other == field), slot) {
                (Some((_, span)), Some(slot)) if Arc::ptr_eq(&slot.region, &span.region) => {
                    copy(&slot.mapping[span.bytes()], target);
                }
                (None, _) => expect_full(target, filled)?,
                _ => {}
            }
        }
        Ok(Finished { ray_count: chunk.request.ray_count(), responses: answer.responses })
    }
}

fn place(share: &mut [Output], answer: &mut Answer) -> Result<()> {
    answer.filled.resize(share.len(), 0);
    for response in &mut answer.responses[answer.placed..] {
        append(share, &mut answer.filled, response)?;
    }
    answer.placed = answer.responses.len();
    Ok(())
}
