//! The steps of the check. Each says what it covered, or what was wrong.

use std::time::Instant;

use anyhow::{Result, ensure};
use glam::{DAffine3, DVec3, Vec3};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use raycastd_client::{Build, Client, Field, Mesh, NO_ID, Points, Preset, Rays, Weights};
use raycastd_reference::shapes::{Shape, direction, distortion, in_cube, rotation};

use crate::{
    judge, judge_light,
    subject::{Subject, ray},
};

pub type Step = fn(&mut Trial) -> Result<String>;

pub const ALL: [(&str, Step); 12] = [
    ("meshes", meshes),
    ("refit", refit),
    ("scene", scene),
    ("large mesh", large_mesh),
    ("large batch", large_batch),
    ("sums", sums),
    ("inside rules", inside_rules),
    ("grid", grid),
    ("glass", glass),
    ("paths", paths),
    ("edge rays", edge_rays),
    ("recovery", recovery),
];
const RAYS: usize = 2000;
const POINTS: usize = 500;

pub struct Trial<'a> {
    client: &'a Client,
    rng: StdRng,
    /// How many times more a GPU is given than a software device.
    scale: usize,
    injected_losses: u64,
}

/// A step also fails if the daemon lost its device unasked, which a recovery would hide.
pub fn run(client: &Client, step: Step) -> Result<String> {
    let before = client.status().wait()?;
    let scale = if before.device.is_some_and(|device| device.software) { 1 } else { 16 };
    let mut trial = Trial { client, rng: StdRng::seed_from_u64(0), scale, injected_losses: 0 };
    let summary = step(&mut trial)?;
    let [before, after] = [before.counters, client.status().wait()?.counters]
        .map(|counters| counters.unwrap_or_default().recoveries);
    let losses = after.values().sum::<u64>() - before.values().sum::<u64>();
    ensure!(losses == trial.injected_losses, "{losses} workers were lost; in all, {after:?}");
    Ok(summary)
}

impl Trial<'_> {
    fn upload(&self, shape: &Shape, preset: Preset) -> Result<Mesh> {
        let build = Build::default().preset(preset).origin([0.0; 3]);
        Ok(self.client.mesh_with(&shape.vertices, &shape.faces, build).wait()?)
    }

    fn ball(&mut self, cells: u32) -> Result<Mesh> {
        let shape = Shape::ball(cells, 0.2, &mut self.rng);
        self.upload(&shape, Preset::Default)
    }

    /// For closed meshes.
    fn ask_everything(&mut self, subject: &Subject) -> Result<()> {
        judge::rays(subject, &subject.rays(RAYS, &mut self.rng))?;
        let points = subject.points(POINTS, &mut self.rng);
        judge::points(subject, &Points::new(&points), &points)
    }
}

fn meshes(trial: &mut Trial) -> Result<String> {
    for preset in [Preset::Default, Preset::Fast] {
        for shape in [Shape::soup(5000, &mut trial.rng), Shape::slivers(1000, &mut trial.rng)] {
            let subject = Subject::mesh(&trial.upload(&shape, preset)?);
            judge::rays(&subject, &subject.rays(RAYS, &mut trial.rng))?;
        }
        trial.ask_everything(&Subject::mesh(&trial.upload(&Shape::torus(64, 32), preset)?))?;
    }
    Ok("rays and points, on three shapes with each preset".into())
}

fn refit(trial: &mut Trial) -> Result<String> {
    let shape = Shape::torus(64, 32);
    let bent = shape.map(|at| at + 0.1 * (3.0 * at.x).sin() * DVec3::Z);
    let mesh = trial.upload(&shape, Preset::Default)?.refit(&bent.vertices).wait()?;
    trial.ask_everything(&Subject::mesh(&mesh))?;
    Ok("rays and points, on a bent ring".into())
}

