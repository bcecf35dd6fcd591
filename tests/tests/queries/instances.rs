//! Scenes: transforms, masks, culling and ignored faces.

use glam::{DAffine3, DMat3, DVec3};
use rand::Rng;
use raycastd_client::{Build, Cull, Field, IDENTITY, Instance, NO_ID, Rays};
use raycastd_tests::shapes::{Shape, direction, from_rows, in_cube, rotation, rows};

use crate::support::{
    Answers, Batch, Shared, Subject, assert_same_rows, narrow, ray, rows_of, scatter, seeded,
    seeds, upload,
};

#[test]
fn distorted_instances_agree_with_the_reference() {
    for client in Shared::each_arithmetic() {
        for seed in seeds(2) {
            let rng = &mut seeded(seed);
            let off_centre = Shape::cube(2).map(|at| at / 2.0 + 3.0);
            let shapes =
                [Shape::ball(3, 0.3, rng), Shape::torus(10, 5), off_centre, Shape::default()];
            let meshes = shapes.map(|shape| upload(&client, &shape));
            let subject = Subject::scene(&client, &scatter(&meshes, 24, rng)).closed();
            let batch = Batch::aimed(&subject.reference, 250, rng);
            subject.check(&format!("seed {seed}"), &batch);
            for cull in [Cull::None, Cull::Front, Cull::Back] {
                let filtered = batch.clone().filtered(&subject.reference, cull, rng);
                subject.check(&format!("seed {seed}, {cull:?}"), &filtered);
            }
        }
    }
}

#[test]
fn instances_may_scale_across_the_whole_range() {
    let (client, rng) = (Shared::standard(), &mut seeded(1));
    for (mesh_size, scene_size) in [(-20, 25), (29, -20), (0, -20), (0, 25)] {
        let mesh = upload(&client, &Shape::torus(8, 4).map(|at| at * 2f64.powi(mesh_size)));
        let scale = |bits| DAffine3::from_scale(DVec3::splat(2f64.powi(bits)));
        let mut instances = scatter(&[mesh], 6, rng);
        for instance in &mut instances {
            instance.transform =
                rows(scale(scene_size) * from_rows(instance.transform) * scale(-mesh_size));
        }
        let subject = Subject::scene(&client, &instances).closed();
        let what = format!("a mesh of 2^{mesh_size} in a scene of 2^{scene_size}");
        subject.check(&what, &Batch::aimed(&subject.reference, 300, rng));
    }
}

#[test]
fn needles_and_pancakes() {
    let (client, rng) = (Shared::standard(), &mut seeded(2));
    let mesh = upload(&client, &Shape::ball(4, 0.2, rng));
    let instances = [[30.0, 0.1, 0.1], [5.0, 5.0, 0.02], [-0.05, 1.0, 20.0]].map(|scale| {
        let placed = DAffine3::from_mat3_translation(rotation(rng), in_cube(rng));
        Instance::new(&mesh, rows(placed * DAffine3::from_scale(scale.into())))
    });
    let subject = Subject::scene(&client, &instances).closed();
    subject.check("uneven scales", &Batch::aimed(&subject.reference, 600, rng));
}

/// A hidden instance with a strong shear pads all the scene's boxes, so much that no
/// rounding could make a ray miss one.
#[test]
fn no_ray_misses_the_box_of_a_slab_that_it_hits() {
    for client in Shared::each_arithmetic() {
        let rng = &mut seeded(6);
        let mesh = upload(&client, &Shape::cube(1));
        for number in 0..12 {
            let turn = if number % 2 == 0 { rotation(rng) } else { DMat3::IDENTITY };
            let scale = DAffine3::from_scale((8.0 * in_cube(rng)).map(f64::exp2));
            let slab = Instance::new(&mesh, rows(DAffine3::from_mat3(turn) * scale));
            let squash = DMat3::from_diagonal(DVec3::new(1e-6, 1e-6, 1e-11));
            let sheared = rows(DAffine3::from_mat3(rotation(rng) * squash * rotation(rng)));
            let padded = [slab.clone(), Instance::new(&mesh, sheared).mask(0)];
            let [tight, padded] = [&[slab][..], &padded].map(|list| Subject::scene(&client, list));

            let aim = |_| {
                let face = [0, rng.random_range(0..12)];
                let corner = tight.reference.corners(face)[rng.random_range(0..3)];
                let away = direction(rng) * rng.random_range(0.0..24.0f64).exp2();
                ray(narrow(corner + away), narrow(-away))
            };
            let rays = Rays::packed((0..4000).map(aim).collect::<Vec<_>>()).relative();
            let [found, all] = [tight, padded]
                .map(|scene| rows_of(scene.closest(&rays, Field::ALL).wait().unwrap()));
            assert!(all.iter().filter(|row| row.is_hit()).count() > 100);
            assert_same_rows(&format!("slab {number}"), &found, &all);
        }
    }
}

