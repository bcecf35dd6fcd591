//! Getting a device ready, so that no ordinary query or build waits for the compiler.
//!
//! Nothing here lists kernels or their constants. Sample jobs of every kind are recorded without
//! being run, which tells what they would launch. That is compiled side by side, and then the
//! samples run, since a driver also does work when a kernel first runs.

mod samples;

use std::time::{Duration, Instant};

use raycastd_backend::{Backend, Error, Outcome, Result, Slice};
use raycastd_gpu::Location;
use tracing::{info, warn};

use self::samples::{KEY, MEMORY_BYTES, RAYS};
use crate::{Geometry, Vulkan, attached::Attached, pipelines::Variant, query::Job};

/// As many as a worker has in flight. Each needs a frame of its own.
const ROUNDS: usize = 2;

type Sample<'a> = (&'a Geometry, &'a Slice);

/// Begins nothing after `time`. What is left then is compiled on first use.
pub fn run(vulkan: &mut Vulkan, time: Duration) -> Result<()> {
    let began = Instant::now();
    let warmed = warm_up(vulkan, began + time);
    vulkan.detach(KEY);
    match warmed {
        Ok([kernels, 0]) => info!(kernels, seconds = began.elapsed().as_secs_f64(), "warmed up"),
        Ok([kernels, left]) => warn!("the warm-up ran out of time with {left} of {kernels} left"),
        Err(Error::OutOfMemory(why)) => warn!("the warm-up ran out of memory: {why}"),
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Gives the number of pipelines that were missing, and of those that still are.
fn warm_up(vulkan: &mut Vulkan, deadline: Instant) -> Result<[usize; 2]> {
    let memory = vulkan.gpu.allocate(MEMORY_BYTES, Location::Host)?;
    memory.store(&samples::numbers());
    vulkan.attached.add(KEY, memory.clone());
    let (geometries, slices) = (samples::geometries(vulkan)?, samples::slices(&vulkan.gpu));

    let mut dry = Vulkan { gpu: vulkan.gpu.for_another_thread(), attached: Attached::default() };
    dry.attached.add(KEY, memory);
    let (missing, trials) = rehearse(dry, &pairs(&geometries, &slices))?;
    let left = vulkan.gpu.pipelines.compile_all(&missing, deadline)?;
    for samples in trials.chunks(ROUNDS).take_while(|_| Instant::now() < deadline) {
        run_together(vulkan, samples)?;
    }
    Ok([missing.len(), left])
}

fn pairs<'a>(geometries: &'a [Geometry], slices: &'a [Slice]) -> Vec<Sample<'a>> {
    slices.iter().flat_map(|slice| geometries.iter().map(move |one| (one, slice))).collect()
}

/// The pipelines that are missing, the most usual first, and the samples that first need some.
fn rehearse<'a>(mut dry: Vulkan, all: &[Sample<'a>]) -> Result<(Vec<Variant>, Vec<Sample<'a>>)> {
    let mut trials = Vec::new();
    let mut missing = Vec::new();
    for &(geometry, slice) in all {
        let known = missing.len();
        let job = dry.prepare(geometry, slice)?;
        let mut job = record(&mut dry, job, &mut missing)?;
        trials.extend((missing.len() > known).then_some((geometry, slice)));
        // With every counter that the host reads at 1, each walk has a long ray for a later round.
        for span in dry.gpu.host_scratch() {
            span.store(&vec![1u32; span.size() as usize / 4]);
        }
        if job.advance(0)?.is_none() {
            record(&mut dry, job, &mut missing)?;
        }
    }
    // A device on which the samples are full slices takes the paths of large batches.
    dry.gpu.capabilities.full_slice_rays = RAYS as u32;
    for &(geometry, slice) in all {
        let job = dry.prepare(geometry, slice)?;
        record(&mut dry, job, &mut missing)?;
    }
    // Most passes have no constants, so they need no sample.
    dry.gpu.pipelines.missing = Some(missing);
    for kernel in raycastd_kernels::ALL.iter().filter(|kernel| kernel.constant_count() == 0) {
        dry.gpu.pipelines.get(kernel, &[])?;
    }
    Ok((dry.gpu.pipelines.missing.unwrap_or_default(), trials))
}

/// Records the job's next round and drops it, adding to `missing`.
fn record(dry: &mut Vulkan, mut job: Job, missing: &mut Vec<Variant>) -> Result<Job> {
    dry.gpu.pipelines.missing = Some(std::mem::take(missing));
    let recorded = Job::record_all(std::slice::from_mut(&mut job), &mut dry.gpu);
    *missing = dry.gpu.pipelines.missing.take().unwrap_or_default();
    recorded.map(|_| job)
}

fn run_together(vulkan: &mut Vulkan, samples: &[Sample]) -> Result<()> {
    let prepare = |&(geometry, slice): &Sample| vulkan.prepare(geometry, slice);
    let mut jobs = samples.iter().map(prepare).collect::<Result<Vec<_>>>()?;
    while !jobs.is_empty() {
        let rounds = jobs.drain(..).map(|job| vulkan.submit(vec![job]));
        for round in rounds.collect::<Result<Vec<_>>>()? {
            for outcome in vulkan.wait(round)? {
                if let Outcome::Unfinished(job) = outcome {
                    jobs.push(job);
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use raycastd_backend::Options;
    use raycastd_model::{Field, Question};

    use super::*;

    #[test]
    fn the_rehearsal_covers_full_slices() {
        let mut vulkan = Vulkan::new(&Options::default()).unwrap();
        let rays = u64::from(vulkan.capabilities().full_slice_rays);
        vulkan.allocate(KEY, MEMORY_BYTES * rays / RAYS).unwrap();
        let (geometries, slices) =
            (samples::geometries(&mut vulkan).unwrap(), samples::slices(&vulkan.gpu));
        for question in Question::EVERY {
            assert!(slices.iter().any(|slice| slice.query.question == question), "{question:?}");
        }

        let mut launched = Vec::new();
        for (geometry, slice) in pairs(&geometries, &slices) {
            let mut full = slice.clone();
            full.query.rays.end = rays;
            full.outputs.iter_mut().for_each(|output| output.length *= rays / RAYS);
            if full.query.fields == [Field::Tally] {
                full.page.capacity = rays as u32;
            }
            let job = vulkan.prepare(geometry, &full).unwrap();
            record(&mut vulkan, job, &mut launched).unwrap();
        }
        let (rehearsed, _) = rehearse(vulkan, &pairs(&geometries, &slices)).unwrap();
        for (kernel, constants) in &rehearsed {
            assert_eq!(constants.is_empty(), kernel.constant_count() == 0, "{}", kernel.name);
        }
        assert!(launched.len() > 50, "{}", launched.len());
        for (kernel, constants) in launched {
            let is_it = |(one, its): &Variant| one.name == kernel.name && *its == constants;
            assert!(rehearsed.iter().any(is_it), "{} {constants:?}", kernel.name);
        }
    }
}
