//! `raycast sun` from a place and dates. The expected values are pvlib 0.16's, at steps of 10 s:
//! `spa_python`, `aoi_projection`, `clearsky.ineichen` and `get_total_irradiance` with no albedo.

use raycastd_tests::daemon::Daemon;
use serde_json::json;

use crate::cli::{CUBE, Desk, assert_within, big_endian};

const MIDSUMMER: &str = "--place 48.2,16.4 --date 2026-06-21";
const MIDSUMMER_HOURS: [f64; 6] = [0.0, 8.961, 8.006, 7.05, 8.006, 16.011];
/// Half a step of a minute at each of the four times that a side may gain or lose the sun.
const MINUTES: f64 = 2.0 / 60.0;

/// A column's values on the cube's sides: -z, -y, +x, +y, -x and +z. With z up those are the
/// bottom, south, east, north, west and top.
pub fn sides(desk: &Desk, flags: &str, heading: &str) -> Vec<f64> {
    desk.text(&format!("sun {flags} --step 1m -o sides.csv"));
    desk.column("sides.csv", heading).into_iter().step_by(2).collect()
}

#[test]
fn hours_on_a_cube_follow_the_place_the_clock_and_the_compass() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    for (flags, wanted) in [
        ("--up z", MIDSUMMER_HOURS),
        ("--up y", [7.05, 0.0, 8.006, 16.011, 8.006, 8.961]),
        ("--up z --north 30", [0.0, 9.622, 8.972, 6.389, 7.039, 16.011]),
        ("--up z --north -x", [0.0, 8.006, 8.961, 8.006, 7.05, 16.011]),
        ("--up z --between 9-15", [0.0, 6.0, 2.936, 0.0, 3.064, 6.0]),
        ("--up z --between 9-15 --time-zone Europe/Vienna", [0.0, 6.0, 3.936, 0.0, 2.064, 6.0]),
        ("--up z --between 04:00-10:00 --time-zone -03:00", [0.0, 6.0, 3.936, 0.0, 2.064, 6.0]),
    ] {
        let hours = sides(&desk, &format!("cube.obj {MIDSUMMER} {flags}"), "sun_hours");
        assert_within(&hours, &wanted, MINUTES);
    }
    let leap_days = "cube.obj --up z --place -33.9,151.2 --from 2024-02-28 --to 2024-03-01";
    let wanted = [0.0, 7.117, 19.208, 31.272, 19.181, 38.389];
    assert_within(&sides(&desk, leap_days, "sun_hours"), &wanted, 3.0 * MINUTES);

    let polar = "sun cube.obj --place 80,0 -o out.csv --date";
    assert!(desk.warnings(&format!("{polar} 2026-12-21")).contains("under the horizon"));
    assert_eq!(desk.column("out.csv", "sun_hours"), [0.0; 12]);
    let summer = desk
        .json("sun cube.obj --place 80,0 --from 2026-06-18 --to 2026-06-24 --step 1m -o out.csv");
    assert_within(&[summer["max"].as_f64().unwrap()], &[7.0 * 24.0], 1e-3);
}

#[test]
fn energy_under_a_clear_sky() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    let energy = sides(&desk, &format!("cube.obj {MIDSUMMER} --up z --quantity energy"), "kwh_m2");
    assert_within(&energy, &[0.0, 2.7193, 3.8941, 1.2955, 3.8939, 8.3441], 0.005);
}

#[test]
fn a_grid_shows_the_shadow_also_in_map_coordinates() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    let equinox = "--place 48.2,16.4 --date 2026-03-21 --step 1m --up z --on grid --cell 2";
    let open = 12.16;
    let wanted = [[open; 3], [9.02, 7.29, 9.03], [8.53, open, 8.51], [open; 3]];
    let moved = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        ["v", x, y, z] => format!("v 50000{x} 540000{y} {z}\n"),
        _ => format!("{line}\n"),
    };
    desk.write("far.obj", &CUBE.lines().map(moved).collect::<String>());
    for model in
        ["far.obj --bounds 499998,5399998,0,500004,5400006,0", "cube.obj --bounds -2,-2,0,4,6,0"]
    {
        assert_eq!(desk.json(&format!("sun {model} {equinox} -o grid.csv"))["size"], json!([3, 4]));
        assert_within(&desk.column("grid.csv", "sun_hours"), wanted.as_flattened(), MINUTES);
    }
    let place = ["x", "y", "z"].map(|axis| desk.column("grid.csv", &format!("point_{axis}"))[7]);
    assert_within(&place, &[1.0, 1.0, 2.0], 1e-5);

    desk.text(&format!("sun cube.obj --bounds -2,-2,0,4,6,0 {equinox} --height 0.5 -o plan.png"));
    let (width, pixels) = desk.picture("plan.png");
    let [violet, yellow] = [pixels[7], pixels[10]];
    assert!(width == 3 && violet[1] < 10 && yellow[1] > 220, "{pixels:?}");
}

