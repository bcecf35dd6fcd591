//! Every walk, at every SIMD width that this processor has, against the exact test on each face.

use std::{sync::Arc, time::Instant};

use fearless_simd::Level;
use glam::{DAffine3, DQuat, DVec3, Vec3A};
use rand::{Rng, SeedableRng, rngs::StdRng};
use raycastd_model::{Cull, Instance, Ray};

use super::{Batch, Tracer};
use crate::{
    exact::{ScaledRay, distance_to, meet, uv_of},
    faults::Faults,
    geometry::{Faces, Hit, Leaf, Mesh, Scene, Shape, refit},
    memory::Budget,
    tree::{Bounds, Child, Tree},
};

/// The plain version, and then each width.
fn levels() -> Vec<Level> {
    let (best, mut levels) = (Level::new(), vec![Level::fallback()]);
    #[cfg(target_arch = "x86_64")]
    {
        levels.extend(best.as_sse2().map(Level::Sse2));
        levels.extend(best.as_sse4_2().map(Level::Sse4_2));
        levels.extend(best.as_avx2().map(Level::Avx2));
    }
    levels.push(best);
    levels
}

fn budget() -> Budget {
    Budget::new(u64::MAX, Faults::new(Vec::new()))
}

fn in_cube(rng: &mut StdRng) -> Vec3A {
    Vec3A::from_array(rng.random()) * 2.0 - 1.0
}

/// Terraced ground with shared edges, some of it doubled, under long slivers that get split.
fn terrain(scale: f32, rng: &mut StdRng) -> (Vec<[f32; 3]>, Vec<[u32; 3]>) {
    const SIDE: u32 = 17;
    let (mut vertices, mut faces) = (Vec::new(), Vec::new());
    for (index, (x, y)) in (0..).zip((0..SIDE).flat_map(|y| (0..SIDE).map(move |x| (x, y)))) {
        vertices.push(Vec3A::new(x as f32, y as f32, rng.random_range(7..9) as f32) / 8.0 - 1.0);
        if x > 0 && y > 0 {
            faces.extend([
                [index, index - 1, index - SIDE],
                [index - 1, index - 1 - SIDE, index - SIDE],
            ]);
        }
    }
    faces.extend_from_within(..40);
    for _ in 0..12 {
        let (first, start) = (vertices.len() as u32, in_cube(rng));
        vertices.extend([start, start + in_cube(rng) / 8.0, -start]);
        faces.extend([[first, first + 1, first + 2], [first, first, first + 1]]);
    }
    (vertices.into_iter().map(|vertex| (vertex * scale).to_array()).collect(), faces)
}

/// A mesh, its refit, and a scene of both.
fn shapes(scale: f32, rng: &mut StdRng) -> [Shape; 3] {
    let (vertices, indices) = &terrain(scale, rng);
    let mesh = Mesh::build(&budget(), Faces { vertices, indices }, true).unwrap();
    let moved: Vec<_> = vertices.iter().map(|&[x, y, z]| [x, y, z + x / 16.0]).collect();
    let whole = Mesh::build(&budget(), Faces { vertices, indices }, false).unwrap();
    let refitted = refit(&budget(), &whole, Faces { vertices: &moved, indices }).unwrap();
    assert!(
        mesh.triangles.len() > whole.triangles.len() && refitted.built_cost == whole.built_cost
    );
    let meshes = [mesh, refitted].map(Arc::new);
    let instances: Vec<_> = (0..10)
        .map(|index| {
            let turn = DQuat::from_scaled_axis(in_cube(rng).as_dvec3() * f64::from(index % 3));
            let (stretch, shift) = (DVec3::new(1.0, -0.5, 2.0), (in_cube(rng) * scale).as_dvec3());
            let columns =
                DAffine3::from_scale_rotation_translation(stretch, turn, shift).to_cols_array_2d();
            Instance {
                transform: [0, 1, 2].map(|axis| columns.map(|column| column[axis])),
                mesh: index % 2,
                mask: 1,
            }
        })
        .collect();
    let scene = Scene::build(&budget(), &meshes, &instances, &[]).unwrap();
    let [mesh, refitted] = meshes.map(Shape::Mesh);
    [mesh, refitted, Shape::Scene(scene.into())]
}

