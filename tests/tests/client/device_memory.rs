//! Queries and geometry in memory that a Vulkan client exports.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use glam::DAffine3;
use rand::{Rng, SeedableRng, rngs::StdRng};
use raycastd_client::{
    Build, Client, Column, Error, Field, IDENTITY, Instances, Mesh, Moves, Number::*, Pinhole,
    Points, Rays, Scene, Transform, Weights, pose,
};
use raycastd_tests::{
    daemon::{Daemon, wait_for},
    shapes::{Shape, in_cube, rotation, rows},
};

use crate::exporter::{BYTES, Exporter};

const BODIES: u32 = 40;
const RAYS: u32 = 3000;

fn connect(daemon: &Daemon) -> Client {
    Client::connect(daemon.unix()).wait().unwrap()
}

fn torus(client: &Client) -> (Shape, Mesh) {
    let shape = Shape::torus(12, 8);
    let mesh = client.mesh(&shape.vertices, &shape.faces).wait().unwrap();
    (shape, mesh)
}

fn placings(count: u32, rng: &mut impl Rng) -> Vec<Transform> {
    let place = |_| rows(DAffine3::from_mat3_translation(rotation(rng), 3.0 * in_cube(rng)));
    (0..count).map(place).collect()
}

fn vectors(rng: &mut impl Rng) -> Vec<[f32; 3]> {
    (0..RAYS).map(|_| (3.0 * in_cube(rng)).as_vec3().into()).collect()
}

/// Four worlds.
fn crowd<'a>(mesh: &'a Mesh, transforms: impl Into<Column<'a, Transform>>) -> Scene {
    let bodies = [Instances::new(mesh, transforms).worlds(Column::repeated(vec![0, 1, 2, 3], 1))];
    mesh.client().scene_of(&bodies, Build::default()).wait().unwrap()
}

#[test]
#[ignore = "needs a driver that exports memory, such as Mesa 26"]
fn mesa26_results_in_device_memory_have_the_hosts_bits() {
    let (daemon, own, rng) = (Daemon::start(), Exporter::new(), &mut StdRng::seed_from_u64(1));
    let client = connect(&daemon);
    let (memory, scene) = (own.share(&client), crowd(&torus(&client).1, placings(BODIES, rng)));
    let (origins, aims) = (vectors(rng), vectors(rng));
    let wide: Vec<_> = aims.iter().map(|aim| aim.map(f64::from)).collect();
    let worlds: Vec<i64> = (0..RAYS.into()).map(|ray: i64| ray % 5 - 1).collect();
    let [from, along, world] = [
        own.put(&memory, &origins, Float32, &[RAYS, 3]),
        own.put(&memory, &wide, Float64, &[RAYS, 3]),
        own.put(&memory, &worlds, Int64, &[RAYS]),
    ];
    let shared = Rays::new(from.array.vectors(), along.array.vectors()).world(&world.array);
    let host = Rays::new(&origins, &aims).world(Vec::from_iter(worlds.iter().map(|&id| id as u32)));
    let expected = scene.closest(&host, Field::ALL).wait().unwrap();
    assert_eq!(scene.closest(&shared, Field::ALL).wait().unwrap(), expected);

    let [t, normal] = [&[RAYS][..], &[RAYS, 3]].map(|shape| own.room(&memory, Float32, shape));
    scene
        .results_in(&[(Field::T, &t.array), (Field::Normal, &normal.array)])
        .closest(&shared)
        .wait()
        .unwrap();
    assert_eq!((own.get(&t), own.get(&normal)), (expected.t, expected.normal));
    scene
        .results_in(&[(Field::T, &t.array)])
        .signed_distance(&Points::new(from.array.vectors()))
        .wait()
        .unwrap();
    assert_eq!(own.get::<f32>(&t), scene.signed_distance(&Points::new(&origins)).wait().unwrap());

    let (sums, sky) = (own.room(&memory, Float64, &[RAYS]), &aims[..7]);
    let outputs = [(Field::Sums, &sums.array)];
    scene
        .results_in(&outputs)
        .visibility(&Rays::new(from.array.vectors(), sky).product(), Weights::default())
        .wait()
        .unwrap();
    let expected = scene.visibility(&Rays::new(&origins, sky).product(), Weights::default()).wait();
    assert_eq!(own.get::<f64>(&sums), expected.unwrap());

    let all = scene.all_hits(&host, &[Field::T]).wait().unwrap();
    let (ends, count) = (own.room(&memory, Uint64, &[RAYS]), all.t.len() as u32);
    for (room, fits) in [(count, true), (count - 1, false)] {
        let t = own.room(&memory, Float32, &[room]);
        match scene
            .results_in(&[(Field::End, &ends.array), (Field::T, &t.array)])
            .all_hits(&shared)
            .wait()
        {
            Ok(hits) => assert_eq!(
                (fits, hits, &own.get(&ends)[..], &own.get(&t)),
                (true, count.into(), &all.offsets[1..], &all.t)
            ),
            Err(error) => assert!(!fits && error.to_string().contains("there are over"), "{error}"),
        }
    }
}