#[test]
fn viewers_get_colours_and_values() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    let line = format!("sun cube.obj {MIDSUMMER} --up z --step 1m");
    let on_faces = MIDSUMMER_HOURS.map(|hours| [hours; 2]);
    desk.text(&format!("{line} -o out.vtk"));
    let values =
        desk.after("out.vtk", "CELL_DATA 12\nSCALARS sun_hours float 1\nLOOKUP_TABLE default\n");
    assert_within(&big_endian(&values, 12), on_faces.as_flattened(), MINUTES);

    desk.text(&format!("{line} -o out.ply"));
    let mesh = raycastd_mesh::read_mesh(desk.path("out.ply")).unwrap();
    assert_eq!((mesh.summary().area, mesh.summary().closed), (24.0, true));
    let body = desk.after("out.ply", "end_header\n");
    // A vertex has three doubles, a colour and the value twice; a face has three vertices.
    let firsts: Vec<_> = body.chunks(3 * 35).take(12).collect();
    let value = |row: &&[u8]| f32::from_le_bytes(row[31..35].try_into().unwrap()).into();
    assert_within(&firsts.iter().map(value).collect::<Vec<_>>(), on_faces.as_flattened(), MINUTES);
    assert!(firsts[0][25] < 10 && firsts[11][25] > 220);

    desk.text(&format!("{line} --on vertices --cell 0.8 -o fine.ply"));
    let fine = raycastd_mesh::read_mesh(desk.path("fine.ply")).unwrap().summary();
    assert_eq!((fine.triangles, fine.area, fine.closed, fine.oriented), (192, 24.0, true, true));
    desk.text(&format!("{line} --on vertices --cell 0.8 -o fine.csv"));
    let [x, y, z, hours] =
        ["point_x", "point_y", "point_z", "sun_hours"].map(|name| desk.column("fine.csv", name));
    let south = (0..x.len()).find(|&row| [x[row], y[row], z[row]] == [1.0, 0.0, 1.0]).unwrap();
    assert_within(&[hours[south]], &[8.961], MINUTES);
}

#[test]
fn faces_that_point_inwards_and_models_on_their_side_get_a_warning() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    desk.write("turned.obj", &CUBE.replace("f 5 6 7 8", "f 8 7 6 5"));
    let turned = format!("turned.obj {MIDSUMMER} --up z");
    assert!(desk.warnings(&format!("sun {turned} -o out.csv")).contains("--two-sided"));
    let hours = sides(&desk, &format!("{turned} --two-sided"), "sun_hours");
    assert_within(&hours, &MIDSUMMER_HOURS, MINUTES);

    desk.write("site.obj", "v 0 0 0\nv 9 0 0\nv 0 9 1\nf 1 2 3\n");
    assert!(desk.warnings(&format!("sun site.obj {MIDSUMMER} -o out.csv")).contains("--up z"));
    assert_eq!(desk.warnings(&format!("sun site.obj {MIDSUMMER} --up z -o out.csv")), "");
}

#[test]
fn bad_flags_are_named() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    for (flags, words) in [
        ("--date 2026-06-21", "--place"),
        ("--place 48,16", "--date"),
        ("--place 151,-33 --date 2026-06-21", "latitude"),
        ("--place 48,16 --date 2026-02-29", "a real day"),
        ("--place 48,16 --date 21/06/2026", "YYYY-MM-DD"),
        ("--place 48,16 --date 06-21", "needs its year"),
        ("--place 48,16 --from 2026-06-21 --to 2026-06-20", "before"),
        ("--place 48,16 --from 1800-01-01 --to 2200-01-01", "over the limit"),
    ] {
        desk.fails(&format!("sun cube.obj {flags} -o out.ply"), words);
    }
    for (flags, words) in [
        ("--between 17-9", "earlier and a later"),
        ("--time-zone Mars/Olympus", "Europe/Paris"),
        ("--north y", "lies along up"),
        ("--step 1ns", "over the limit"),
        ("--cell 1e-4", "larger --cell"),
        ("--on grid --cell 1e-300", "larger --cell"),
        ("--on grid --bounds 1,1,1,1,1,1", "no area"),
        ("--height 1", "--on grid"),
        ("--scale 3,3", "LOW,HIGH"),
    ] {
        desk.fails(&format!("sun cube.obj {MIDSUMMER} {flags} -o out.ply"), words);
    }
    assert!(!desk.path("out.ply").exists());
}
