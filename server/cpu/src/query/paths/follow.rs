//! Taking paths from hit to hit. A path carries bands whose materials share out what they do not
//! absorb alike, so one random choice serves them all and no energy is lost.

use std::ops::Range;

use glam::Vec3A;
use raycastd_model::paths::Shares;

use super::course::{Course, trace};
use crate::{
    geometry::Hit,
    query::{column::read, plan::Plan},
    random::{halves, scramble, share_of},
    vector::power_of_two,
    walk::{Batch, Overdue, Tracer},
};

#[derive(Clone, Copy)]
pub struct Path {
    pub course: Course,
    pub hits: u32,
    reflections: u32,
    /// Up to the last hit.
    pub length: f32,
}

impl Path {
    /// Where this part of the path begins on its ray, which goes on unchanged through a face.
    pub fn first_t(&self) -> f32 {
        let t_min = self.course.ray.t_min;
        if self.hits == 0 || t_min == 0.0 { 0.0 } else { t_min.next_down() }
    }
}

/// A path's way up to a hit or a miss. Slices have an element for each band.
pub struct Segment<'a> {
    /// As it was before.
    pub path: &'a Path,
    pub hit: &'a Hit,
    pub material: u32,
    pub shares: &'a [Shares],
    /// Before the hit, and after. Both are zero for bands outside the set.
    pub energies: &'a [f32],
    pub kept: &'a [f32],
    /// The path's length at the hit.
    pub length: f32,
    pub goes_on: bool,
    /// A word that the path's own choices do not use.
    pub random: u32,
}

/// What paths are followed for.
pub trait Sink {
    /// A path with less in every band ends.
    const LEAST_ENERGY: f32;
    const IS_FOR_BAND_ZERO: bool = false;
    /// Of every face, if the query has no materials.
    const DEFAULT_SHARES: Shares = [0.0, 1.0, 0.0];

    fn take(&mut self, segment: &Segment);

    /// A path this long ends.
    fn longest(&self) -> Option<f32> {
        None
    }

    /// Comes after each bounce of all paths.
    fn end_bounce(&mut self, _: Tracer, _: Batch) -> Result<(), Overdue> {
        Ok(())
    }
}

/// Follows the batch's rays, which have these numbers, once for each set of bands.
pub fn follow<S: Sink>(
    plan: &Plan,
    (tracer, batch): (Tracer, Batch),
    numbers: &Range<u64>,
    sink: &mut S,
) -> Result<(), Overdue> {
    let Some(settings) = &plan.query.paths else { return Ok(()) };
    let ([most_hits, most_reflections], bands) = (plan.query.path_limits(), plan.tables.bands);
    let weights =
        settings.weights.as_ref().map_or(Vec::new(), |weights| read::<f32>(weights, numbers));
    // Only a tally counts in whole units.
    let scale = if S::LEAST_ENERGY == 1.0 { power_of_two(settings.scale) } else { 1.0 };
    let (seed, default_row) = (scramble(u64::from(settings.seed) + 2), [S::DEFAULT_SHARES]);
    let band_sets = plan.band_sets.iter().filter(|&&set| !S::IS_FOR_BAND_ZERO || set & 1 == 1);
    for &band_set in band_sets {
        let is_carried = |band: usize| band_set >> band & 1 != 0;
        let (mut paths, mut energies, mut kept) = (Vec::new(), Vec::new(), vec![0.0; bands]);
        for (path, &ray) in batch.rays.iter().enumerate() {
            let course = Course { path, ray, remainder: Vec3A::ZERO, filter: *batch.filter(path) };
            paths.push(Path { course, hits: 0, reflections: 0, length: 0.0 });
            // No sum may overflow, whatever a caller writes there.
            let energy = Some(weights.get(path).unwrap_or(&1.0) * scale)
                .filter(|energy| energy.abs() < 6.5e18);
            energies
                .extend((0..bands).map(|band| energy.filter(|_| is_carried(band)).unwrap_or(0.0)));
        }
        while !paths.is_empty() {
            let mut hits = trace(tracer, batch, paths.iter().map(|path| &path.course))?.into_iter();
            paths.retain_mut(|path| {
                let (before, hit) = (*path, &hits.next().unwrap_or(Hit::MISS));
                let energies = &mut energies[path.course.path * bands..][..bands];
                let (mut material, mut shares, mut goes_on, mut random) = (0, &[][..], false, 0);
                kept.fill(0.0);
                if !hit.is_miss() {
                    material = plan.shape.material(hit);
                    shares = Some(plan.tables.row(material))
                        .filter(|row| !row.is_empty())
                        .unwrap_or(&default_row);
                    let mut total = Vec3A::ZERO;
                    for (band, &own) in
                        shares.iter().enumerate().filter(|(band, _)| is_carried(*band))
                    {
                        total += Vec3A::from_array(own);
                        kept[band] = energies[band] * (own[0] + own[1] + own[2]).min(1.0);
                    }
                    let number = numbers.start + path.course.path as u64;
                    let stream = scramble(
                        scramble(seed.wrapping_add(number)).wrapping_add(path.hits.into()),
                    );
                    random = scatter(plan, path, hit, total, stream);
                    goes_on = kept.iter().any(|energy| energy.abs() >= S::LEAST_ENERGY)
                        && path.hits < most_hits
                        && path.reflections <= most_reflections
                        && sink.longest().is_none_or(|longest| path.length < longest);
                }
                let (path, length) = (&before, path.length);
                sink.take(&Segment {
                    path,
                    hit,
                    material,
                    shares,
                    energies,
                    kept: &kept,
                    length,
                    goes_on,
                    random,
                });
                energies.copy_from_slice(&kept);
                goes_on
            });
            sink.end_bounce(tracer, batch)?;
        }
    }
    Ok(())
}

/// Sends the path on in one of the three ways, by their `shares`. Returns a spare random word.
fn scatter(plan: &Plan, path: &mut Path, hit: &Hit, shares: Vec3A, stream: u64) -> u32 {
    let ([diffuse, specular, transmit], [chance, spare]) =
        (shares.to_array(), halves(scramble(stream.wrapping_add(1))));
    let choice = share_of(chance) * (diffuse + specular + transmit);
    path.length += (hit.t - path.first_t()) * path.course.speed();
    path.hits += 1;
    if transmit > 0.0 && choice >= diffuse + specular {
        path.course.pass_through(hit);
    } else {
        let normal = path.course.normal_at(&plan.shape, hit);
        path.course.reflect(
            hit,
            normal,
            (choice < diffuse || specular == 0.0).then(|| halves(stream)),
        );
        path.reflections += 1;
    }
    spare
}