#[test]
#[ignore = "needs a driver that exports memory, such as Mesa 26"]
fn mesa26_refits_outlast_lost_workers_and_a_restart() {
    let mut daemon = Daemon::with_flags(&["--allow-faults"]);
    let (own, rng, client) = (Exporter::new(), &mut StdRng::seed_from_u64(2), connect(&daemon));
    let (memory, (shape, host_mesh)) = (own.share(&client), torus(&client));
    let (sizes, first) = ([shape.vertices.len() as u32, 3], placings(BODIES, rng));
    let vertices = own.put(&memory, &shape.vertices, Float32, &sizes);
    let mut mesh =
        client.mesh_on_device(&vertices.array, &shape.faces, &[], Build::default()).wait().unwrap();
    let mut scene = crowd(&mesh, &own.put(&memory, &first, Float64, &[BODIES, 3, 4]).array);
    let (mut expected, mut host_mesh) = (crowd(&host_mesh, first), host_mesh);
    let rays =
        Rays::pinhole(Pinhole::with_fov(20, 20, 2.0), vec![IDENTITY; 4]).world(vec![0, 1, 2, 3]);

    for step in 0..9 {
        let grown = shape.map(|vertex| vertex * (1.0 + f64::from(step) / 9.0)).vertices;
        let positions: Vec<[f64; 3]> = (0..5).map(|_| in_cube(rng).into()).collect();
        let turns: Vec<[f64; 4]> = (0..5).map(|_| rng.random()).collect();
        let poses = Column::poses(
            &own.put(&memory, &positions, Float64, &[5, 3]).array,
            &own.put(&memory, &turns, Float64, &[5, 4]).array,
            false,
        );
        let bent = mesh.refit_on_device(&own.put(&memory, &grown, Float32, &sizes).array).unwrap();
        scene = scene
            .refit(Moves::default().transforms(poses).run(step, 3).mesh(&mesh, &bent))
            .wait()
            .unwrap();
        let poses: Vec<_> = positions.iter().zip(turns).map(|(&at, turn)| pose(at, turn)).collect();
        let host_bent = host_mesh.refit(&grown).wait().unwrap();
        let moves = Moves::default().transforms(poses).run(step, 3).mesh(&host_mesh, &host_bent);
        expected = expected.refit(moves).wait().unwrap();
        (mesh, host_mesh) = (bent, host_bent);
        match step {
            2 => client.inject_fault("kill").wait().unwrap(),
            4 => client.inject_fault("lost").wait().unwrap(),
            6 => daemon.restart(),
            _ => {}
        }
        let [found, wanted] =
            [&scene, &expected].map(|one| one.closest(&rays, Field::ALL).wait().unwrap());
        assert!(found == wanted && wanted.hit.contains(&true), "step {step}");
    }
    assert_eq!((mesh.bounds(), mesh.measure().wait().unwrap()), (None, host_mesh.bounds()));
}

