//! All hits, a bounded page at a time.
//!
//! One walk counts the crossings. A second gathers those of as many rays as fit, sorts each ray's,
//! and writes their fields. A first ray with more than the page holds gives only its earliest.

use std::ops::Range;

use raycastd_backend::HitKey;
use raycastd_model::Field;

use super::{fields::Answers, plan::Plan};
use crate::{
    geometry::Hit,
    walk::{Batch, Overdue, Tracer},
};

/// Where each ray's hits start in the page, and where the last one's end.
pub struct Layout(Vec<u32>);

/// Words that sort as (t, instance, primitive) do.
fn key_of(hit: &Hit) -> [u32; 3] {
    let bits = hit.t.to_bits();
    [if bits >> 31 == 1 { !bits } else { bits | 1 << 31 }, hit.instance, hit.primitive]
}

/// The crossings that no earlier page had.
fn crossings(
    plan: &Plan,
    (tracer, batch): (Tracer, Batch),
    numbers: &Range<u64>,
    mut take: impl FnMut(usize, Hit),
) -> Result<(), Overdue> {
    let resume = plan.page.resume.filter(|_| numbers.start == plan.query.rays.start);
    tracer.crossings(batch, &mut |ray, hit, _| {
        if ray > 0 || resume.is_none_or(|from| key_of(&hit) >= from.0) {
            take(ray, hit);
        }
    })
}

pub fn count(
    plan: &Plan,
    walk: (Tracer, Batch),
    numbers: &Range<u64>,
) -> Result<Vec<u32>, Overdue> {
    let mut counts = vec![0u32; walk.1.rays.len()];
    crossings(plan, walk, numbers, |ray, _| counts[ray] = counts[ray].saturating_add(1))?;
    Ok(counts)
}

/// Whether any field has an element for each hit.
pub fn lists_hits(plan: &Plan) -> bool {
    plan.query.fields.iter().any(|&field| plan.query.has_entries(field))
}

impl Layout {
    /// Gives room to the first ray, and to as many more as fit. Writes the fields of those rays.
    pub fn new(plan: &Plan, counts: impl Iterator<Item = u32>) -> Self {
        let capacity = if lists_hits(plan) { plan.page.capacity } else { u32::MAX };
        let (mut starts, mut total) = (vec![0], 0);
        for count in counts {
            total += u64::from(count);
            if total > capacity.into() {
                starts.extend((starts.len() == 1).then_some(capacity));
                break;
            }
            starts.push(total as u32);
        }
        for (field, output) in &plan.outputs {
            match field {
                Field::Count => output
                    .write(0, &Vec::from_iter(starts.windows(2).map(|room| room[1] - room[0]))),
                Field::End => output.write(
                    0,
                    &Vec::from_iter(
                        starts[1..].iter().map(|&end| plan.page.before + u64::from(end)),
                    ),
                ),
                _ => {}
            }
        }
        Self(starts)
    }

    pub fn ray_count(&self) -> u32 {
        self.0.len() as u32 - 1
    }

    pub fn hit_count(&self) -> u32 {
        self.0[self.0.len() - 1]
    }

    /// Writes the hits of these rays. Returns the key of the first that the page has no room for.
    pub fn gather(
        &self,
        plan: &Plan,
        walk: (Tracer, Batch),
        numbers: &Range<u64>,
    ) -> Result<Option<HitKey>, Overdue> {
        let rays = walk.1.rays;
        let starts = &self.0[(numbers.start - plan.query.rays.start) as usize..][..=rays.len()];
        let room = |ray: usize| (starts[ray + 1] - starts[ray]) as usize;
        let mut lists: Vec<Vec<Hit>> =
            (0..rays.len()).map(|ray| Vec::with_capacity(room(ray))).collect();
        crossings(plan, walk, numbers, |ray, hit| {
            let (list, kept) = (&mut lists[ray], room(ray) + 1);
            list.push(hit);
            if list.len() > 2 * kept {
                list.select_nth_unstable_by_key(kept, key_of);
                list.truncate(kept);
            }
        })?;
        let (mut hits, mut owners, mut resume) = (Vec::new(), Vec::new(), None);
        for (ray, mut list) in lists.into_iter().enumerate() {
            list.sort_unstable_by_key(key_of);
            if self.ray_count() == 1 {
                resume = list.get(room(ray)).map(|hit| HitKey(key_of(hit)));
            }
            // Rays that a caller changes meanwhile may leave some of their room empty.
            list.resize(room(ray), Hit::MISS);
            hits.extend(list);
            owners.resize(hits.len(), ray as u32);
        }
        Answers { owners: &owners, ..Answers::new(numbers, rays, &hits, starts[0].into()) }
            .write(plan);
        Ok(resume)
    }
}
