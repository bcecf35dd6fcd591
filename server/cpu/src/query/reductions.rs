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

/// The weights times their `factors` as integers, added up for each channel of each group. A ray
/// has one factor, or one for each channel.
pub fn sums(
    plan: &Plan,
    sums: &Sums<Input>,
    numbers: &Range<u64>,
    factors: &[f32],
    cosines: &[f32],
) -> Vec<i64> {
    let (channels, group_size) = (sums.channels as usize, u64::from(sums.group_size));
    let mut totals = vec![0i64; sums.group_count(numbers) as usize * channels];
    let Some(weights) = &plan.weights else { return totals };
    let (mut row, mut repeats) =
        (element_of(weights, numbers.start), numbers.start % weights.repeat.max(1));
    let (mut group, mut place) = (0, numbers.start % group_size);
    let width = factors.len() / (numbers.end - numbers.start) as usize;
    for (index, factors) in factors.chunks_exact(width).enumerate() {
        let (own, cosine) = (
            &weights.data[row as usize * channels..][..channels],
            cosines.get(index).unwrap_or(&1.0),
        );
        for (channel, (total, weight)) in totals[group * channels..].iter_mut().zip(own).enumerate()
        {
            *total = total.wrapping_add((factors[channel.min(width - 1)] * weight * cosine) as i64);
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

/// Lists the entries, or adds them to a count for every face. Returns how many there are to list,
/// which of paths may be more than the page holds.
pub fn write_tally(plan: &Plan, mut entries: Vec<TallyEntry>) -> u32 {
    let (field, output) = &plan.outputs[0];
    if *field == Field::Tally {
        if entries.len() > plan.page.capacity as usize {
            entries.sort_unstable_by_key(|entry| (entry.instance, entry.primitive));
            entries.dedup_by(|next, kept| {
                let is_same = (next.instance, next.primitive) == (kept.instance, kept.primitive);
                kept.rays = kept.rays.wrapping_add(if is_same { next.rays } else { 0 });
                is_same
            });
        }
        output.write(0, &entries[..entries.len().min(plan.page.capacity as usize)]);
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
