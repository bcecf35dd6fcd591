//! Sums and tallies equal those of the rays one by one, which the reference has judged.

use std::collections::BTreeMap;

use glam::DVec3;
use rand::Rng;
use raycastd_client::{Cull, Preset, Rays, TallyEntry, Weights};
use raycastd_tests::shapes::{Shape, direction, in_cube, rotation};

use crate::{
    same_bits::subjects,
    support::{Batch, Shared, Subject, assert_same_rows, narrow, seeded, upload, wide},
};

#[test]
fn weighted_sums_of_clear_rays() {
    let (client, sliced, rng) = (Shared::standard(), Shared::finely_sliced(), &mut seeded(1));
    let ([_, subject], [_, again]) =
        (subjects(&client, Preset::Default), subjects(&sliced, Preset::Fast));
    // Groups below, at and above a subgroup, a workgroup and a slice, and channels of unlike size.
    for (point_count, group, channels) in
        [(70, 1, 1), (23, 7, 3), (5, 64, 1), (4, 145, 12), (2, 257, 2), (3, 5, 70)]
    {
        let mut vectors = |count, reach: f64| {
            (0..count).map(|_| narrow(in_cube(rng) * reach)).collect::<Vec<_>>()
        };
        let (points, normals, directions) =
            (vectors(point_count, 2.5), vectors(point_count, 3.0), vectors(group, 2.0));
        let size = |channel: usize| [1.0, 1e-12, 1e12][channel % 3];
        let weights: Vec<f32> = (0..group * channels)
            .map(|i| rng.random_range(-1.0..2.0) * size(i % channels))
            .collect();
        let rays =
            Rays::new(&points[..], &directions[..]).product().normals(&normals[..]).t_max(6.0);
        let batch = Batch { rays: subject.rays(&rays).wait().unwrap(), ..Batch::default() };
        let closest = subject.check("the rays of the sums", &batch).closest;

        for cosine in [false, true] {
            let what = format!("{point_count} x {group} x {channels}, cosine {cosine}");
            let table = Weights::new(&weights, channels).cosine(cosine);
            let sums = subject.visibility(&rays, table).wait().unwrap();
            assert_eq!(sums.len(), point_count * channels);
            for (index, sum) in sums.iter().enumerate() {
                let (point, channel) = (index / channels, index % channels);
                let term = |ray: usize| {
                    let facing =
                        wide(normals[point]).normalize().dot(wide(directions[ray]).normalize());
                    f64::from(weights[ray * channels + channel])
                        * if cosine { facing.max(0.0) } else { 1.0 }
                };
                let expected: f64 =
                    (0..group).filter(|ray| !closest[point * group + ray].is_hit()).map(term).sum();
                let slack =
                    f64::from(size(channel)) * group as f64 * if cosine { 1e-6 } else { 1e-8 };
                assert!(
                    (sum - expected).abs() <= slack,
                    "{what}: sum {index} is {sum}, not {expected}"
                );
            }
            assert_same_rows(&what, &again.visibility(&rays, table).wait().unwrap(), &sums);
        }
    }
}

#[test]
fn ambient_occlusion_is_the_share_of_clear_rays() {
    let (client, rng) = (Shared::standard(), &mut seeded(2));
    let [_, subject] = subjects(&client, Preset::Default);
    let (points, normals): (Vec<_>, Vec<_>) =
        (0..9).map(|_| (narrow(in_cube(rng) * 2.0), narrow(direction(rng)))).unzip();
    let rays = Rays::hemispheres(points, normals, 100, 5);
    let batch = Batch { rays: subject.rays(&rays).wait().unwrap(), ..Batch::default() };
    let closest = subject.check("hemispheres", &batch).closest;
    let shares: Vec<_> = closest
        .chunks(100)
        .map(|rows| rows.iter().filter(|row| !row.is_hit()).count() as f64 / 100.0)
        .collect();
    assert_eq!(subject.ambient_occlusion(&rays).wait().unwrap(), shares);
}

#[test]
fn the_default_offset_and_margin_clear_the_surface_at_every_scale() {
    let (client, rng) = (Shared::standard(), &mut seeded(3));
    for bits in [-20, 0, 28] {
        let turn = rotation(rng) * 2f64.powi(bits);
        let cube = Shape::cube(2).map(|at| turn * at);
        let mesh = upload(&client, &cube);
        let centres: Vec<_> = cube.triangles().map(|[a, b, c]| narrow((a + b + c) / 3.0)).collect();
        let outwards = mesh.face_normals();
        let inwards: Vec<_> = outwards.iter().map(|normal| normal.map(|x| -x)).collect();
        for (normals, share) in [(outwards, 1.0), (inwards, 0.0)] {
            let rays = Rays::hemispheres(&centres[..], normals, 32, 0);
            assert_eq!(mesh.ambient_occlusion(&rays).wait().unwrap(), [share; 48], "at 2^{bits}");
        }
        // Any two sides of a cube see each other.
        let across = Rays::between(&centres[..8], &centres[8..]).product();
        assert_eq!(mesh.line_of_sight(&across).wait().unwrap(), [true; 320], "at 2^{bits}");
    }
}

#[test]
fn tallies_count_closest_hits() {
    for client in [Shared::standard(), Shared::finely_sliced()] {
        let rng = &mut seeded(4);
        for subject in subjects(&client, Preset::Default) {
            let batch = Batch::aimed(&subject.reference, 600, rng).filtered(
                &subject.reference,
                Cull::Front,
                rng,
            );
            let mut totals = BTreeMap::new();
            for row in subject
                .check("the rays of the tally", &batch)
                .closest
                .iter()
                .filter(|row| row.is_hit())
            {
                *totals.entry(row.face).or_insert(0) += 1;
            }
            let entry = |([instance, primitive], rays): ([u32; 2], u64)| TallyEntry {
                instance,
                primitive,
                rays,
            };
            let expected: Vec<_> = totals.into_iter().map(entry).collect();
            assert_same_rows(
                "the tally",
                &subject.tally(&batch.as_rays()).wait().unwrap(),
                &expected,
            );
        }
    }
}

#[test]
fn reductions_add_up_across_chunks() {
    let subject = Subject::shape(&Shared::standard(), &Shape::grid(1));
    let points: Vec<_> =
        (0..1001).map(|i| [if i % 7 == 0 { -0.5 } else { 0.5 }, 0.0, 1.0]).collect();
    let directions: Vec<_> =
        (0..145).map(|i| (DVec3::Z * if i % 5 == 0 { 1.0 } else { -1.0 }).to_array()).collect();
    let rays = Rays::new(points, directions).product();
    assert_eq!(subject.visibility(&rays, Weights::default()).wait().unwrap(), [29.0; 1001]);
    let tally: Vec<_> = subject
        .tally(&rays)
        .wait()
        .unwrap()
        .iter()
        .map(|entry| (entry.primitive, entry.rays))
        .collect();
    assert_eq!(tally, [(0, 858 * 116), (1, 143 * 116)]);
    assert_eq!(subject.tally(&Rays::new([0.0, 0.0, 1.0], [0.0, 0.0, 1.0])).wait().unwrap(), []);
}