fn scene(trial: &mut Trial) -> Result<String> {
    const REACH: f64 = 6.0;
    let (mesh, rng) = (trial.ball(3)?, &mut trial.rng);
    let place = |_| DAffine3::from_mat3_translation(distortion(rng), REACH * in_cube(rng));
    let places: Vec<_> = (0..60).map(place).collect();
    trial.ask_everything(&Subject::scene(trial.client, &mesh, &places, REACH)?)?;
    Ok(format!("rays and points, on {} sheared and mirrored instances", places.len()))
}

fn large_mesh(trial: &mut Trial) -> Result<String> {
    let shape = Shape::soup(150_000 * trial.scale, &mut trial.rng);
    let subject = Subject::mesh(&trial.upload(&shape, Preset::Default)?);
    judge::rays(&subject, &subject.rays(RAYS / trial.scale, &mut trial.rng))?;
    Ok(format!("{} triangles", shape.faces.len()))
}

/// Large batches go through shared memory, and meet the lanes in other ways.
fn large_batch(trial: &mut Trial) -> Result<String> {
    let subject = Subject::mesh(&trial.ball(16)?);
    let few = subject.rays(RAYS, &mut trial.rng);
    judge::rays(&subject, &few)?;
    let many = few.repeat(250 * trial.scale);
    let records = |rays| subject.geometry.closest(&Rays::packed(rays), &[Field::Record]).wait();
    let (expected, got) = (records(&few[..])?.record, records(&many[..])?.record);
    ensure!(got.chunks(RAYS).all(|part| part == expected), "its answers differ from a small one's");
    Ok(format!("{} rays", many.len()))
}

fn sums(trial: &mut Trial) -> Result<String> {
    let subject = Subject::mesh(&trial.upload(&Shape::torus(64, 32), Preset::Default)?);
    let points = subject.points(POINTS, &mut trial.rng);
    let sky: Vec<_> = (0..100).map(|_| direction(&mut trial.rng).as_vec3().to_array()).collect();
    let product = Rays::new(&points, &sky).product();
    let rays = subject.geometry.rays(&product).wait()?;
    judge::rays(&subject, &rays[..RAYS])?;
    let clear = subject.geometry.line_of_sight(&Rays::packed(&rays)).wait()?;
    let counts =
        clear.chunks(sky.len()).map(|rays| rays.iter().filter(|&&clear| clear).count() as f64);
    let sums = subject.geometry.visibility(&product, Weights::default()).wait()?;
    ensure!(counts.eq(sums), "they differ from those of their rays");
    Ok(format!("{POINTS} points by {} directions", sky.len()))
}

fn inside_rules(trial: &mut Trial) -> Result<String> {
    let ball = Shape::ball(8, 0.2, &mut trial.rng);
    let (mut holed, mut two_sided) = (ball.clone(), ball.clone());
    holed.faces.retain(|_| trial.rng.random_bool(0.9));
    two_sided.faces.extend(ball.faces.iter().map(|&[a, b, c]| [a, c, b]));
    let [ball, holed, two_sided] = [ball, holed, two_sided]
        .map(|shape| trial.upload(&shape, Preset::Default).map(|mesh| Subject::mesh(&mesh)));
    let (ball, holed, two_sided) = (ball?, holed?, two_sided?);
    let points = ball.points(POINTS, &mut trial.rng);
    judge::winding(&holed, &points)?;
    judge::enclosed(&two_sided, &ball, &points)?;
    Ok("winding on a ball with holes, and enclosed on one with two sides".into())
}

fn grid(trial: &mut Trial) -> Result<String> {
    const SHAPE: [u32; 3] = [9, 17, 5];
    let subject = Subject::mesh(&trial.upload(&Shape::torus(32, 16), Preset::Default)?);
    // Its steps are powers of two, so these are exactly its points.
    let axis = |axis: usize| {
        (0..SHAPE[axis]).map(move |i| (2 * i) as f32 / (SHAPE[axis] - 1) as f32 - 1.0)
    };
    let points: Vec<_> =
        axis(0).flat_map(|x| axis(1).flat_map(move |y| axis(2).map(move |z| [x, y, z]))).collect();
    judge::points(&subject, &Points::grid([-1.0; 3], [1.0; 3], SHAPE), &points)?;
    Ok(format!("{} points", points.len()))
}

