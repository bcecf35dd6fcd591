//! Input that upsets a builder or a traversal, under both presets and both kinds of arithmetic.

use glam::DVec3;
use rand::{Rng, rngs::StdRng};
use raycastd_client::{Build, Cull, Field, Preset, Ray, Rays};
use raycastd_tests::shapes::{Shape, direction, in_cube, rotation};

use crate::{
    same_bits::subjects,
    support::{Answers, Batch, Shared, Subject, assert_same_rows, ray, seeded, seeds},
};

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

/// Boxes this large overflow a box test, soonest for rays along an axis.
#[test]
fn faces_at_the_ends_of_the_number_line_hide_nothing() {
    for client in Shared::each_arithmetic() {
        let (rng, near) = (&mut seeded(1), Shape::soup(60, &mut seeded(2)));
        let subject = Subject::shape(&client, &near);
        let batch = Batch::aimed(&subject.reference, 400, rng);
        let expected = subject.check("alone", &batch);
        for distance in [1e24, 1e30, 1e36, 3e38] {
            let far = [distance, -distance].map(|at| {
                [DVec3::ONE, DVec3::new(1.0, 1.0, 0.999), DVec3::new(1.0, 0.999, 1.0)]
                    .map(|v| v * at)
            });
            let all = near.clone().and(&Shape::from_triangles(far));
            let mesh = client.mesh(&all.vertices, &all.faces).wait().unwrap();
            let what = format!("beside faces at {distance:e}");
            let found = Answers::ask(&mesh, &batch);
            assert_same_rows(&what, &found.closest, &expected.closest);
            assert_same_rows(&what, &found.nearest, &expected.nearest);
        }
    }
}

#[test]
fn a_whole_line_meets_what_a_long_enough_interval_does() {
    for client in Shared::each_arithmetic() {
        for subject in subjects(&client, Preset::Default) {
            let aimed = Batch::aimed(&subject.reference, 300, &mut seeded(1));
            let from =
                |t_min| Batch::of(aimed.rays.iter().map(|&ray| Ray { t_min, ..ray }).collect());
            let expected = subject.check("a long interval", &from(-1e12));
            for t_min in [-1e30, f32::MIN, f32::NEG_INFINITY] {
                Answers::ask(&subject, &from(t_min)).assert_same(&format!("{t_min:e}"), &expected);
            }
        }
    }
}

#[test]
fn a_ray_from_very_far_away_still_hits() {
    for client in Shared::each_arithmetic() {
        let subject = Subject::shape(&client, &Shape::cube(2));
        for distance in [1e20, 1e26, 1e33] {
            let ray = Ray { t_min: distance / 2.0, ..ray([0.25, 0.5, distance], [0.0, 0.0, -1.0]) };
            let rays = Rays::packed(vec![ray, Ray { t_min: 0.0, ..ray }]);
            assert_eq!(subject.closest(&rays, &[Field::T]).wait().unwrap().t, [distance; 2]);
        }
    }
}
