//! The sinks that reduce many rays to a few numbers. Each piece makes a part, and its job adds the
//! parts up.

use std::ops::Range;

use raycastd_model::{Field, Ray, Sums, TallyEntry};

use super::{
    column::{Input, element_of, read},
    plan::Plan,
};
use crate::{geometry::Hit, vector::clamped_cosine};

/// What each ray's weights are multiplied by; empty if nothing. Rays that would get no weight are
/// given an empty interval, so that they are not traced.
pub fn cosines(
    plan: &Plan,
    sums: &Sums<Input>,
    numbers: &Range<u64>,
    rays: &mut [Ray],
) -> Vec<f32> {
    let Some(normals) = plan.query.source.normals().filter(|_| sums.cosine) else {
        return Vec::new();
    };
    let cosine = |(ray, normal): (&mut Ray, [f32; 3])| {
        let cosine = clamped_cosine(ray.direction.into(), normal.into());
        ray.t_max = if cosine == 0.0 { ray.t_min } else { ray.t_max };
        cosine
    };
    rays.iter_mut().zip(read(normals, numbers)).map(cosine).collect()
}

/// The weights of the clear rays as integers, added up for each channel of each group among them.
pub fn sums(
    plan: &Plan,
    sums: &Sums<Input>,
    numbers: &Range<u64>,
    hits: &[Hit],
    cosines: &[f32],
) -> Vec<i64> {
    let (channels, group_size) = (sums.channels as usize, u64::from(sums.group_size));
    let mut totals = vec![0i64; sums.group_count(numbers) as usize * channels];
    let Some(weights) = &plan.weights else { return totals };
    let (mut row, mut repeats) =
        (element_of(weights, numbers.start), numbers.start % weights.repeat.max(1));
    let (mut group, mut place) = (0, numbers.start % group_size);
    for (index, hit) in hits.iter().enumerate() {
        let factor = if hit.is_miss() { cosines.get(index).copied().unwrap_or(1.0) } else { 0.0 };
        let own = &weights.data[row as usize * channels..][..channels];
        for (total, weight) in totals[group * channels..][..channels].iter_mut().zip(own) {
            *total = total.wrapping_add((weight * factor) as i64);
        }
        (repeats, place) = (repeats + 1, place + 1);
        if repeats >= weights.repeat {
            (row, repeats) = (if row + 1 == weights.length { 0 } else { row + 1 }, 0);
        }
        if place == group_size {
            (group, place) = (group + 1, 0);
        }
    }
    totals
}

/// Each part comes with its first ray. Neighbours may share a group.
pub fn write_sums(plan: &Plan, sums: &Sums<Input>, parts: impl Iterator<Item = (u64, Vec<i64>)>) {
    let (channels, group_size) = (sums.channels as usize, u64::from(sums.group_size));
    let mut totals = vec![0i64; sums.group_count(&plan.query.rays) as usize * channels];
    for (first_ray, part) in parts {
        let group = (first_ray / group_size - plan.query.rays.start / group_size) as usize;
        let own = totals[group * channels..].iter_mut();
        own.zip(part).for_each(|(total, sum)| *total = total.wrapping_add(sum));
    }
    plan.outputs[0].1.write(0, &totals);
}

/// An entry for each face that was hit.
pub fn tally(hits: &[Hit]) -> Vec<TallyEntry> {
    let mut ids: Vec<u64> = hits.iter().filter(|hit| !hit.is_miss()).map(Hit::ids).collect();
    ids.sort_unstable();
    let entry = |run: &[u64]| TallyEntry {
        instance: (run[0] >> 32) as u32,
        primitive: run[0] as u32,
        rays: run.len() as u64,
    };
    ids.chunk_by(u64::eq).map(entry).collect()
}

/// Lists the entries, or adds them to a count for every face. Returns how many it listed.
pub fn write_tally(plan: &Plan, entries: &[TallyEntry]) -> u32 {
    let (field, output) = &plan.outputs[0];
    if *field == Field::Tally {
        output.write(0, entries);
        return entries.len() as u32;
    }
    let (face_count, first_faces) = (output.bytes / 8, plan.query.instance_values.as_ref());
    if plan.page.before == 0 {
        let zeros = [0u64; 512];
        for first in (0..face_count).step_by(zeros.len()) {
            output.write(first, &zeros[..zeros.len().min((face_count - first) as usize)]);
        }
    }
    for entry in entries {
        let first_face =
            first_faces.map_or(0u64, |firsts| firsts.data.element(entry.instance.into()));
        let face = first_face.wrapping_add(entry.primitive.into());
        if face < face_count {
            output.write(face, &[output.element::<u64>(face).wrapping_add(entry.rays)]);
        }
    }
    0
}
