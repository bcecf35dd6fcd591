//! Rays from inside closed meshes, aimed at vertices and edges, never leak and always count odd.

use std::{num::NonZero, path::PathBuf, thread};

use glam::{DAffine3, DMat3, DVec3};
use rand::{Rng, rngs::StdRng, seq::IndexedRandom};
use raycastd_client::{Client, Field, Geometry, Instance, NO_ID, Ray, Rays};
use raycastd_tests::{
    daemon::full,
    reference::Reference,
    shapes::{Shape, distortion, in_cube, rotation, rows},
};

use crate::support::{Shared, narrow, ray, seeded, upload, wide};

/// The meshes are from 2^-20 to 2^30 across.
const SCALES: [i32; 11] = [-20, -16, -11, -6, -1, 4, 9, 14, 19, 24, 28];
/// Rays start at least this far inside a shape that spans about [-1, 1].
const DEPTH: f64 = 0.01;

/// A closed shape, and the centres of cubes inside it that are `2 * DEPTH` wide.
struct Solid {
    name: &'static str,
    shape: Shape,
    cores: Vec<DVec3>,
}

impl Solid {
    fn new(name: &'static str, shape: Shape) -> Self {
        let (mut reference, rng) = (Reference::default(), &mut seeded(0));
        reference.place(&shape.vertices, &shape.faces, DAffine3::IDENTITY, 1);
        let is_deep = |&point: &DVec3| {
            reference.contains(point, 1)
                && reference.nearness(point, 1).all(|face| face.distance > 3.0 * DEPTH)
        };
        let cores: Vec<_> = (0..2000).map(|_| in_cube(rng)).filter(is_deep).take(16).collect();
        assert_eq!(cores.len(), 16, "{name} has too little inside");
        Self { name, shape, cores }
    }

    /// One pose and `count` rays. The trial's number picks the scale and the kind of pose.
    fn trial(&self, client: &Client, trial: usize, count: usize) {
        let rng = &mut seeded(trial as u64);
        let scale = 2f64.powi(SCALES[trial % SCALES.len()]);
        let kind = trial % 4;
        let turn = if kind == 0 { DMat3::IDENTITY } else { rotation(rng) };
        // On a lattice, points along edges and differences of points are exact in f32, so rays pass
        // exactly through their targets. Off it, they pass within rounding.
        let cell = scale * 2f64.powi(-18);
        let snap = |at: DVec3| if kind < 2 { (at / cell).round() * cell } else { at };
        let shape = self.shape.map(|at| snap(turn * at * scale));
        let mesh = upload(client, &shape);
        let to_world = if kind == 3 {
            DAffine3::from_mat3_translation(distortion(rng), scale * in_cube(rng))
        } else {
            DAffine3::IDENTITY
        };
        let geometry = match kind {
            3 => Geometry::clone(
                &client.scene(&[Instance::new(&mesh, rows(to_world))]).wait().unwrap(),
            ),
            _ => Geometry::clone(&mesh),
        };

        let aim = |rng: &mut StdRng| {
            let face = shape.faces.choose(rng).unwrap();
            let [from, to] =
                [0, 1].map(|step| wide(shape.vertices[face[(trial + step) % 3] as usize]));
            let eighths = if rng.random() { 0 } else { rng.random_range(1..=8) };
            let target = to_world.transform_point3(from.lerp(to, f64::from(eighths) / 8.0));
            let inside = self.cores.choose(rng).unwrap() + DEPTH * in_cube(rng);
            let origin = narrow(to_world.transform_point3(snap(turn * inside * scale)));
            ray(origin, narrow(target - wide(origin)))
        };
        let rays: Vec<Ray> = (0..count).map(|_| aim(rng)).collect();
        let batch = Rays::packed(&rays[..]);
        let records = geometry.closest(&batch, &[Field::Record]).wait().unwrap().record;
        let occluded = geometry.occluded(&batch).wait().unwrap();
        let counts = geometry.count(&batch).wait().unwrap();
        let leaks = |&i: &usize| {
            records[i].primitive == NO_ID || !occluded[i] || counts[i].is_multiple_of(2)
        };
        if let Some(i) = (0..count).find(leaks) {
            let (name, total) = (self.name, (0..count).filter(leaks).count());
            panic!(
                "{name}, trial {trial}: {total} of {count} leak, as {:?} with {:?}, occluded {}, count {}",
                rays[i], records[i], occluded[i], counts[i]
            );
        }
    }
}

