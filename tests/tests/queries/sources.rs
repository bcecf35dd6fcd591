//! Each source makes the rays that it promises, and those rays sent explicitly give the same bits.

use glam::{DAffine3, DVec3};
use rand::Rng;
use raycastd_client::{Client, Column, Field, Orthographic, Pinhole, Preset, Ray, Rays, Transform};
use raycastd_tests::shapes::{direction, distortion, from_rows, in_cube, rotation, rows};

use crate::{
    same_bits::subjects,
    support::{Batch, Shared, Subject, assert_same_rows, narrow, rows_of, seeded, wide},
};

fn scene(client: &Client) -> Subject {
    let [_, scene] = subjects(client, Preset::Default);
    assert_eq!(scene.origin(), [0.0; 3]);
    scene
}

/// The source's rays, once they are known to trace alike from the source and from a buffer, and
/// however the batch is sliced.
#[track_caller]
fn spell_out(source: &Rays) -> Vec<Ray> {
    let (client, sliced) = (Shared::standard(), Shared::finely_sliced());
    let subject = scene(&client);
    let batch = Batch { rays: subject.rays(source).wait().unwrap(), ..Batch::default() };
    let explicit = subject.check("explicit rays", &batch);
    for subject in [subject, scene(&sliced)] {
        assert_same_rows("rays", &subject.rays(source).wait().unwrap(), &batch.rays);
        let closest = rows_of(subject.closest(source, Field::ALL).wait().unwrap());
        assert_same_rows("closest", &closest, &explicit.closest);
        let all = rows_of(subject.all_hits(source, Field::ALL).wait().unwrap());
        assert_same_rows("all hits", &all, &explicit.all.concat());
        let counts: Vec<_> = explicit.all.iter().map(|all| all.len() as u32).collect();
        assert_same_rows("counts", &subject.count(source).wait().unwrap(), &counts);
        let hit: Vec<_> = closest.iter().map(|row| row.is_hit()).collect();
        assert_same_rows("occluded", &subject.occluded(source).wait().unwrap(), &hit);
    }
    batch.rays
}

/// Compares origins and directions with a formula's, to within f32 rounding.
#[track_caller]
fn assert_near(rays: &[Ray], expected: impl IntoIterator<Item = (DVec3, DVec3)>) {
    let expected: Vec<_> = expected.into_iter().collect();
    assert_eq!(rays.len(), expected.len());
    let near = |found: [f32; 3], exact: DVec3| {
        wide(found).distance(exact) < 2e-6 * exact.length().max(1.0)
    };
    for (index, (ray, (origin, direction))) in rays.iter().zip(expected).enumerate() {
        assert!(
            near(ray.origin, origin) && near(ray.direction, direction),
            "ray {index} is {ray:?}, not {origin} along {direction}"
        );
    }
}

fn vectors(count: usize, reach: f64, seed: u64) -> Vec<[f32; 3]> {
    let rng = &mut seeded(seed);
    (0..count).map(|_| narrow(in_cube(rng) * reach)).collect()
}

fn pairs<'a>(
    first: &'a [[f32; 3]],
    second: &'a [[f32; 3]],
) -> impl Iterator<Item = (DVec3, DVec3)> + 'a {
    first.iter().flat_map(|&a| second.iter().map(move |&b| (wide(a), wide(b))))
}

fn poses() -> Vec<Transform> {
    let rng = &mut seeded(9);
    (0..3).map(|_| rows(DAffine3::from_mat3_translation(rotation(rng), in_cube(rng)))).collect()
}

/// A pattern of rays in each pose in turn.
fn posed(
    poses: &[Transform],
    pattern: impl Iterator<Item = (DVec3, DVec3)> + Clone,
) -> Vec<(DVec3, DVec3)> {
    let in_pose = |pose: DAffine3| {
        pattern
            .clone()
            .map(move |(from, along)| (pose.transform_point3(from), pose.transform_vector3(along)))
    };
    poses.iter().copied().map(from_rows).flat_map(in_pose).collect()
}

fn pixels(width: u32, height: u32) -> impl Iterator<Item = (f64, f64)> + Clone {
    (0..height).flat_map(move |row| (0..width).map(move |column| (column.into(), row.into())))
}

#[test]
fn one_origin_with_many_directions_and_the_reverse() {
    let (one, many) = (vectors(1, 1.0, 1), vectors(211, 2.0, 2));
    let ends: Vec<_> = (0..211).map(|i| 1.0 + i as f32).collect();
    let rays = spell_out(&Rays::new(one[0], &many[..]).t_min(0.125).t_max(&ends[..]));
    assert_near(&rays, pairs(&one, &many));
    assert!(rays.iter().zip(&ends).all(|(ray, &end)| (ray.t_min, ray.t_max) == (0.125, end)));
    assert_near(&spell_out(&Rays::new(&many[..], one[0])), pairs(&many, &one));
}

#[test]
fn every_point_with_every_direction() {
    let (points, directions) = (vectors(13, 2.0, 3), vectors(29, 1.0, 4));
    let product = Rays::new(&points[..], &directions[..]).product();
    assert_near(&spell_out(&product), pairs(&points, &directions));

    let normals = vectors(13, 50.0, 5);
    let lift = |(&point, &normal)| narrow(wide(point) + 0.25 * wide(normal).normalize());
    let lifted: Vec<_> = points.iter().zip(&normals).map(lift).collect();
    assert_near(
        &spell_out(&product.normals(&normals[..]).offset(0.25)),
        pairs(&lifted, &directions),
    );
}