/// The rays start at a corner of the scene's box, where their offset from it is no guide to their
/// rounding errors.
#[test]
fn a_far_sheared_instance_answers_alike_with_or_without_a_near_one() {
    let (client, rng) = (Shared::standard(), &mut seeded(7));
    let mesh = upload(&client, &Shape::cube(1));
    let far = DVec3::splat(1000.0);
    let mut hits = 0;
    for number in 0..8 {
        let squash =
            rotation(rng) * DMat3::from_diagonal(DVec3::new(1.0, 1.0, 5e-5)) * rotation(rng);
        let sheared = Instance::new(&mesh, rows(DAffine3::from_mat3_translation(squash, far)));
        let both = [sheared.clone(), Instance::new(&mesh, IDENTITY).mask(0)];
        let aim = |_| {
            let origin = in_cube(rng) / 100.0 - 1.0;
            ray(narrow(origin), narrow(far + 4.0 * in_cube(rng) - origin))
        };
        let rays = Rays::packed((0..10_000).map(aim).collect::<Vec<_>>());
        let [found, alone] = [&both[..], &[sheared]].map(|instances| {
            let scene = client.scene_with(instances, Build::default().origin([0.0; 3]));
            rows_of(scene.wait().unwrap().closest(&rays, Field::ALL).wait().unwrap())
        });
        hits += alone.iter().filter(|row| row.is_hit()).count();
        assert_same_rows(&format!("shear {number}"), &found, &alone);
    }
    assert!(hits > 1000, "{hits} hits");
}

#[test]
fn a_scene_of_empty_meshes_is_empty() {
    let (client, rng) = (Shared::standard(), &mut seeded(3));
    let subject = Subject::scene(&client, &scatter(&[upload(&client, &Shape::default())], 9, rng));
    subject.closed().check("empty meshes", &Batch::aimed(&Default::default(), 40, rng));
}

#[test]
fn a_mesh_answers_like_a_scene_that_holds_it_in_place() {
    let (client, rng) = (Shared::standard(), &mut seeded(4));
    let mesh = upload(&client, &Shape::torus(12, 6));
    let scene = Subject::scene(&client, &[Instance::new(&mesh, IDENTITY)]).closed();
    let batch = Batch::aimed(&scene.reference, 300, rng);
    let (placed, alone) = (scene.check("in place", &batch), Answers::ask(&mesh, &batch));
    for (placed, alone) in placed.closest.iter().zip(&alone.closest) {
        assert_eq!((placed.t, placed.face, placed.uv), (alone.t, alone.face, alone.uv));
    }
}

#[test]
fn moving_an_instance_leaves_the_old_scene_as_it_was() {
    let (client, rng) = (Shared::standard(), &mut seeded(5));
    let meshes = [upload(&client, &Shape::cube(2))];
    let frames = [(); 3].map(|()| Subject::scene(&client, &scatter(&meshes, 10, rng)).closed());
    drop(meshes);
    for frame in frames {
        frame.check("a frame", &Batch::aimed(&frame.reference, 100, rng));
    }
}

#[test]
fn each_of_32_mask_bits_picks_its_instance() {
    let client = Shared::standard();
    let mesh = upload(&client, &Shape::grid(1));
    let at =
        |z: u32| Instance::new(&mesh, rows(DAffine3::from_translation(DVec3::Z * f64::from(z))));
    let layers: Vec<_> =
        (0..32).map(|bit| at(2 + bit).mask(1 << bit)).chain([at(1).mask(0)]).collect();
    let scene = client.scene(&layers).wait().unwrap();
    let up = || Rays::new([0.5, 0.25, 0.0], [0.0, 0.0, 1.0]);

    let each = up().mask((0..32).map(|bit| 1 << bit).chain([0]).collect::<Vec<u32>>());
    let hits = scene.closest(&each, &[Field::Instance]).wait().unwrap();
    assert_eq!(hits.instance, (0..32).chain([NO_ID]).collect::<Vec<_>>());
    assert_eq!(scene.count(&up()).wait().unwrap(), [32]);
    assert_eq!(scene.count(&up().mask(0x8000_0101)).wait().unwrap(), [3]);
    assert_eq!(mesh.count(&up().mask(&[1 << 31, 0])).wait().unwrap(), [1, 0]);
}

#[test]
fn a_mirror_carries_the_front_with_it() {
    let client = Shared::standard();
    let mesh = upload(&client, &Shape::grid(1));
    // The mesh faces +z, and the ray comes from there.
    for (scale, front) in [([-1.0, 1.0, 1.0], true), ([1.0, 1.0, -1.0], false)] {
        let mirror = rows(DAffine3::from_scale(scale.into()));
        let scene = client.scene(&[Instance::new(&mesh, mirror)]).wait().unwrap();
        let hit = |cull| {
            scene
                .occluded(&Rays::new([0.5, 0.25, 1.0], [0.0, 0.0, -1.0]).cull(cull))
                .wait()
                .unwrap()[0]
        };
        assert_eq!([Cull::None, Cull::Back, Cull::Front].map(hit), [true, front, !front]);
    }
}
