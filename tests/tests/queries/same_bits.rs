//! One input gives the same bits, however it is built, split or carried.

use rand::seq::SliceRandom;
use raycastd_client::{Build, Client, Cull, Preset};
use raycastd_tests::shapes::Shape;

use crate::support::{Answers, Batch, Shared, Subject, assert_same_rows, scatter, seeded};

/// A mesh and a scene with shared edges, coincident faces and slivers, so that ties abound.
pub fn subjects(client: &Client, preset: Preset) -> [Subject; 2] {
    let rng = &mut seeded(1);
    let mixed =
        Shape::cube(4).and(&Shape::cube(2)).and(&Shape::slivers(30, rng)).and(&Shape::torus(16, 8));
    let meshes = [mixed, Shape::ball(3, 0.3, rng)].map(|shape| {
        client
            .mesh_with(&shape.vertices, &shape.faces, Build::default().preset(preset))
            .wait()
            .unwrap()
    });
    let mut instances = scatter(&meshes, 6, rng);
    instances.extend_from_within(..2);
    [Subject::mesh(&meshes[0]), Subject::scene(client, &instances)]
}

/// A plain and a filtered batch for each subject, with their judged answers.
pub struct Baseline(Vec<(usize, Batch, Answers)>);

impl Baseline {
    pub fn new(subjects: &[Subject], count: usize) -> Self {
        let (mut entries, rng) = (Vec::new(), &mut seeded(2));
        for (index, subject) in subjects.iter().enumerate() {
            let plain = Batch::aimed(&subject.reference, count, rng);
            for batch in [plain.clone().filtered(&subject.reference, Cull::Back, rng), plain] {
                let answers = subject.check("the baseline", &batch);
                entries.push((index, batch, answers));
            }
        }
        Self(entries)
    }

    #[track_caller]
    pub fn assert_repeated(&self, what: &str, subjects: &[Subject]) {
        for (index, batch, answers) in &self.0 {
            Answers::ask(&subjects[*index], batch)
                .assert_same(&format!("{what}, subject {index}"), answers);
        }
    }
}

#[test]
fn under_both_presets() {
    for client in Shared::each_arithmetic() {
        let baseline = Baseline::new(&subjects(&client, Preset::Default), 500);
        baseline.assert_repeated("the fast preset", &subjects(&client, Preset::Fast));
    }
}

#[test]
fn on_every_transport_and_slice_size() {
    let baseline = Baseline::new(&subjects(&Shared::standard(), Preset::Default), 500);
    baseline.assert_repeated("the same host", &subjects(&Shared::same_host(), Preset::Default));
    baseline.assert_repeated("small slices", &subjects(&Shared::finely_sliced(), Preset::Default));
}

#[test]
fn whatever_the_neighbours_in_the_batch() {
    let client = Shared::standard();
    let subjects = subjects(&client, Preset::Default);
    for (index, batch, whole) in Baseline::new(&subjects, 300).0 {
        for part in [0..1, 1..34, 34..299, 299..300] {
            let answers =
                Answers::ask(&subjects[index], &batch.pick(&part.clone().collect::<Vec<_>>()));
            answers.assert_part_of(&format!("rays {part:?}"), &whole, part);
        }
        let mut order: Vec<_> = (0..300).collect();
        order.shuffle(&mut seeded(3));
        let shuffled = Answers::ask(&subjects[index], &batch.pick(&order));
        for (found, expected) in
            [(&shuffled.closest, &whole.closest), (&shuffled.nearest, &whole.nearest)]
        {
            assert_same_rows(
                "shuffled",
                found,
                &order.iter().map(|&i| expected[i]).collect::<Vec<_>>(),
            );
        }
    }
}

#[test]
fn when_small_batches_of_many_callers_merge() {
    let client = Shared::standard();
    let subjects = subjects(&client, Preset::Default);
    let baseline = Baseline::new(&subjects, 50);
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| baseline.assert_repeated("side by side", &subjects));
        }
    });
}
