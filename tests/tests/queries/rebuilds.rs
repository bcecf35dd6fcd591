//! Geometry that the device lost, to eviction or to a fault, comes back with the same bits.

use raycastd_client::{Client, Field, Preset, Rays, Weights};
use raycastd_tests::{daemon::Daemon, shapes::Shape};

use crate::{
    same_bits::{Baseline, subjects},
    support::{Subject, connect, rows_of, scatter, seeded, upload},
};

fn counters(client: &Client) -> (u64, u64) {
    let counters = client.status().wait().unwrap().counters.unwrap();
    (counters.evictions, counters.recoveries.values().sum())
}

#[test]
fn meshes_evicted_under_a_live_scene() {
    const BUDGET: u64 = 48 << 20;
    let daemon = Daemon::with_flags(&[
        "--device-memory",
        &BUDGET.to_string(),
        "--poison",
        "--slice-rays",
        "1024",
    ]);
    let client = connect(daemon.tcp());
    let subjects = subjects(&client, Preset::Default);
    let baseline = Baseline::new(&subjects, 200);

    // The least recently used go first, so once more have gone than we had, ours are all gone.
    let (filler, mut held) = (Shape::grid(100), Vec::new());
    while counters(&client).0 < 5 {
        assert!(held.len() < 100, "nothing is evicted");
        let height = held.len() as f64;
        held.push(upload(&client, &filler.map(|at| at.with_z(height * at.x))));
    }
    baseline.assert_repeated("after the eviction", &subjects);
    assert_eq!(counters(&client).1, 0, "{}", daemon.log());
}

#[test]
fn every_query_after_a_recovery() {
    let daemon = Daemon::with_flags(&["--allow-faults", "--poison"]);
    let (client, rng) = (connect(daemon.unix()), &mut seeded(1));
    let ball = Shape::ball(4, 0.2, rng);
    // The mesh that this one is refitted from is gone before the recovery.
    let refitted = upload(&client, &ball).refit(&ball.map(|at| at * 1.1).vertices).wait().unwrap();
    let [_, scene] = subjects(&client, Preset::Default);
    let subjects = [scene, Subject::scene(&client, &scatter(&[refitted], 3, rng)).closed()];
    let baseline = Baseline::new(&subjects, 150);
    let rays = Rays::hemispheres(&ball.vertices[..20], &ball.vertices[..20], 16, 3);
    let reduce = |scene: &Subject| {
        let sums = scene.visibility(&rays, Weights::default().cosine(true)).wait().unwrap();
        (
            sums,
            scene.tally(&rays).wait().unwrap(),
            rows_of(scene.closest(&rays, Field::ALL).wait().unwrap()),
        )
    };
    let reduced = reduce(&subjects[0]);

    for (round, fault) in (1..).zip(["lost", "kill"]) {
        client.inject_fault(fault).wait().unwrap();
        baseline.assert_repeated(fault, &subjects);
        assert_eq!(reduce(&subjects[0]), reduced, "{fault}");
        assert_eq!(counters(&client).1, round, "{}", daemon.log());
    }
}
