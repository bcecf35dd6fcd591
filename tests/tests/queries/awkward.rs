//! Input that upsets a builder or a traversal, under both presets and both kinds of arithmetic.

use glam::DVec3;
use rand::{Rng, rngs::StdRng};
use raycastd_client::{Build, Cull, Preset};
use raycastd_tests::shapes::{Shape, direction, in_cube, rotation};

use crate::support::{Answers, Batch, Shared, Subject, seeded, seeds};

#[track_caller]
fn holds(make: impl Fn(&mut StdRng) -> Shape) {
    for client in Shared::each_arithmetic() {
        for seed in seeds(1) {
            let (rng, what) = (&mut seeded(seed), format!("seed {seed}"));
            let shape = make(rng);
            let subject = Subject::shape(&client, &shape);
            let batch = Batch::aimed(&subject.reference, 400, rng);
            let answers = subject.check(&what, &batch);

            let build = Build::default().preset(Preset::Fast);
            let fast = client.mesh_with(&shape.vertices, &shape.faces, build).wait().unwrap();
            Answers::ask(&fast, &batch).assert_same(&format!("{what}, fast preset"), &answers);

            let cull = if rng.random() { Cull::Front } else { Cull::Back };
            let filtered = batch.filtered(&subject.reference, cull, rng);
            subject.judge(
                &format!("{what}, filtered"),
                &filtered,
                &Answers::ask(&subject, &filtered),
            );
        }
    }
}

#[test]
fn vertices_without_faces() {
    holds(|rng| Shape { faces: Vec::new(), ..Shape::soup(5, rng) });
}

#[test]
fn tiny() {
    holds(|rng| Shape::soup(200, rng).map(|at| at * 2f64.powi(-21)));
}

#[test]
fn huge() {
    holds(|rng| Shape::soup(200, rng).map(|at| at * 2f64.powi(28)));
}

#[test]
fn flat() {
    holds(|_| Shape::grid(16));
}

#[test]
fn flat_and_overlapping() {
    holds(|rng| Shape::soup(100, rng).map(|at| at.with_y(0.75)));
}

#[test]
fn far_from_zero_on_one_axis() {
    holds(|rng| Shape::soup(200, rng).map(|at| at + DVec3::X * 4096.0));
}

#[test]
fn faces_with_no_area_among_others() {
    holds(|rng| {
        let lattice = |rng: &mut StdRng| (in_cube(rng) * 32.0).round() / 64.0;
        let flawed = (0..120).map(|i| {
            let (a, step) = (lattice(rng), lattice(rng));
            [[a, a, a], [a, a + step, a], [a - step, a, a + step]][i % 3]
        });
        Shape::from_triangles(flawed.collect::<Vec<_>>()).and(&Shape::soup(150, rng))
    });
}

#[test]
fn coincident_faces() {
    holds(|rng| {
        let few = Shape::soup(3, rng);
        Shape { faces: few.faces.repeat(40), ..few }
    });
}

#[test]
fn faces_with_one_centre() {
    holds(|rng| {
        let about_zero = |_| {
            let (a, b) = (direction(rng), direction(rng));
            [a, b, -a - b]
        };
        Shape::from_triangles((0..100).map(about_zero))
    });
}

#[test]
fn long_thin_faces_among_small_ones() {
    holds(|rng| Shape::ball(8, 0.1, rng).map(|at| at / 2.0).and(&Shape::slivers(150, rng)));
}

#[test]
fn large_slanted_faces_among_small_ones() {
    holds(|rng| {
        let turn = rotation(rng);
        Shape::cube(1).map(|at| turn * at * 8.0).and(&Shape::soup(1000, rng))
    });
}

#[test]
fn a_dense_object_in_a_vast_scene() {
    holds(|rng| {
        let specks = Shape::soup(30, rng).map(|at| at * 2f64.powi(24));
        Shape::ball(12, 0.05, rng).map(|at| at / 64.0).and(&specks)
    });
}

/// Each face is a little larger and further out than the last, which makes a tree like a list.
#[test]
fn sizes_in_a_geometric_series() {
    holds(|_| {
        let face = |i| DVec3::AXES.map(|axis| (axis + 0.25) * 1.25f64.powi(i));
        Shape::from_triangles((-60..90).map(face))
    });
}
