//! The rules that hold exactly: intervals, misses, ties, touching, and what is refused.

use glam::DVec3;
use rand::seq::SliceRandom;
use raycastd_client::{Cull, Error, Field, IDENTITY, Instance, NO_ID, Ray, Rays, Weights};
use raycastd_tests::shapes::{Shape, rotation};

use crate::support::{
    Answers, Batch, Shared, Subject, assert_same_rows, ray, rows_of, scatter, seeded, upload,
};

const DOWN: [f32; 3] = [0.0, 0.0, -1.0];

/// No box may cut a hit off, however closely the interval fits it.
#[test]
fn the_interval_is_closed_below_and_open_above_to_the_last_bit() {
    for client in Shared::each_arithmetic() {
        let rng = &mut seeded(1);
        let mesh = upload(
            &client,
            &Shape::cube(4).and(&Shape::soup(100, rng)).and(&Shape::slivers(20, rng)),
        );
        for subject in [Subject::mesh(&mesh), Subject::scene(&client, &scatter(&[mesh], 4, rng))] {
            let closest = |rays: Vec<Ray>| {
                rows_of(subject.closest(&Rays::packed(rays).relative(), Field::ALL).wait().unwrap())
            };
            let rays = Batch::aimed(&subject.reference, 3000, rng).rays;
            let (rays, hits): (Vec<_>, Vec<_>) = rays
                .iter()
                .copied()
                .zip(closest(rays.clone()))
                .filter(|(_, row)| row.is_hit())
                .unzip();
            assert!(rays.len() > 2000);
            let fitted = |fit: fn(Ray, f32) -> Ray| {
                closest(rays.iter().zip(&hits).map(|(&ray, row)| fit(ray, row.t)).collect())
            };
            // The margin above a t of zero is a normal number, since a GPU may flush the others.
            let tight = fitted(|ray, t| Ray {
                t_min: t,
                t_max: t.next_up().max(t + f32::MIN_POSITIVE),
                ..ray
            });
            assert_same_rows("from t to just past it", &tight, &hits);
            assert!(fitted(|ray, t| Ray { t_max: t, ..ray }).iter().all(|row| !row.is_hit()));
        }
    }
}

#[test]
fn intervals_may_be_negative_empty_or_endless() {
    let subject = Subject::shape(&Shared::standard(), &Shape::cube(1));
    let infinity = f32::INFINITY;
    let table = [
        (-infinity, infinity, -1.0, 2),
        (-infinity, 0.0, -1.0, 1),
        (-1.0, 1.0, -1.0, 1),
        (-0.0, f32::MAX, 1.0, 1),
        (1.0, 1.0, infinity, 0),
        (2.0, -2.0, infinity, 0),
        (infinity, infinity, infinity, 0),
    ];
    let batch = Batch::of(
        table.map(|(t_min, t_max, ..)| Ray { t_min, t_max, ..ray([0.5, 0.25, 0.0], DOWN) }).into(),
    );
    let answers = subject.check("intervals", &batch);
    for (i, (.., t, count)) in table.into_iter().enumerate() {
        assert_eq!((answers.closest[i].t, answers.all[i].len()), (t, count), "{:?}", table[i]);
    }
}

#[test]
fn t_is_in_multiples_of_the_direction_however_long() {
    for client in Shared::each_arithmetic() {
        let subject = Subject::shape(&client, &Shape::cube(2));
        let lengths = [-80, -40, -1, 0, 3, 40, 80].map(|bits| 2f32.powi(bits));
        let rays = lengths.map(|length| ray([0.5, 0.125, 3.0], [length / 8.0, 0.0, -length]));
        let answers = subject.check("lengths", &Batch::of(rays.into()));
        for (row, length) in answers.closest.iter().zip(lengths) {
            assert!((row.t * length - 2.0).abs() < 1e-6, "{row:?} for a length of {length}");
        }
    }
}

#[test]
fn components_too_small_to_matter_do_not() {
    for client in Shared::each_arithmetic() {
        let subject = Subject::shape(&client, &Shape::cube(4));
        let small = [0.0, -0.0, 1e-45, -1e-39, 1e-37, -1e-20];
        // The origin lies in the planes of many boxes.
        let rays = small.iter().flat_map(|&x| small.map(|y| ray([0.0, 0.5, 3.0], [x, y, -1.0])));
        let batch = Batch::of(rays.collect());
        let answers = Answers::ask(&subject, &batch);
        subject.judge("small components", &batch, &answers);
        for (row, all) in answers.closest.iter().zip(&answers.all) {
            assert!((row.t - 2.0).abs() < 1e-6 && all.len() == 2, "{row:?}, {all:?}");
        }
    }
}

