//! A GPU is ready with its kernels. The log tells of each that is compiled later.

use raycastd_client::{
    Bounces, Cull, Deposit, Field, Geometry, IDENTITY, InsideRule, Instance, Materials, Points,
    Rays, Weights,
};
use raycastd_tests::daemon::{Daemon, Launch, vulkan_device};

use crate::floor;

const LATE: &str = "compiled on first use";

fn start(flags: &[&str]) -> Daemon {
    let launch = Launch::default().env("RAYCASTD_DEVICE", vulkan_device());
    launch.flags(["--act-as-gpu", "--log-level=info,raycastd_vulkan=debug"]).flags(flags).start()
}

fn ask_everything(geometry: &Geometry) {
    let (points, down) = ([[1.25f32, 2.5, 1.0], [7.5, 3.25, 2.0]], [0.0f32, 0.0, -1.0]);
    let table = Materials::new(vec![[0.25; 3]], 1).unwrap();
    let (bounces, sky) = (Bounces::new(2).materials(&table), [down; 4]);
    let rays = Rays::new(&points, down);
    for rays in [rays.clone(), rays.clone().ignore([0, 0]), rays.mask(1).cull(Cull::Back)] {
        assert_eq!(geometry.closest(&rays, Field::ALL).wait().unwrap().t, [1.0, 2.0]);
        geometry.occluded(&rays).wait().unwrap();
        geometry.all_hits(&rays, &[Field::T]).wait().unwrap();
        geometry.tally(&rays).wait().unwrap();
        geometry.transmittance(&rays, &table).wait().unwrap();
        geometry.paths(&rays, bounces, &[Field::Point, Field::Length]).wait().unwrap();
        geometry.absorbed(&rays, bounces, Deposit::Material).wait().unwrap();
        geometry.echogram(&rays, bounces, &[[0.0; 3]], 1.0, &[0.0, 9.0]).wait().unwrap();
    }
    let product = Rays::new(&points, &sky).product();
    for weights in [Weights::default(), Weights::default().through(&table)] {
        geometry.visibility(&product, weights).wait().unwrap();
    }
    let hemispheres = Rays::hemispheres(&points, down, 8, 0);
    geometry.reflected_light(&hemispheres, bounces, &[down], &[1.0], 1).wait().unwrap();
    for rule in [InsideRule::Parity, InsideRule::Winding, InsideRule::Enclosed] {
        let grid = Points::grid([0.0; 3], [4.0; 3], [2; 3]).rule(rule);
        geometry.signed_distance(&grid).wait().unwrap();
    }
}

#[test]
#[ignore = "compiles every kernel, which takes minutes on lavapipe"]
fn full_after_it_nothing_ordinary_is_compiled() {
    let daemon = start(&["--warm-up=1h"]);
    let client = floor::connect(daemon.unix());
    let (vertices, _) = floor::shape();
    let mesh = floor::upload(&client).refit(&vertices).wait().unwrap();
    let scene = client.scene(&[Instance::new(&mesh, IDENTITY)]).wait().unwrap();
    ask_everything(&mesh);
    ask_everything(&scene);

    // A ray through this many faces needs later dispatches.
    let layer = |z| [[0.0, 0.0, z as f32], [1.0, 0.0, z as f32], [0.0, 1.0, z as f32]];
    let vertices: Vec<_> = (0..3000).flat_map(layer).collect();
    let faces: Vec<_> = (0..3000).map(|face| [0, 1, 2].map(|i| 3 * face + i)).collect();
    let stack = client.mesh(&vertices, &faces).wait().unwrap();
    let through = Rays::new([0.25, 0.25, -1.0], [0.0, 0.0, 1.0]);
    assert_eq!(stack.count(&through).wait().unwrap(), [3000]);

    let log = daemon.log();
    let (_, since) = log.split_once("warmed up").unwrap_or_else(|| panic!("{log}"));
    assert!(!since.contains(LATE), "{since}");
}

#[test]
fn a_private_daemon_has_none_and_one_that_runs_out_of_time_serves() {
    for (flags, is_cut_short) in [(&[][..], false), (&["--warm-up=1ms"], true)] {
        let daemon = start(flags);
        let (mesh, before) = (floor::upload(&floor::connect(daemon.tcp())), daemon.log());
        assert!(!before.contains("warmed up"), "{before}");
        assert_eq!(before.contains("ran out of time"), is_cut_short, "{before}");
        let ray = Rays::new([1.25, 2.5, 1.0], [0.0, 0.0, -1.0]);
        assert_eq!(mesh.count(&ray).wait().unwrap(), [1]);
        assert!(daemon.log().matches(LATE).count() > before.matches(LATE).count());
    }
}