/// Lone rays, fans that form bundles, and parallel rows along the ground's own edges.
fn rays(scale: f32, rng: &mut StdRng) -> Vec<Ray> {
    let mut rays = Vec::new();
    for run in 0..24 {
        let (eye, aim, step) = (2.0 * in_cube(rng), in_cube(rng), in_cube(rng) / 256.0);
        for index in 0..16 {
            let along = index as f32;
            let (origin, direction) = match run % 4 {
                0 => (in_cube(rng), in_cube(rng)),
                1 => (eye, aim - eye + along * step),
                2 => (eye + along * step, aim - eye),
                _ => (
                    Vec3A::new((aim.x * 8.0).round() / 8.0, along / 128.0, 2.0),
                    Vec3A::new(0.0, 0.0, -1.0),
                ),
            };
            let t_min = if run % 8 == 0 { -scale } else { 0.0 };
            let t_max = if index % 5 == 0 { scale } else { f32::INFINITY };
            rays.push(Ray {
                origin: (origin * scale).into(),
                t_min,
                direction: direction.into(),
                t_max,
            });
        }
    }
    // An image, which is walked in tiles.
    let (origin, t_min, t_max) = ([0.0, 0.0, 2.0 * scale], 0.0, f32::INFINITY);
    let pixel =
        |index: u32| [(index % 22 + 1) as f32 / 128.0, (index / 22 + 1) as f32 / 128.0, -1.0];
    rays.splice(..0, (0..96).map(|index| Ray { origin, t_min, direction: pixel(index), t_max }));
    rays
}

/// The leaves below `child`. It checks that each box holds those below it.
fn leaves(tree: &Tree, child: Child, bounds: Bounds) -> Vec<Child> {
    if !child.is_node() {
        return vec![child];
    }
    let slots = tree.nodes[child.index()].slots();
    slots
        .inspect(|(_, own)| assert_eq!(bounds.join(*own), bounds))
        .flat_map(|(child, own)| leaves(tree, child, own))
        .collect()
}

/// A hit on each face, in the order of the ids.
fn every_face(shape: &Shape) -> Vec<Hit> {
    let meshes: Vec<&Mesh> = match shape {
        Shape::Mesh(mesh) => vec![mesh],
        Shape::Scene(scene) => scene.instances.iter().map(|instance| &*instance.mesh).collect(),
    };
    let mut faces = Vec::new();
    for (instance, mesh) in (0..).zip(meshes) {
        for leaf in leaves(&mesh.tree, Child::ROOT, mesh.tree.bounds) {
            faces.extend((0..leaf.count()).map(|lane| {
                let primitive = Leaf::at(&mesh.triangles, leaf).primitive(lane);
                Hit { instance, primitive, leaf, lane: lane as u32, ..Hit::MISS }
            }));
        }
    }
    faces.sort_by_key(Hit::ids);
    faces.dedup_by_key(|face| face.ids());
    faces
}

/// All but where the face is stored, which differs among the pieces of a split one.
fn answer(hit: &Hit) -> (u32, [u32; 2], u64) {
    (hit.t.to_bits(), hit.uv.map(f32::to_bits), hit.ids())
}

fn first_of(hits: impl Iterator<Item = Hit>) -> Hit {
    hits.min_by(|a, b| a.t.total_cmp(&b.t)).unwrap_or(Hit::MISS)
}

fn batch(rays: &[Ray]) -> Batch<'_> {
    Batch { rays, filters: &[], cull: Cull::None, deadline: None }
}

