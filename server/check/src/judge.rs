//! Asking about rays and points, and holding the answers against the reference.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use glam::{DVec3, Vec3};
use raycastd_client::{Field, Hits, InsideRule, NO_ID, Points, Ray, Rays};
use raycastd_reference::{Crossing, Filter, Nearness};

use crate::subject::Subject;

const FIELDS: &[Field] = &[Field::T, Field::Instance, Field::Primitive];

/// Closest, any, count, all hits and the tally.
pub fn rays(subject: &Subject, rays: &[Ray]) -> Result<()> {
    let (geometry, batch) = (&subject.geometry, Rays::packed(rays));
    let (closest, any) =
        (geometry.closest(&batch, FIELDS).wait()?, geometry.any(&batch, FIELDS).wait()?);
    let (counts, all) = (geometry.count(&batch).wait()?, geometry.all_hits(&batch, FIELDS).wait()?);
    let mut tally = BTreeMap::new();
    for (i, ray) in rays.iter().enumerate() {
        let crossings = subject.reference.crossings(ray, Filter::default());
        let certain: Vec<_> = crossings.iter().filter(|crossing| crossing.certain).collect();
        let is_allowed = |hits: &Hits, at: usize| match hits.primitive[at] {
            NO_ID => certain.is_empty(),
            _ => crossings.iter().any(|crossing| is_crossing(hits, at, crossing)),
        };
        let listed = all.offsets[i] as usize..all.offsets[i + 1] as usize;
        let is_listed =
            |crossing: &&Crossing| listed.clone().any(|at| is_crossing(&all, at, crossing));
        let is_in_time =
            |crossing: &&Crossing| f64::from(closest.t[i]) <= crossing.t + crossing.slack;
        for (question, is_right) in [
            ("closest", is_allowed(&closest, i) && certain.iter().all(is_in_time)),
            ("any", is_allowed(&any, i)),
            ("count", (certain.len()..=crossings.len()).contains(&(counts[i] as usize))),
            (
                "all hits",
                listed.clone().all(|at| is_allowed(&all, at)) && certain.iter().all(is_listed),
            ),
        ] {
            ensure!(is_right, "{question} is wrong for {ray:?}, which crosses {crossings:?}");
        }
        if closest.primitive[i] != NO_ID {
            *tally.entry((closest.instance[i], closest.primitive[i])).or_default() += 1;
        }
    }
    ensure!(!tally.is_empty(), "no ray hit anything");
    let entries = geometry.tally(&batch).wait()?;
    let entries = entries.iter().map(|entry| ((entry.instance, entry.primitive), entry.rays));
    ensure!(entries.eq(tally), "the tally differs from the closest hits");
    Ok(())
}

fn is_crossing(hits: &Hits, at: usize, crossing: &Crossing) -> bool {
    crossing.face == [hits.instance[at], hits.primitive[at]]
        && (f64::from(hits.t[at]) - crossing.t).abs() <= crossing.slack
}

/// Closest point, contains and signed distance, of closed meshes. `batch` stands for the `points`.
pub fn points(subject: &Subject, batch: &Points, points: &[[f32; 3]]) -> Result<()> {
    let Subject { geometry, reference, .. } = subject;
    let nearest = geometry.closest_point(batch, &[Field::T]).wait()?.t;
    let (inside, signed) =
        (geometry.contains(batch).wait()?, geometry.signed_distance(batch).wait()?);
    for (i, &point) in points.iter().enumerate() {
        let point = Vec3::from(point).as_dvec3();
        let faces: Vec<Nearness> = reference.nearness(point, u32::MAX).collect();
        let [least, most] = [-1.0, 1.0].map(|sign| {
            faces.iter().map(|face| face.distance + sign * face.slack).fold(f64::INFINITY, f64::min)
        });
        let is_on_surface = least <= 0.0;
        for (question, is_right) in [
            ("closest point", (least..=most).contains(&nearest[i].into())),
            ("contains", is_on_surface || inside[i] == reference.contains(point, u32::MAX)),
            ("signed distance", signed[i] == if inside[i] { -nearest[i] } else { nearest[i] }),
        ] {
            let got = (nearest[i], inside[i], signed[i]);
            ensure!(is_right, "{question} is wrong for {point}, {least} to {most} away: {got:?}");
        }
    }
    Ok(())
}

/// The winding number of a mesh, and the rule that goes by it.
pub fn winding(subject: &Subject, points: &[[f32; 3]]) -> Result<()> {
    const TOLERANCE: f64 = 1e-3;
    let batch = Points::new(points);
    let numbers = subject.geometry.winding_number(&batch).wait()?;
    let inside = subject.geometry.contains(&batch.rule(InsideRule::Winding)).wait()?;
    for (i, point) in clear_of(subject, points) {
        let exact: f64 = subject.reference.windings(point, u32::MAX).sum();
        let is_right = (f64::from(numbers[i]) - exact).abs() <= TOLERANCE
            && (inside[i] == (exact.abs() >= 0.5) || (exact.abs() - 0.5).abs() <= TOLERANCE);
        let got = (numbers[i], inside[i]);
        ensure!(is_right, "winding is wrong for {point}, where it is {exact}: {got:?}");
    }
    Ok(())
}

/// The enclosed rule, on faces that bound the `solid`.
pub fn enclosed(subject: &Subject, solid: &Subject, points: &[[f32; 3]]) -> Result<()> {
    let inside =
        subject.geometry.contains(&Points::new(points).rule(InsideRule::Enclosed)).wait()?;
    for (i, point) in clear_of(solid, points) {
        let is_right = inside[i] == solid.reference.contains(point, u32::MAX);
        ensure!(is_right, "enclosed is wrong for {point}: {}", inside[i]);
    }
    Ok(())
}

/// The points that are well away from the surface, with their numbers.
fn clear_of(subject: &Subject, points: &[[f32; 3]]) -> impl Iterator<Item = (usize, DVec3)> {
    let is_clear = |(_, point): &(_, DVec3)| {
        subject
            .reference
            .nearness(*point, u32::MAX)
            .all(|face| face.distance > 0.01 * subject.reach)
    };
    points.iter().map(|&point| Vec3::from(point).as_dvec3()).enumerate().filter(is_clear)
}