#[test]
fn a_broken_ray_is_a_miss_and_harms_no_neighbour() {
    let good = ray([0.5, 0.25, 0.125], [0.125, 0.25, -1.0]);
    let mut rays = vec![Ray { direction: [0.0, -0.0, 0.0], ..good }, good];
    for bad in [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        // The floats of a ray: origin, t_min, direction, t_max.
        for place in (0..8).filter(|place| bad.is_nan() || place % 4 != 3) {
            let mut floats: [f32; 8] = bytemuck::cast(good);
            floats[place] = bad;
            rays.extend([bytemuck::cast(floats), good]);
        }
    }
    for client in Shared::each_arithmetic() {
        let mesh = upload(&client, &Shape::cube(3));
        let scene = Subject::scene(&client, &[Instance::new(&mesh, IDENTITY)]);
        for subject in [Subject::mesh(&mesh), scene] {
            let answers = subject.check("broken rays", &Batch::of(rays.clone()));
            assert!(answers.closest.chunks(2).all(|pair| !pair[0].is_hit() && pair[1].is_hit()));
        }
    }
}

#[test]
fn of_equal_t_the_lowest_instance_and_primitive_win() {
    let (client, rng) = (Shared::standard(), &mut seeded(2));
    let grid = Shape::grid(4);
    let mut faces = grid.faces.repeat(3);
    faces.shuffle(rng);
    let mesh = upload(&client, &Shape { faces: faces.clone(), ..grid.clone() });
    let copies = [2, 3, 1, 3].map(|mask| Instance::new(&mesh, IDENTITY).mask(mask));
    let scene = client.scene(&copies).wait().unwrap();

    let rays =
        Rays::new(grid.vertices.iter().map(|&[x, y, _]| [x, y, 2.0]).collect::<Vec<_>>(), DOWN);
    let lowest = |vertex| faces.iter().position(|face| face.contains(&vertex)).unwrap() as u32;
    let lowest: Vec<_> = (0..grid.vertices.len() as u32).map(lowest).collect();
    for (mask, instance) in [(3, 0), (1, 1)] {
        let hits = scene.closest(&rays.clone().mask(mask), Field::ALL).wait().unwrap();
        assert_eq!((hits.t, hits.instance), (vec![2.0; 25], vec![instance; 25]));
        assert_eq!(hits.primitive, lowest);
    }
    // Coincident faces each count, and a crossing through a vertex counts once for each layer.
    assert_eq!(
        scene.count(&Rays::new(&[[0.0, 0.5, 2.0], [0.1, 0.3, 2.0]], DOWN)).wait().unwrap(),
        [12, 12]
    );
}

#[test]
fn a_ray_that_only_touches_a_closed_surface_counts_even() {
    // Lines between points of a lattice run along the cube's sides and edges and graze its corners.
    let lattice = || (0..125).map(|i| [i % 5, i / 5 % 5, i / 25].map(|step| step as f32 - 2.0));
    let lines = lattice().flat_map(|through| lattice().take(62).map(move |along| (through, along)));
    let on_cube = lines.filter(|(through, _)| through.iter().all(|x| x.abs() <= 1.0));
    let rays: Vec<_> = on_cube
        .map(|(through, along)| ray([0, 1, 2].map(|i| through[i] - 4.0 * along[i]), along))
        .collect();
    for client in Shared::each_arithmetic() {
        let mesh = upload(&client, &Shape::cube(2));
        let counts = mesh.count(&Rays::packed(&rays[..])).wait().unwrap();
        for (ray, count) in rays.iter().zip(&counts) {
            assert!(count % 2 == 0, "{ray:?} counts {count}");
        }
        assert!(counts.contains(&0) && counts.contains(&2));
    }
}

#[test]
fn a_face_with_two_equal_vertices_is_never_hit() {
    for client in Shared::each_arithmetic() {
        let vertices = vec![[0.0, 0.0, 0.0], [1.0, 1.0, 0.0], [1.0, 1.0, 0.0], [-0.0, 0.0, 0.0]];
        let faces = vec![[0, 0, 0], [0, 1, 1], [0, 1, 2], [1, 0, 2], [0, 3, 1]];
        let subject = Subject::shape(&client, &Shape { vertices, faces });
        let batch = Batch::of([0.0, 0.5, 1.0].map(|x| ray([x, x, 1.0], DOWN)).into());
        let answers = Answers::ask(&subject, &batch);
        subject.judge("collapsed faces", &batch, &answers);
        assert!(answers.closest.iter().all(|row| row.face == [NO_ID; 2]));
    }
}