fn each_case(check: impl Fn(&Shape, &[Hit], &[Ray])) {
    for (seed, scale) in (0..).zip([1.0, 1e-25, 1e25]) {
        let rng = &mut StdRng::seed_from_u64(seed);
        for shape in shapes(scale, rng) {
            check(&shape, &every_face(&shape), &rays(scale, rng));
        }
    }
}

#[test]
fn rays_find_what_the_exact_test_does() {
    each_case(|shape, faces, rays| {
        let touched = |ray: &Ray| {
            let ray = ScaledRay::new(ray).unwrap();
            let met = faces.iter().filter_map(|face| Some((face, meet(&shape.face(face), &ray)?)));
            met.filter(|(_, meeting)| (ray.t_min..ray.t_max).contains(&meeting.t))
                .map(|(face, at)| {
                    (Hit { t: ray.unscaled(at.t), uv: uv_of(at.weights), ..*face }, at.crosses)
                })
                .collect()
        };
        let expected: Vec<Vec<(Hit, bool)>> = rays.iter().map(touched).collect();
        assert!(expected.iter().filter(|hits| !hits.is_empty()).count() > rays.len() / 4);
        for level in levels() {
            let tracer = Tracer { level, shape };
            let (closest, any) =
                (tracer.closest(batch(rays)).unwrap(), tracer.any(batch(rays)).unwrap());
            let mut crossings = vec![Vec::new(); rays.len()];
            tracer.crossings(batch(rays), &mut |ray, hit, _| crossings[ray].push(hit)).unwrap();
            for (index, touched) in expected.iter().enumerate() {
                let (hits, case) = (touched.iter().map(|(hit, _)| *hit), (level, rays[index]));
                assert_eq!(answer(&closest[index]), answer(&first_of(hits.clone())), "{case:?}");
                let is_listed = hits.clone().any(|hit| answer(&hit) == answer(&any[index]));
                assert!(is_listed || (touched.is_empty() && any[index].is_miss()), "{case:?}");
                crossings[index].sort_by_key(Hit::ids);
                let crossed =
                    touched.iter().filter(|(_, crosses)| *crosses).map(|(hit, _)| answer(hit));
                assert!(crossings[index].iter().map(answer).eq(crossed), "{case:?}");
            }
        }
    });
}

#[test]
fn points_find_the_face_at_the_least_exact_distance() {
    each_case(|shape, faces, rays| {
        let nearest = |ray: &Ray| {
            let measured = faces
                .iter()
                .map(|face| Hit { t: distance_to(&shape.face(face), ray.origin.into()), ..*face });
            answer(&first_of(measured.filter(|hit| hit.t < ray.t_max)))
        };
        let expected: Vec<_> = rays.iter().map(nearest).collect();
        for level in levels() {
            let found = Tracer { level, shape }.nearest(batch(rays)).unwrap();
            for ((hit, expected), ray) in found.iter().zip(&expected).zip(rays) {
                assert_eq!(answer(hit), *expected, "{level:?}: {ray:?}");
            }
        }
    });
}

#[test]
fn a_long_walk_gives_up_once_it_is_overdue() {
    let (vertices, indices) = (&[[0.0; 3], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]], &[[0, 1, 2]; 20_000]);
    let shape =
        &Shape::Mesh(Mesh::build(&budget(), Faces { vertices, indices }, true).unwrap().into());
    let rays =
        [Ray { origin: [0.25, 0.25, 1.0], t_min: 0.0, direction: [0.0, 0.0, -1.0], t_max: 2.0 };
            32];
    let (tracer, late) = (
        Tracer { level: Level::new(), shape },
        Batch { deadline: Some(Instant::now()), ..batch(&rays) },
    );
    assert!(tracer.closest(late).is_err() && tracer.nearest(late).is_err());
    assert!(tracer.closest(batch(&rays)).unwrap().iter().all(|hit| hit.primitive == 0));
}
