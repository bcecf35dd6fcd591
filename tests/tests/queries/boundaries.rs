//! Sizes around every workgroup, slice and chunk boundary.

use raycastd_client::{Field, Instance, Rays};
use raycastd_tests::{daemon::full, shapes::Shape};

use crate::support::{Answers, Batch, Shared, Subject, assert_same_rows, scatter, seeded, upload};

/// 0 to 6, and each power of two from 8 to `most` with its neighbours.
fn sizes(most: usize) -> impl Iterator<Item = usize> {
    (0..7).chain((3..=most.ilog2()).flat_map(|bit| (1 << bit) - 1..=(1 << bit) + 1))
}

/// Every face is hit by a ray of its own, so a tree that lost one is found out.
fn assert_every_face_is_found(what: &str, subject: &Subject) {
    let reference = &subject.reference;
    let (mut faces, mut origins, mut directions) = (Vec::new(), Vec::new(), Vec::new());
    for face in reference.faces() {
        let [a, b, c] = reference.corners(face);
        let width = (b - a).cross(c - a).length() / (a.distance(b) + b.distance(c) + c.distance(a));
        if width > 50.0 * reference.blur(face) {
            let step = reference.normal(face).0 * width;
            faces.push(face);
            origins.push(((a + b + c) / 3.0 + step).to_array());
            directions.push((-step).to_array());
        }
    }
    assert!(faces.len() * 10 >= reference.faces().count() * 9, "{what}: too many thin faces");
    let rays = Rays::new(origins, directions).t_max(2.0).relative();
    let hits = subject.all_hits(&rays, &[Field::Instance, Field::Primitive]).wait().unwrap();
    for (face, ends) in faces.iter().zip(hits.offsets.windows(2)) {
        let mut found =
            (ends[0] as usize..ends[1] as usize).map(|i| [hits.instance[i], hits.primitive[i]]);
        assert!(found.any(|hit| hit == *face), "{what}: {face:?} was not found");
    }
}

#[test]
fn triangle_counts() {
    let client = Shared::standard();
    for count in sizes(4096) {
        let (rng, what) = (&mut seeded(count as u64), format!("{count} triangles"));
        let subject = Subject::shape(&client, &Shape::soup(count, rng));
        subject.check(&what, &Batch::aimed(&subject.reference, 100, rng));
        assert_every_face_is_found(&what, &subject);
    }
}

#[test]
fn a_mesh_of_many_sort_blocks_loses_no_face() {
    let subject = Subject::shape(&Shared::standard(), &Shape::soup(65_537, &mut seeded(1)));
    assert_every_face_is_found("65,537 triangles", &subject);
}

#[test]
fn instance_counts() {
    let client = Shared::standard();
    let meshes = [1, 2].map(|count| upload(&client, &Shape::soup(count, &mut seeded(7))));
    for count in sizes(4096) {
        let (rng, what) = (&mut seeded(count as u64), format!("{count} instances"));
        let subject = Subject::scene(&client, &scatter(&meshes, count, rng));
        subject.check(&what, &Batch::aimed(&subject.reference, 60, rng));
        assert_every_face_is_found(&what, &subject);
    }
}

#[test]
fn ray_counts() {
    let (client, rng) = (Shared::standard(), &mut seeded(1));
    let subject = Subject::shape(&client, &Shape::cube(1)).closed();
    let batch = Batch::aimed(&subject.reference, 16_385, rng);
    let whole = subject.check("the whole batch", &batch);
    for count in sizes(16_384) {
        let tail = batch.rays.len() - count..batch.rays.len();
        let part = Answers::ask(&subject, &batch.pick(&tail.clone().collect::<Vec<_>>()));
        part.assert_part_of(&format!("{count} rays"), &whole, tail);
    }
}

/// Three and four of the shortest chunks on the wire, and one and two of a software device's.
#[test]
fn chunk_sizes_on_both_transports() {
    for client in [Shared::standard(), Shared::same_host()] {
        let rng = &mut seeded(2);
        let subject = Subject::shape(&client, &Shape::soup(3, rng));
        // A prime period, so that a chunk in the wrong place shows.
        let batch = Batch::aimed(&subject.reference, 251, rng);
        let period = subject.check("one period", &batch).closest;
        for count in
            [46_080, 61_440, 65_536, 131_072].into_iter().flat_map(|size| size - 1..=size + 1)
        {
            let rays =
                Rays::packed(batch.rays.iter().copied().cycle().take(count).collect::<Vec<_>>())
                    .relative();
            let hits = subject.closest(&rays, &[Field::Hit, Field::T]).wait().unwrap();
            let (hit, t): (Vec<_>, Vec<_>) =
                period.iter().cycle().take(count).map(|row| (row.is_hit(), row.t)).unzip();
            assert_same_rows(&format!("t of {count} rays"), &hits.t, &t);
            assert_same_rows(&format!("bits of {count} rays"), &hits.hit, &hit);
        }
    }
}

/// A square of instances, a million in a full run, with a ray dropped on every 97th.
#[test]
fn a_very_large_scene() {
    let (client, side) = (Shared::standard(), if full() { 1000 } else { 150u32 });
    let corners = [[0f32, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]];
    let mesh = client.mesh(&corners, &[[0, 1, 2]]).wait().unwrap();
    let place = |index: u32| [index % side, index / side].map(f64::from);
    let at = |[x, y]: [f64; 2]| [[1.0, 0.0, 0.0, x], [0.0, 1.0, 0.0, y], [0.0, 0.0, 1.0, 0.0]];
    let instances: Vec<_> = (0..side * side).map(|i| Instance::new(&mesh, at(place(i)))).collect();
    let scene = client.scene(&instances).wait().unwrap();
    let aimed_at: Vec<u32> = (0..side * side).step_by(97).collect();
    let origins: Vec<_> =
        aimed_at.iter().map(|&i| place(i)).map(|[x, y]| [x + 0.25, y + 0.25, 1.0]).collect();
    let rays = Rays::new(origins, [0.0, 0.0, -1.0]);
    assert_eq!(scene.closest(&rays, &[Field::Instance]).wait().unwrap().instance, aimed_at);
}