/// The face [0, 1, 2] has no area, and closes the T-junction at vertex 1.
#[test]
fn a_collinear_face_closes_its_seam_and_its_normal_opposes_the_ray() {
    for client in Shared::each_arithmetic() {
        let rng = &mut seeded(3);
        let vertices = vec![
            [-0.75, -0.375, -1.125],
            [0.25, 0.125, 0.375],
            [1.0, 0.5, 1.5],
            [1.0, -2.0, 0.0],
            [-1.0, 2.0, 0.0],
        ];
        let shape = Shape { vertices, faces: vec![[0, 1, 2], [0, 3, 1], [1, 3, 2], [0, 2, 4]] };
        let subject = Subject::shape(&client, &shape);
        let aim = |i: i32| {
            let target = DVec3::new(1.0, 0.5, 1.5) * (f64::from(i) / 2500.0 - 0.7);
            let step = DVec3::new(-3.0, -1.5, 2.5) + rotation(rng) * DVec3::X;
            ray((target - step).as_vec3().into(), step.as_vec3().into())
        };
        let batch = Batch::of((0..4000).map(aim).collect());
        let answers = Answers::ask(&subject, &batch);
        subject.judge("a T-junction", &batch, &answers);
        for ((ray, row), all) in batch.rays.iter().zip(&answers.closest).zip(&answers.all) {
            assert!(row.is_hit() && all.len() % 2 == 1, "{ray:?} gave {row:?} and {all:?}");
            let facing = glam::Vec3::from(row.normal).dot(ray.direction.into());
            assert!(row.face[1] != 0 || facing < 0.0, "{ray:?} gave {row:?}");
        }
    }
}

#[test]
fn an_ignored_face_is_one_face_of_one_instance() {
    let client = Shared::standard();
    let mesh = upload(&client, &Shape::grid(1));
    let scene = client
        .scene(&[Instance::new(&mesh, IDENTITY), Instance::new(&mesh, IDENTITY)])
        .wait()
        .unwrap();
    let rays =
        Rays::new([0.5, 0.25, 0.0], DOWN).ignore(&[[0, 0], [1, 0], [0, 1], [2, 0], [NO_ID; 2]]);
    assert_eq!(scene.closest(&rays, &[Field::Instance]).wait().unwrap().instance, [1, 0, 0, 0, 0]);
    assert_eq!(scene.count(&rays).wait().unwrap(), [1, 1, 2, 2, 2]);
    assert_eq!(mesh.count(&rays.cull(Cull::Back)).wait().unwrap(), [0, 1, 1, 1, 1]);
}

#[test]
fn each_field_alone_is_the_same_as_among_all() {
    let (client, rng) = (Shared::standard(), &mut seeded(4));
    let subject =
        Subject::scene(&client, &scatter(&[upload(&client, &Shape::soup(9, rng))], 5, rng));
    let batch = Batch::aimed(&subject.reference, 70, rng);
    let (rays, points) = (batch.as_rays(), batch.as_points());
    let ask = |fields| {
        [
            subject.closest(&rays, fields),
            subject.all_hits(&rays, fields),
            subject.closest_point(&points, fields),
        ]
        .map(|call| call.wait().unwrap())
    };
    let all = ask(Field::ALL);
    for field in Field::ALL.chunks(1) {
        for (alone, all) in ask(field).iter().zip(&all) {
            let same = match field[0] {
                Field::Hit => alone.hit == all.hit,
                Field::T => alone.t == all.t,
                Field::Primitive => alone.primitive == all.primitive,
                Field::Instance => alone.instance == all.instance,
                Field::Uv => alone.uv == all.uv,
                Field::Normal => alone.normal == all.normal,
                _ => alone.point == all.point,
            };
            assert!(same && alone.offsets == all.offsets, "{field:?}");
        }
    }
}

#[test]
fn bad_input_is_refused_and_its_element_named() {
    #[track_caller]
    fn refused<T>(result: Result<T, Error>, words: [&str; 2]) {
        let Err(Error::Invalid(message)) = result else { panic!("not refused: {words:?}") };
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
    let client = Shared::standard();
    let cube = Shape::cube(2);
    let mesh = upload(&client, &cube);
    for bad in [f32::NAN, f32::INFINITY] {
        let mut vertices = cube.vertices.clone();
        vertices[17][1] = bad;
        refused(client.mesh(&vertices, &cube.faces).wait(), ["vert", "17"]);
        refused(mesh.refit(&vertices).wait(), ["vert", "17"]);
        let rays = Rays::new([0.0; 3], &[DOWN; 3]).product();
        refused(mesh.visibility(&rays, Weights::new(&[1.0, 1.0, bad], 1)).wait(), ["weight", "2"]);
    }
    let mut faces = cube.faces.clone();
    faces[41][2] = cube.vertices.len() as u32;
    refused(client.mesh(&cube.vertices, &faces).wait(), ["face", "41"]);
    for last_row in [[0.0; 4], [2.0, 3.0, 0.0, 1.0], [0.0, 0.0, 1.0, f64::NAN]] {
        let mut instances = vec![Instance::new(&mesh, IDENTITY); 14];
        instances[13].transform[2] = last_row;
        refused(client.scene(&instances).wait(), ["instance", "13"]);
    }
}