#[test]
fn every_point_with_every_target() {
    let (points, targets) = (vectors(17, 3.0, 6), vectors(19, 3.0, 7));
    let rays = spell_out(&Rays::between(&points[..], &targets[..]).product().margin(0.125));
    assert_near(&rays, pairs(&points, &targets).map(|(from, to)| (from, to - from)));
    for ray in rays {
        let share = 0.125 / wide(ray.direction).length() as f32;
        assert!(
            (ray.t_min - share).abs() < 1e-6 && (ray.t_max - (1.0 - share)).abs() < 1e-6,
            "{ray:?}"
        );
    }
}

#[test]
fn a_pinhole_camera() {
    let camera = Pinhole::new(15, 9, [7.0, 6.5], [6.25, 4.5]);
    let look = |(x, y): (f64, f64)| {
        (DVec3::ZERO, DVec3::new((x - 6.25) / 7.0, (y - 4.5) / 6.5, 1.0).normalize())
    };
    assert_near(
        &spell_out(&Rays::pinhole(camera, poses())),
        posed(&poses(), pixels(15, 9).map(look)),
    );
}

#[test]
fn an_orthographic_camera() {
    let camera = Orthographic::new(11, 14, [5.5, 3.5]);
    let look = |(x, y): (f64, f64)| {
        (DVec3::new((x + 0.5) * 0.5 - 2.75, (y + 0.5) * 0.25 - 1.75, 0.0), DVec3::Z)
    };
    assert_near(
        &spell_out(&Rays::orthographic(camera, poses())),
        posed(&poses(), pixels(11, 14).map(look)),
    );
}

#[test]
fn a_spinning_lidar() {
    let elevations = [-1.2, -0.1, 0.0, 0.4f64];
    let azimuths: Vec<_> = (0..37).map(|step| f64::from(step) * 0.7 - 9.0).collect();
    let beam = |(column, row): (f64, f64)| {
        let (up, around) = (elevations[row as usize], azimuths[column as usize]);
        (DVec3::ZERO, DVec3::new(up.cos() * around.cos(), up.cos() * around.sin(), up.sin()))
    };
    let rays = spell_out(&Rays::lidar(&elevations, &azimuths, poses()).t_max(40.0));
    assert_near(&rays, posed(&poses(), pixels(37, 4).map(beam)));
    assert!(rays.iter().all(|ray| (ray.t_min, ray.t_max) == (0.0, 40.0)));
}

#[test]
fn any_pattern_in_many_poses() {
    let rng = &mut seeded(8);
    let poses: Vec<_> = (0..7)
        .map(|_| rows(DAffine3::from_mat3_translation(distortion(rng), in_cube(rng))))
        .collect();
    let (origins, directions) = (vectors(31, 0.5, 9), vectors(31, 1.0, 10));
    let pattern = origins.iter().zip(&directions).map(|(&from, &along)| (wide(from), wide(along)));
    let packed: Vec<_> = origins
        .iter()
        .zip(&directions)
        .map(|(&from, &along)| crate::support::ray(from, along))
        .collect();
    for source in [Rays::new(&origins[..], &directions[..]), Rays::packed(packed)] {
        assert_near(&spell_out(&source.poses(&poses[..])), posed(&poses, pattern.clone()));
    }
}

#[test]
fn a_pose_for_each_ray() {
    let rng = &mut seeded(11);
    let poses: Vec<_> = (0..150)
        .map(|_| rows(DAffine3::from_mat3_translation(rotation(rng), in_cube(rng))))
        .collect();
    let rays =
        spell_out(&Rays::new([0.0; 3], [1.0, 0.0, 0.0]).poses(Column::repeated(&poses[..], 1)));
    assert_near(&rays, posed(&poses, std::iter::once((DVec3::ZERO, DVec3::X))));
}

#[test]
fn hemispheres_are_seeded_and_cosine_weighted() {
    const SAMPLES: usize = 2048;
    let rng = &mut seeded(12);
    let mut normals = vec![[0.0, 0.0, 1.0], [0.0, 0.0, -1.0], [1e-25, 0.0, 0.0], [0.0, -1e25, 0.0]];
    normals.extend((0..4).map(|_| narrow(direction(rng) * rng.random_range(0.1..10.0))));
    let points = vectors(normals.len(), 1.0, 13);
    let source =
        |samples, seed| Rays::hemispheres(&points[..], &normals[..], samples, seed).offset(0.125);
    assert_ne!(spell_out(&source(37, 1)), spell_out(&source(37, 2)));

    let rays = scene(&Shared::standard()).rays(&source(SAMPLES as u32, 1)).wait().unwrap();
    assert_eq!(rays.len(), points.len() * SAMPLES);
    for ((rays, &point), &normal) in rays.chunks(SAMPLES).zip(&points).zip(&normals) {
        let normal = wide(normal).normalize();
        let directions = || rays.iter().map(|ray| wide(ray.direction));
        assert!(
            rays.iter().all(|ray| wide(ray.origin).distance(wide(point) + normal / 8.0) < 1e-6)
        );
        assert!(
            directions()
                .all(|along| (along.length() - 1.0).abs() < 1e-5 && along.dot(normal) > -1e-6)
        );
        // The mean is 2/3 of the normal, and a cone of 45 degrees holds half. Both limits are about
        // four standard errors of independent samples.
        let mean = directions().sum::<DVec3>() / SAMPLES as f64;
        let steep = directions().filter(|along| along.dot(normal).powi(2) > 0.5).count();
        assert!(
            mean.distance(normal * 2.0 / 3.0) < 0.05 && steep.abs_diff(SAMPLES / 2) < 90,
            "{mean} and {steep} about {normal}"
        );
    }
}
