//! What paths are followed for: their hits, where their energy goes, echoes, and light.

use std::collections::HashMap;

use glam::Vec3A;
use raycastd_model::{
    Deposit, Field, Ray, TallyEntry,
    paths::{BAND_SHIFT, CARRIED, ESCAPED, MAX_PASSES, Shares},
};

use super::{
    course::{Course, trace},
    follow::{Segment, Sink},
};
use crate::{
    exact::{ScaledRay, meet_for_path, point_at},
    geometry::Hit,
    query::plan::Plan,
    random::share_of,
    vector::clamped_cosine,
    walk::{Batch, Overdue, Tracer},
};

const FAINTEST: f32 = 1e-37;

/// Each path's totals, and if a field needs them its hits.
pub struct Recording<'a> {
    plan: &'a Plan,
    /// The hits that each path has room for.
    room: usize,
    pub hits: Vec<Hit>,
    /// With each hit.
    pub rays: Vec<Ray>,
    pub points: Vec<[f32; 3]>,
    pub counts: Vec<u32>,
    pub lengths: Vec<f32>,
    pub energies: Vec<f32>,
}

impl<'a> Recording<'a> {
    pub fn new(plan: &'a Plan, count: usize) -> Self {
        let (query, room) = (&plan.query, plan.hits_per_ray() as usize);
        let point_count = if query.fields.contains(&Field::Point) { count * room } else { 0 };
        Self {
            plan,
            room,
            hits: vec![Hit::MISS; count * room],
            rays: bytemuck::zeroed_vec(count * room),
            points: vec![[0.0; 3]; point_count],
            counts: vec![0; count],
            lengths: vec![0.0; count],
            energies: vec![1.0; count],
        }
    }
}

impl Sink for Recording<'_> {
    const LEAST_ENERGY: f32 = FAINTEST;
    const IS_FOR_BAND_ZERO: bool = true;

    fn take(&mut self, &Segment { path, hit, kept, length, .. }: &Segment) {
        let (index, course) = (path.course.path, &path.course);
        if hit.is_miss() {
            return;
        }
        (self.counts[index], self.lengths[index], self.energies[index]) =
            (path.hits + 1, length, kept[0]);
        if self.room == 0 {
            return;
        }
        let place = index * self.room + path.hits as usize;
        (self.hits[place], self.rays[place]) =
            (Hit { t: (hit.t - path.first_t()) * course.speed(), ..*hit }, course.ray);
        if let Some(point) = self.points.get_mut(place) {
            let face = self.plan.shape.face(hit);
            let meeting = ScaledRay::new(&course.ray)
                .and_then(|ray| meet_for_path(&face, &ray, course.remainder));
            *point = meeting.map_or(Vec3A::ZERO, |meeting| point_at(&face, meeting.weights)).into();
        }
    }
}

/// Amounts in fixed point, by the two words of a tally's entry.
#[derive(Default)]
pub struct Amounts(HashMap<[u32; 2], i64>);

impl Amounts {
    fn add(&mut self, band: usize, [first, second]: [u32; 2], amount: i64) {
        if amount != 0 {
            let total = self.0.entry([first | (band as u32) << BAND_SHIFT, second]).or_default();
            *total = total.wrapping_add(amount);
        }
    }

    pub fn entries(self) -> Vec<TallyEntry> {
        let entry = |([instance, primitive], amount): ([u32; 2], i64)| TallyEntry {
            instance,
            primitive,
            rays: amount as u64,
        };
        self.0.into_iter().map(entry).collect()
    }
}

/// Where the energy goes. Whole numbers are subtracted, so the amounts add up to what was sent.
pub struct Deposits {
    pub by: Deposit,
    pub amounts: Amounts,
}

impl Sink for Deposits {
    const LEAST_ENERGY: f32 = 1.0;
    const DEFAULT_SHARES: Shares = [0.0; 3];

    fn take(&mut self, &Segment { hit, material, energies, kept, goes_on, .. }: &Segment) {
        let key = match self.by {
            _ if hit.is_miss() => [0, ESCAPED],
            Deposit::Material => [0, material],
            Deposit::Instance => [hit.instance, 0],
            _ => [hit.instance, hit.primitive],
        };
        for (band, (&energy, &kept)) in energies.iter().zip(kept).enumerate() {
            self.amounts.add(band, key, (energy as i64).wrapping_sub(kept as i64));
            self.amounts.add(band, [0, CARRIED], if goes_on { 0 } else { kept as i64 });
        }
    }
}

