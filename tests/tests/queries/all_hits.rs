//! Rays with more hits than a page or a chunk holds.

use glam::DVec3;
use rand::seq::SliceRandom;
use raycastd_client::{Field, Ray, Rays};
use raycastd_tests::shapes::Shape;

use crate::support::{Batch, Shared, Subject, assert_same_rows, ray, seeded, upload};

/// Triangles about the z axis at these heights.
fn stack(heights: &[u32]) -> Shape {
    let corners = [[-2.0, -1.0], [2.0, -1.0], [0.0, 3.0]];
    Shape::from_triangles(heights.iter().map(|&z| corners.map(|[x, y]| DVec3::new(x, y, z.into()))))
}

#[test]
fn rays_of_every_length_side_by_side() {
    let mut heights: Vec<u32> = (0..600).map(|i| i / 2).collect();
    heights.shuffle(&mut seeded(1));
    let reaching = |i: u16| Ray {
        t_max: f32::from(i * 37 % 301) + 0.5,
        ..ray([0.25, 0.5, -1.0], [0.0, 0.0, 1.0])
    };
    let batch = Batch::of((0..150).map(reaching).collect());
    for client in [Shared::standard(), Shared::finely_sliced()] {
        let answers = Subject::shape(&client, &stack(&heights)).check("a stack", &batch);
        for (ray, all) in batch.rays.iter().zip(&answers.all) {
            assert_eq!(all.len(), 2 * ray.t_max as usize);
        }
    }
}

/// A chunk is under 4 MiB and these fields take 44 bytes, so one ray spans several chunks. Hits
/// come seven to a height, so that pages end between hits of equal t.
#[test]
fn one_ray_spans_several_chunks() {
    const FACES: u32 = 120_000;
    let mut heights: Vec<u32> = (0..FACES).map(|i| 1 + i / 7).collect();
    heights.shuffle(&mut seeded(2));
    let mut sorted: Vec<_> = heights.iter().zip(0..).map(|(&z, face)| (z as f32, face)).collect();
    sorted.sort_by(|a, b| a.partial_cmp(b).unwrap());

    let mesh = upload(&Shared::standard(), &stack(&heights));
    let rays =
        Rays::new([0.0, 0.0, 0.0], [0.0, 0.0, 1.0]).t_max(&[1.5, 0.5, f32::INFINITY, 0.5, 2.5]);
    let hits = mesh.all_hits(&rays, Field::ALL).wait().unwrap();
    assert_eq!(mesh.count(&rays).wait().unwrap(), [7, 0, FACES, 0, 14]);
    assert_eq!(hits.offsets, [0, 7, 7, FACES + 7, FACES + 7, FACES + 21].map(u64::from));
    let found: Vec<_> = hits.t.iter().map(|t| t.round()).zip(hits.primitive).collect();
    assert_same_rows("hits", &found, &[&sorted[..7], &sorted, &sorted[..14]].concat());
}

#[test]
fn many_rays_fill_several_chunks() {
    let mesh = upload(&Shared::same_host(), &stack(&(1..=40).rev().collect::<Vec<_>>()));
    let counts = || (0..12_000).map(|i: u32| i * 7 % 41);
    let ends: Vec<_> = counts().map(|count| count as f32 + 0.5).collect();
    let rays = Rays::new([0.0, 0.0, 0.0], [0.0, 0.0, 1.0]).t_max(ends);
    let hits = mesh.all_hits(&rays, Field::ALL).wait().unwrap();
    let lengths: Vec<_> = hits.offsets.windows(2).map(|ends| (ends[1] - ends[0]) as u32).collect();
    assert_same_rows("counts", &lengths, &counts().collect::<Vec<_>>());
    let faces: Vec<_> = counts().flat_map(|count| (40 - count..40).rev()).collect();
    assert_same_rows("faces", &hits.primitive, &faces);
}
