//! `raycast sdf`, against the distance to a box.

use glam::DVec3;
use raycastd_tests::daemon::Daemon;
use serde_json::json;

use crate::cli::{CUBE, Desk, assert_within, big_endian};

fn cube_distance(point: DVec3) -> f64 {
    let beyond = (point - 1.0).abs() - 1.0;
    beyond.max(DVec3::ZERO).length() + beyond.max_element().min(0.0)
}

#[test]
fn each_format_has_the_distances_in_its_own_order() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    let line = "sdf cube.obj --bounds 0.25,-0.5,0.6,2.25,2.5,4.6 --cell 1 -o";
    let point = |x, y, z| DVec3::new(0.25, -0.5, 0.6) + glam::ivec3(x, y, z).as_dvec3();
    let points: Vec<_> = (0..60).map(|n| point(n / 20, n / 5 % 4, n % 5)).collect();
    let wanted: Vec<_> = points.iter().copied().map(cube_distance).collect();

    desk.text(&format!("{line} out.npy"));
    let (shape, values) = desk.array::<f32>("out.npy");
    assert_eq!(shape, [3, 4, 5]);
    assert_within(&values.into_iter().map(f64::from).collect::<Vec<_>>(), &wanted, 1e-5);

    desk.text(&format!("{line} out.csv"));
    assert_within(&desk.column("out.csv", "signed_distance"), &wanted, 1e-5);
    let ys: Vec<_> = points.iter().map(|point| point.y).collect();
    assert_within(&desk.column("out.csv", "point_y"), &ys, 1e-9);

    desk.text(&format!("{line} out.vtk"));
    assert!(desk.after("out.vtk", "DIMENSIONS ").starts_with(b"3 4 5\nORIGIN 0.25 -0.5 0."));
    let wanted: Vec<_> = (0..60).map(|n| cube_distance(point(n % 3, n / 3 % 4, n / 12))).collect();
    assert_within(&big_endian(&desk.after("out.vtk", "default\n"), 60), &wanted, 1e-5);

    let usual = desk.json("sdf cube.obj --resolution 5 -o out.ply");
    assert_eq!((&usual["shape"], &usual["inside"]), (&json!([5, 5, 5]), &json!(27)));
}

#[test]
fn a_rule_that_means_nothing_on_the_mesh_gets_a_warning_and_the_one_advised_is_right() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    desk.write("open.obj", &CUBE.replace("f 5 6 7 8", ""));
    desk.write("turned.obj", &CUBE.replace("f 5 6 7 8", "f 8 7 6 5"));
    let middle = "--bounds 1,1,0.5,1,1,-0.5 --resolution 2 -o out.csv";
    let warnings = |flags: &str| desk.warnings(&format!("sdf {flags} {middle}"));
    assert!(warnings("open.obj").contains("not closed (4 open edges"));
    assert!(warnings("open.obj").contains("try --rule winding"));
    assert!(warnings("turned.obj --rule winding").contains("try --rule enclosed"));
    for flags in ["cube.obj", "open.obj --rule winding", "turned.obj --rule enclosed"] {
        assert_eq!(warnings(flags), "");
        assert_within(&desk.column("out.csv", "signed_distance"), &[0.5, -0.5], 1e-5);
    }

    // Parity calls the inside of a doubled cube its outside.
    desk.write("twice.obj", &CUBE.repeat(2));
    desk.write("points.csv", "1,1,1\n");
    let cast = "cast twice.obj --points points.csv --query contains";
    assert_eq!(desk.text(cast), "contains\n0\n");
    assert_eq!(desk.text(&format!("{cast} --rule winding")), "contains\n1\n");
    assert!(warnings("twice.obj").contains("12 duplicate faces"));
}

#[test]
fn a_grid_that_cannot_be_made_is_refused() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    for (flags, words) in [
        ("--resolution 513 -o out.npy", "over the limit"),
        ("--resolution 257 -o out.ply", "over the limit"),
        ("--cell 1e-300 -o out.vtk", "over the limit"),
        ("--bounds 1,1,1,1,1,1 -o out.vtk", "no size"),
        ("--resolution 1 -o out.vtk", "--resolution"),
        ("-o out.png", ".vtk"),
    ] {
        desk.fails(&format!("sdf cube.obj {flags}"), words);
    }
}
