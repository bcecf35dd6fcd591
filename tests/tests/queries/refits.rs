//! A refit answers with the same bits as a fresh build.

use glam::{DQuat, DVec3};
use rand::{rngs::StdRng, seq::SliceRandom};
use raycastd_client::{Build, Client, Mesh, Preset};
use raycastd_tests::shapes::{Shape, in_cube};

use crate::support::{Answers, Batch, Shared, Subject, scatter, seeded, upload};

/// Refits through `frames`, each from the one before, under both presets.
#[track_caller]
fn follows(frames: &[Shape]) {
    let (client, rng) = (Shared::standard(), &mut seeded(1));
    // The same content is one mesh to a daemon, so the fresh builds are made on another.
    let other = Shared::finely_sliced();
    for preset in [Preset::Default, Preset::Fast] {
        let build = Build::default().preset(preset);
        let mut mesh =
            client.mesh_with(&frames[0].vertices, &frames[0].faces, build).wait().unwrap();
        for (index, frame) in frames.iter().enumerate().skip(1) {
            mesh = mesh.refit(&frame.vertices).wait().unwrap();
            like_fresh(&format!("frame {index}, {preset:?}"), &mesh, &other, frame, rng);
        }
    }
}

#[track_caller]
fn like_fresh(what: &str, refitted: &Mesh, other: &Client, shape: &Shape, rng: &mut StdRng) {
    let fresh = Subject::shape(other, shape);
    let batch = Batch::aimed(&fresh.reference, 190, rng);
    Answers::ask(refitted, &batch).assert_same(what, &fresh.check(what, &batch));
}

#[test]
fn a_twist_that_grows_frame_by_frame() {
    let shape = Shape::torus(24, 8).and(&Shape::slivers(20, &mut seeded(2)));
    let twisted = |amount: f64| shape.map(|at| DQuat::from_rotation_x(amount * at.x) * at);
    follows(&[0.0, 0.02, 0.1, 0.5, 2.0].map(twisted));
}

#[test]
fn faces_with_no_area_open_up_and_close_again() {
    let open = Shape::soup(120, &mut seeded(3));
    let mut shut = open.clone();
    for (index, &[a, b, c]) in open.faces.iter().enumerate().step_by(3) {
        shut.vertices[b as usize] = shut.vertices[a as usize];
        if index % 2 == 0 {
            shut.vertices[c as usize] = shut.vertices[a as usize];
        }
    }
    follows(&[shut.clone(), open, shut]);
}

#[test]
fn a_mesh_opens_up_from_one_point() {
    let ball = Shape::ball(5, 0.2, &mut seeded(4));
    follows(&[ball.map(|_| DVec3::ZERO), ball]);
}

#[test]
fn a_tree_that_has_decayed() {
    let rng = &mut seeded(5);
    let soup = Shape::soup(600, rng);
    let mut scrambled = soup.clone();
    scrambled.vertices.as_chunks_mut::<3>().0.shuffle(rng);
    let jiggled = scrambled.map(|at| at + 0.01 * in_cube(rng));
    follows(&[soup, scrambled, jiggled]);
}

#[test]
fn a_jump_in_scale_and_place() {
    let cube = Shape::cube(3);
    follows(&[
        cube.clone(),
        cube.map(|at| at * 1e6),
        cube.map(|at| at * 1e-5),
        cube.map(|at| at + 1000.0),
    ]);
}

#[test]
fn one_face_and_none() {
    for count in [0, 1, 2] {
        follows(&[6, 7].map(|seed| Shape::soup(count, &mut seeded(seed))));
    }
}

#[test]
fn the_old_mesh_and_the_new_are_independent() {
    let (client, rng) = (Shared::standard(), &mut seeded(8));
    let shape = Shape::ball(4, 0.3, rng);
    let old = upload(&client, &shape);
    let new = old.refit(&shape.map(|at| at * DVec3::new(1.1, 0.9, 1.0)).vertices).wait().unwrap();
    let both = Subject::scene(&client, &scatter(&[old.clone(), new.clone()], 8, rng)).closed();
    both.check("both in a scene", &Batch::aimed(&both.reference, 200, rng));
    drop(both);
    old.close().wait().unwrap();
    let new = Subject::mesh(&new).closed();
    new.check("after the old one is gone", &Batch::aimed(&new.reference, 200, rng));
}
