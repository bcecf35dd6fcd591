//! Closest points, containment and signed distance.

use glam::{DAffine3, DVec3};
use rand::Rng;
use raycastd_client::{Field, IDENTITY, Instance, NO_ID, Points};
use raycastd_tests::shapes::{Shape, direction, rotation, rows};

use crate::support::{Answers, Batch, Shared, Subject, narrow, seeded, seeds, upload};

#[test]
fn closed_meshes_at_every_scale() {
    for client in Shared::each_arithmetic() {
        for seed in seeds(1) {
            for bits in [-20, -7, 0, 13, 28] {
                let rng = &mut seeded(seed);
                let turn = rotation(rng) * 2f64.powi(bits);
                // The torus has a cavity in it.
                let cavity = Shape::cube(1).map(|at| at * 0.1 + DVec3::X * 0.7);
                let shape = Shape::torus(14, 7).and(&cavity).map(|at| turn * at);
                let subject = Subject::shape(&client, &shape).closed();
                let what = format!("seed {seed} at 2^{bits}");
                let answers = subject.check(&what, &Batch::aimed(&subject.reference, 300, rng));
                assert!(answers.inside.iter().filter(|&&inside| inside).count() > 30, "{what}");
            }
        }
    }
}

#[test]
fn points_a_hair_from_the_surface_are_on_the_right_side() {
    for client in Shared::each_arithmetic() {
        let rng = &mut seeded(1);
        let mesh = upload(&client, &Shape::cube(4));
        // Towards corners, edges and vertices of the sides, and in any direction.
        let mut on_surface: Vec<_> = mesh.vertices().into_iter().map(DVec3::from).collect();
        on_surface.extend((0..900).map(|_| direction(rng)).map(|at| at / at.abs().max_element()));
        let inside: Vec<bool> = on_surface.iter().map(|_| rng.random()).collect();
        let nudge = |(at, &inside): (&DVec3, _)| {
            narrow(at * (1.0 + 2f64.powi(-19) * if inside { -1.0 } else { 1.0 }))
        };
        let points: Vec<_> = on_surface.iter().zip(&inside).map(nudge).collect();
        let found = mesh.contains(&Points::new(&points[..])).wait().unwrap();
        let signed = mesh.signed_distance(&Points::new(&points[..])).wait().unwrap();
        for i in 0..points.len() {
            assert_eq!((found[i], signed[i] < 0.0), (inside[i], inside[i]), "{:?}", points[i]);
        }
    }
}

#[test]
fn one_missing_face_is_outvoted() {
    let mut cube = Shape::cube(16);
    let points = Points::new(Shape::ball(6, 0.0, &mut seeded(0)).map(|at| at / 2.0).vertices);
    let client = Shared::standard();
    for _ in 0..6 {
        // The hole is too small for two rays in different directions to leave by.
        let face = cube.faces.remove(272);
        assert!(
            upload(&client, &cube).contains(&points).wait().unwrap().iter().all(|&inside| inside)
        );
        cube.faces.insert(272, face);
        cube.faces.rotate_left(512);
    }
}

#[test]
fn inside_a_scene_is_inside_any_instance_that_is_seen() {
    let client = Shared::standard();
    let mesh = upload(&client, &Shape::cube(1));
    let shifted = Instance::new(&mesh, rows(DAffine3::from_translation(DVec3::X))).mask(2);
    let scene = client.scene(&[Instance::new(&mesh, IDENTITY).mask(1), shifted]).wait().unwrap();
    let points = Points::new([-0.5, 0.25, 1.5, 2.5].map(|x| [x, 0.0, 0.0]).to_vec());
    assert_eq!(scene.contains(&points).wait().unwrap(), [true, true, true, false]);
    assert_eq!(scene.signed_distance(&points).wait().unwrap(), [-0.5, -0.25, -0.5, 0.5]);
    assert_eq!(
        scene.signed_distance(&points.clone().mask(1)).wait().unwrap(),
        [-0.5, -0.75, 0.5, 1.5]
    );
    assert_eq!(scene.signed_distance(&points.mask(4)).wait().unwrap(), [f32::INFINITY; 4]);
}

#[test]
fn distances_are_measured_in_the_world_and_not_in_the_mesh() {
    let client = Shared::standard();
    let stretch = rows(DAffine3::from_scale(DVec3::new(8.0, 1.0, 1.0)));
    let scene =
        client.scene(&[Instance::new(&upload(&client, &Shape::cube(1)), stretch)]).wait().unwrap();
    // In the mesh's space the side at x = 8 is the nearest.
    let hits = scene.closest_point(&Points::new([7.0, 0.5, 0.0]), Field::ALL).wait().unwrap();
    assert_eq!((hits.t[0], hits.normal[0]), (0.5, [0.0, 1.0, 0.0]));
    assert!(DVec3::from(hits.point.to_f64()[0]).distance(DVec3::new(7.0, 1.0, 0.0)) < 1e-5);
}

#[test]
fn the_radius_is_open_and_the_lowest_face_wins_a_tie() {
    let mesh = upload(&Shared::standard(), &Shape::cube(1));
    let centre =
        Points::new([0.0; 3]).radius(vec![0.0, -1.0, f32::NAN, 1.0, 1f32.next_up(), f32::MAX]);
    let hits = mesh.closest_point(&centre, &[Field::Primitive]).wait().unwrap();
    assert_eq!(hits.primitive, [NO_ID, NO_ID, NO_ID, NO_ID, 0, 0]);
    let beyond = Points::new(&[[0.0; 3], [3.0; 3]]).radius(0.5);
    assert_eq!(mesh.signed_distance(&beyond).wait().unwrap(), [-f32::INFINITY, f32::INFINITY]);
}

#[test]
fn points_on_the_surface_and_far_away() {
    let (client, rng) = (Shared::standard(), &mut seeded(2));
    let shape = Shape::ball(4, 0.2, rng);
    let subject = Subject::shape(&client, &shape).closed();
    let far = (0..100).map(|i| narrow(direction(rng) * 1.25f64.powi(i)));
    let batch =
        Batch { points: shape.vertices.iter().copied().chain(far).collect(), ..Batch::default() };
    subject.judge("near and far", &batch, &Answers::ask(&subject, &batch));
}

/// Solving for both barycentrics at once loses as many digits as the face is long over wide.
#[test]
fn points_on_and_just_off_thin_faces() {
    let (client, rng) = (Shared::standard(), &mut seeded(3));
    let slivers = Shape::slivers(300, rng);
    let subject = Subject::shape(&client, &slivers);
    let near = |(index, [a, b, c]): (usize, [DVec3; 3])| {
        let height = [0.0, 1e-6, 1e-4, 1e-2][index % 4];
        narrow(a.lerp(b.lerp(c, rng.random()), rng.random()) + height * direction(rng))
    };
    let points = slivers.triangles().enumerate().map(near).collect();
    let batch = Batch { points, ..Batch::default() };
    subject.judge("thin faces", &batch, &Answers::ask(&subject, &batch));
}