/// Casts at least `total` rays, spread over the solids, scales and kinds of pose.
fn soak(client: &Client, solids: &[Solid], total: usize) {
    const MOST_IN_A_TRIAL: usize = 250_000;
    let trials = total.div_ceil(MOST_IN_A_TRIAL).next_multiple_of(4 * SCALES.len());
    let count = total.div_ceil(trials);
    let threads =
        if full() { thread::available_parallelism().map_or(1, NonZero::get).min(16) } else { 1 };
    thread::scope(|scope| {
        for first in 0..threads {
            scope.spawn(move || {
                for trial in (first..trials).step_by(threads) {
                    solids[trial / 4 % solids.len()].trial(client, trial, count);
                }
            });
        }
    });
    println!("{} rays at vertices and edges: none leaked, and all counted odd", trials * count);
}

fn generated() -> [Solid; 3] {
    [
        Solid::new("cube", Shape::cube(8)),
        Solid::new("rough ball", Shape::ball(8, 0.4, &mut seeded(1))),
        Solid::new("thin-faced torus", Shape::torus(120, 4)),
    ]
}

/// In a full run this is the soak of 100 million rays, unless it runs on lavapipe.
fn ray_count(client: &Client, in_full: usize) -> usize {
    let device = client.status().wait().unwrap().device.unwrap();
    match (full(), device.software && device.name != "CPU") {
        (false, _) => 44_000,
        (true, true) => in_full / 50,
        (true, false) => in_full,
    }
}

#[test]
fn generated_meshes() {
    let client = Shared::same_host();
    soak(&client, &generated(), ray_count(&client, 100_000_000));
}

#[test]
fn generated_meshes_without_f64() {
    let client = Shared::without_f64();
    soak(&client, &generated(), ray_count(&client, 20_000_000));
}

#[test]
#[ignore = "needs RAYCASTD_TEST_DATA"]
fn data_spot_and_fandisk() {
    let folder =
        PathBuf::from(std::env::var_os("RAYCASTD_TEST_DATA").expect("RAYCASTD_TEST_DATA is set"));
    let solids = ["spot", "fandisk"].map(|name| {
        let mesh = raycastd_mesh::read_mesh(folder.join(format!("scenes/{name}.obj.xz"))).unwrap();
        let [low, high] = mesh.summary().bounds.map(DVec3::from);
        let fit = |&at: &[f64; 3]| {
            narrow((2.0 * DVec3::from(at) - low - high) / (high - low).max_element())
        };
        Solid::new(
            name,
            Shape { vertices: mesh.vertices.iter().map(fit).collect(), faces: mesh.faces },
        )
    });
    let client = Shared::same_host();
    soak(&client, &solids, ray_count(&client, 100_000_000));
}

#[test]
fn a_ray_that_leaves_a_corner_of_a_room_stays_in_it() {
    let client = Shared::standard();
    let room = upload(&client, &Shape::cube(2));
    let down = Rays::new([1.0, 0.25, 0.5], [0.0, 0.0, -1.0]);
    let floor = room.closest(&down, &[Field::Primitive]).wait().unwrap().primitive[0];
    let into_the_wall = Rays::new([1.0, 0.25, -1.0], [1.0, 0.0, 1.0]);
    let (ignoring, lifted) =
        (into_the_wall.clone().ignore([0, floor]), into_the_wall.normals([0.0, 0.0, 1.0]));
    for rays in [ignoring, lifted] {
        assert_eq!(room.closest(&rays, &[Field::T]).wait().unwrap().t, [0.0]);
    }

    // The normal clears all the faces about a vertex of the floor.
    let up = Rays::new([0.0, 0.0, -1.0], [0.25, 0.125, 1.0]).normals([0.0, 0.0, 1.0]);
    assert!(room.closest(&up, &[Field::T]).wait().unwrap().t[0] > 1.99);
}