/// A receiver gets the energy of a path whose nearest approach to it lies within both.
pub struct Echoes<'a> {
    pub plan: &'a Plan,
    pub amounts: Amounts,
}

impl Sink for Echoes<'_> {
    const LEAST_ENERGY: f32 = 1.0;

    fn take(&mut self, &Segment { path, hit, energies, .. }: &Segment) {
        let (tables, ray, speed) = (&self.plan.tables, path.course.ray, path.course.speed());
        let (along, within) =
            (path.course.direction() / speed, ray.t_min * speed..hit.t.min(ray.t_max) * speed);
        for (receiver, ball) in (0..).zip(&tables.receivers) {
            let offset = Vec3A::from_slice(ball) - Vec3A::from_array(ray.origin);
            let way = offset.dot(along);
            if within.contains(&way)
                && (offset - way * along).length_squared() <= ball[3] * ball[3]
                && let rank = tables.rank(path.length + (way - path.first_t() * speed))
                && (1..tables.edges.len()).contains(&rank)
            {
                for (band, &energy) in energies.iter().enumerate() {
                    self.amounts.add(band, [receiver, rank as u32 - 1], energy as i64);
                }
            }
        }
    }

    fn longest(&self) -> Option<f32> {
        self.plan.tables.edges.last().copied()
    }
}

/// What the lights shed on the faces that a path meets. Each hit picks one light.
pub struct Gathering<'a> {
    plan: &'a Plan,
    channels: usize,
    /// For each path and channel.
    pub gathered: Vec<f32>,
    /// The rays towards this bounce's lights, with the position of each one's light.
    shadows: Vec<(Course, usize)>,
    /// For each path and band, the share of its light that would reach its start.
    reach: Vec<f32>,
}

impl<'a> Gathering<'a> {
    pub fn new(plan: &'a Plan, count: usize, channels: usize) -> Self {
        let (gathered, reach) = (vec![0.0; count * channels], vec![0.0; count * plan.tables.bands]);
        Self { plan, channels, gathered, shadows: Vec::new(), reach }
    }

    fn light(&self, light: usize) -> &'a [f32] {
        &self.plan.tables.lights[light * (3 + self.channels)..][..3 + self.channels]
    }
}

impl Sink for Gathering<'_> {
    const LEAST_ENERGY: f32 = FAINTEST;

    fn take(&mut self, &Segment { path, hit, shares, energies, random, .. }: &Segment) {
        let (tables, course) = (&self.plan.tables, &path.course);
        if !shares.iter().zip(energies).any(|([diffuse, ..], energy)| diffuse * energy != 0.0) {
            return;
        }
        let light =
            tables.rank(share_of(random)).min(tables.lights.len() / (3 + self.channels) - 1);
        let towards = Vec3A::from_slice(self.light(light));
        let cosine = clamped_cosine(towards, course.normal_at(&self.plan.shape, hit));
        if cosine > 0.0 {
            let reach = self.reach[course.path * tables.bands..].iter_mut();
            reach
                .zip(shares.iter().zip(energies))
                .for_each(|(reach, ([diffuse, ..], energy))| *reach = energy * diffuse * cosine);
            let mut shadow = course.turned(hit, towards);
            shadow.ray.t_max = f32::INFINITY;
            self.shadows.push((shadow, light));
        }
    }

    fn end_bounce(&mut self, tracer: Tracer, batch: Batch) -> Result<(), Overdue> {
        let (mut shadows, Plan { tables, shape, .. }) =
            (std::mem::take(&mut self.shadows), self.plan);
        for _ in 0..MAX_PASSES {
            if shadows.is_empty() {
                break;
            }
            let mut hits =
                trace(tracer, batch, shadows.iter().map(|(course, _)| course))?.into_iter();
            shadows.retain_mut(|(course, light)| {
                let (hit, weights) = (hits.next().unwrap_or(Hit::MISS), &self.light(*light)[3..]);
                let reach = &mut self.reach[course.path * tables.bands..][..tables.bands];
                if hit.is_miss() {
                    for (channel, (sum, weight)) in self.gathered[course.path * self.channels..]
                        .iter_mut()
                        .zip(weights)
                        .enumerate()
                    {
                        *sum += reach[channel.min(tables.bands - 1)] * weight;
                    }
                    return false;
                }
                course.pass_through(&hit);
                reach
                    .iter_mut()
                    .zip(tables.row(shape.material(&hit)))
                    .for_each(|(reach, [.., transmit])| *reach *= transmit);
                reach.iter().any(|&share| share > 0.0)
            });
        }
        Ok(())
    }
}