#[test]
#[ignore = "needs a driver that exports memory, such as Mesa 26"]
fn mesa26_a_client_that_scribbles_on_its_memory_and_leaves_harms_no_other() {
    let (daemon, own, rng) = (Daemon::start(), Exporter::new(), &mut StdRng::seed_from_u64(3));
    let (other, (origins, aims)) = (connect(&daemon), (vectors(rng), vectors(rng)));
    let ((shape, watched), host) = (torus(&other), Rays::new(&origins, &aims));
    let expected = watched.closest(&host, Field::ALL).wait().unwrap();

    let client = connect(&daemon);
    let (memory, is_over) = (own.share(&client), AtomicBool::new(false));
    let vertices = own.put(&memory, &shape.vertices, Float32, &[shape.vertices.len() as u32, 3]);
    let faces = own.put(&memory, &shape.faces, Uint32, &[shape.faces.len() as u32, 3]);
    let bodies = own.put(&memory, &placings(BODIES, rng), Float64, &[BODIES, 3, 4]);
    let [from, along] = [&origins, &aims].map(|all| own.put(&memory, all, Float32, &[RAYS, 3]));
    let (which, ids) = (own.room(&memory, Int32, &[BODIES]), own.room(&memory, Uint32, &[RAYS]));
    let mesh =
        client.mesh_on_device(&vertices.array, &faces.array, &[], Build::default()).wait().unwrap();
    let scene = crowd(&mesh, &bodies.array);
    thread::scope(|scope| {
        scope.spawn(|| {
            // Junk, and then numbers that pass for coordinates or for indices.
            let (mut rng, mut turn) = (StdRng::seed_from_u64(4), 0);
            while !is_over.load(Relaxed) {
                turn += 1;
                own.scribble(|| match turn % 3 {
                    0 => rng.random(),
                    1 => rng.random_range(-2.0..2.0f32).to_bits(),
                    _ => rng.random_range(0..4),
                });
            }
        });
        let rays = Rays::new(from.array.vectors(), along.array.vectors())
            .world(&ids.array)
            .ignore_instance(&ids.array);
        let outcomes = (0..12).flat_map(|_| {
            let bent = mesh.refit_on_device(&vertices.array).unwrap();
            let moves = Moves::default().transforms(&bodies.array).hide_invalid(true);
            let moved = scene.refit(moves.clone().mesh(&mesh, &bent)).wait().unwrap();
            let listed = scene.refit(moves.which(&which.array)).wait().unwrap();
            [
                client
                    .mesh_on_device(&vertices.array, &faces.array, &[], Build::default())
                    .wait()
                    .map(drop),
                bent.all_hits(&rays, Field::ALL).wait().map(drop),
                moved.closest(&rays, Field::ALL).wait().map(drop),
                listed.occluded(&rays).wait().map(drop),
                watched.closest(&host, Field::ALL).wait().map(|hits| assert!(hits == expected)),
            ]
        });
        let outcomes: Vec<_> = outcomes.collect();
        is_over.store(true, Relaxed);
        assert!(
            outcomes.iter().all(|one| matches!(one, Ok(()) | Err(Error::Invalid(_)))),
            "{outcomes:?}"
        );
    });
    assert_eq!(other.status().wait().unwrap().usage.unwrap().imported_bytes, BYTES);

    drop((scene, mesh, vertices, faces, bodies, from, along, which, ids, memory, own));
    let status = wait_for("the memory to go", || {
        Some(other.status().wait().unwrap())
            .filter(|status| status.usage.unwrap().imported_bytes == 0)
    });
    assert_eq!(status.counters.unwrap().recoveries.values().sum::<u64>(), 0);
    assert_eq!(watched.closest(&host, Field::ALL).wait().unwrap(), expected);
}

#[test]
#[ignore = "needs a driver that exports memory, such as Mesa 26"]
fn mesa26_memory_and_arrays_that_do_not_fit_are_refused() {
    let (daemon, own) = (Daemon::with_flags(&["--imported-memory", "20MiB"]), Exporter::new());
    let client = connect(&daemon);
    let refused = |error: Error, cause: &str| assert!(error.to_string().contains(cause), "{error}");
    let changed = |change: &dyn Fn(&mut raycastd_client::Exported)| {
        let mut exported = own.exported();
        change(&mut exported);
        client.share(exported).wait()
    };
    refused(changed(&|it| it.device_uuid[0] ^= 1).unwrap_err(), "not the daemon's device");
    refused(
        changed(&|it| it.file = std::io::pipe().unwrap().0.into()).unwrap_err(),
        "the descriptor",
    );
    refused(changed(&|it| it.size = 7).unwrap_err(), "7 bytes");
    refused(
        Client::connect(daemon.tcp()).wait().unwrap().share(own.exported()).wait().unwrap_err(),
        "Unix socket",
    );

    let (memory, mesh) = (changed(&|_| ()).unwrap(), torus(&client).1);
    refused(client.share(own.exported()).wait().unwrap_err(), "--imported-memory");
    for (array, cause) in [
        (memory.array(BYTES - 16, Float32, &[2, 3]), "pass the end"),
        (memory.array(4, Float32, &[2, 3]), "multiple of 16"),
        (memory.array(0, Float32, &[3, 2]), "ends in none of"),
        (memory.strided(0..48, Float32, 0, &[2, 3], &[10, 1]), "reaches outside"),
        (memory.strided(0..48, Float32, 2, &[2, 3], &[-3, 1]), "reaches outside"),
    ] {
        refused(mesh.contains(&Points::new(array.vectors())).wait().unwrap_err(), cause);
    }
}