fn glass(trial: &mut Trial) -> Result<String> {
    let shape = Shape::soup(2000, &mut trial.rng);
    let materials: Vec<_> = (0..shape.faces.len() as u32).map(|face| face % 2).collect();
    let build = Build::default().origin([0.0; 3]);
    let mesh = trial.client.mesh_with_materials(&shape.vertices, &shape.faces, &materials, build);
    let subject = Subject::mesh(&mesh.wait()?);
    judge_light::transmittance(&subject, &materials, &subject.rays(RAYS, &mut trial.rng))?;
    Ok("transmittance through two materials, in two bands".into())
}

fn paths(trial: &mut Trial) -> Result<String> {
    let subject = Subject::mesh(&trial.ball(4)?);
    let rng = &mut trial.rng;
    let from_inside = |_| {
        let from = 0.3 * in_cube(rng);
        ray(from, from + direction(rng))
    };
    let rays: Vec<_> = (0..POINTS).map(from_inside).collect();
    judge_light::mirror_paths(&subject, &rays)?;
    judge_light::energy(&subject, &rays)?;
    Ok(format!("{} mirrored and scattered in a closed room", rays.len()))
}

/// Rays from inside a closed mesh, aimed at its vertices and edges, all hit and count odd.
fn edge_rays(trial: &mut Trial) -> Result<String> {
    const SIZES: [i32; 4] = [-16, 0, 9, 24];
    let count = 50_000 * trial.scale;
    for size in SIZES.map(|power| 2f64.powi(power)) {
        let (turn, ball) = (rotation(&mut trial.rng), Shape::ball(12, 0.2, &mut trial.rng));
        // On a lattice, eighths of an edge are exact, so the rays pass exactly through them.
        let cell = size * 2f64.powi(-18);
        let snap = |at: DVec3| (at * size / cell).round() * cell;
        let shape = ball.map(|at| snap(turn * at));
        let (mesh, rng) = (trial.upload(&shape, Preset::Default)?, &mut trial.rng);
        let aim = |_| {
            let face = shape.faces.choose(rng)?;
            let [from, to] =
                [0, 1].map(|i| Vec3::from(shape.vertices[face[i] as usize]).as_dvec3());
            let target = from.lerp(to, f64::from(rng.random_range(0..=8)) / 8.0);
            Some(ray(snap(0.3 * in_cube(rng)), target))
        };
        let rays: Vec<_> = (0..count).filter_map(aim).collect();
        let batch = Rays::packed(&rays);
        let (faces, counts) = (
            mesh.closest(&batch, &[Field::Primitive]).wait()?.primitive,
            mesh.count(&batch).wait()?,
        );
        let leaks: Vec<_> =
            (0..count).filter(|&i| faces[i] == NO_ID || counts[i].is_multiple_of(2)).collect();
        ensure!(
            leaks.is_empty(),
            "{} leak at size {size}, such as {:?}",
            leaks.len(),
            rays[leaks[0]]
        );
    }
    Ok(format!("none of {} leaked", count * SIZES.len()))
}

fn recovery(trial: &mut Trial) -> Result<String> {
    let subject = Subject::mesh(&trial.ball(16)?);
    let rays = Rays::packed(subject.rays(RAYS, &mut trial.rng));
    let ask = || subject.geometry.closest(&rays, &[Field::Record]).wait();
    let (before, began) = (ask()?, Instant::now());
    trial.client.inject_fault("lost").wait()?;
    trial.injected_losses += 1;
    ensure!(ask()? == before, "the new worker's answers differ");
    Ok(format!("the same answers, {:.0?} after an injected loss", began.elapsed()))
}
