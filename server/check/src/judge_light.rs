//! Asking about materials and paths, and holding the answers against the reference.

use anyhow::{Result, ensure};
use glam::{DVec3, Vec3};
use raycastd_client::{Bounces, Deposit, Field, Materials, Ray, Rays};
use raycastd_reference::{Crossing, Filter};

use crate::subject::{Subject, ray};

const BOUNCES: usize = 6;
/// Far more than the rounding of a path in a room of size 1, and far less than a face.
const TOLERANCE: f64 = 1e-4;

/// `materials` has each face's, 0 or 1.
pub fn transmittance(subject: &Subject, materials: &[u32], rays: &[Ray]) -> Result<()> {
    const SHARES: [[f32; 2]; 2] = [[0.5, 0.9], [0.75, 0.25]];
    let table = SHARES.as_flattened().iter().map(|&share| [0.0, 0.0, share]).collect();
    let (batch, table) = (Rays::packed(rays), Materials::new(table, 2)?);
    let shares = subject.geometry.transmittance(&batch, &table).wait()?;
    for (ray, shares) in rays.iter().zip(shares.chunks(2)) {
        let crossings = subject.reference.crossings(ray, Filter::default());
        for (band, &share) in shares.iter().enumerate() {
            let factor = |one: &Crossing| SHARES[materials[one.face[1] as usize] as usize][band];
            let least: f32 = crossings.iter().map(factor).product();
            let most: f32 = crossings.iter().filter(|one| one.certain).map(factor).product();
            let is_right = (0.999 * least..=1.001 * most).contains(&share);
            ensure!(is_right, "transmittance is {share} for {ray:?}, not {least} to {most}");
        }
    }
    Ok(())
}

/// Each hit lies on its face, with nothing before it, in the direction that a mirror gives. The rays
/// are of unit length, and start inside a closed mesh.
pub fn mirror_paths(subject: &Subject, rays: &[Ray]) -> Result<()> {
    let (batch, fields) =
        (Rays::packed(rays), [Field::Primitive, Field::Point, Field::T, Field::Count]);
    let paths = subject.geometry.paths(&batch, Bounces::new(BOUNCES as u32), &fields).wait()?;
    ensure!(paths.count == vec![BOUNCES as u32; rays.len()], "a path left a closed room");
    let points = paths.point.to_f64();
    for (i, first) in rays.iter().enumerate() {
        let [mut from, mut along] =
            [first.origin, first.direction].map(|xyz| Vec3::from(xyz).as_dvec3());
        for (at, &point) in points.iter().enumerate().skip(i * BOUNCES).take(BOUNCES) {
            let (face, to, t) = ([0, paths.primitive[at]], DVec3::from(point), paths.t[at]);
            let mut faces = subject.reference.nearness(to, u32::MAX);
            let leg = Ray { t_min: 0.01, t_max: t - 0.01, ..ray(from, from + along) };
            let is_right = faces.any(|one| one.face == face && one.distance <= TOLERANCE)
                && to.distance(from + f64::from(t) * along) <= TOLERANCE
                && !subject
                    .reference
                    .crossings(&leg, Filter::default())
                    .iter()
                    .any(|one| one.certain);
            ensure!(is_right, "hit {} of the path of {first:?} is wrong: {to}", at % BOUNCES);
            (from, along) = (to, along.reflect(subject.reference.normal(face).0));
        }
    }
    Ok(())
}

/// In a closed room that absorbs half at each hit, what is left follows from their number.
pub fn energy(subject: &Subject, rays: &[Ray]) -> Result<()> {
    let (batch, table) = (Rays::packed(rays), Materials::new(vec![[0.25, 0.25, 0.0]], 1)?);
    let bounces = Bounces::new(3).materials(&table);
    let deposits = subject.geometry.absorbed(&batch, bounces, Deposit::Primitive).wait()?;
    let absorbed: f64 = deposits.absorbed.iter().map(|one| one.energy).sum();
    let shares =
        [absorbed, deposits.escaped[0], deposits.carried[0]].map(|x| x / rays.len() as f64);
    let is_right = DVec3::from(shares).abs_diff_eq(DVec3::new(15.0, 0.0, 1.0) / 16.0, TOLERANCE);
    ensure!(is_right, "the shares absorbed, escaped and carried are {shares:?}");
    Ok(())
}
