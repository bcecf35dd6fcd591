//! A small build and query with a known answer.

use raycastd_backend::{Backend, Error, Key, MemoryRange, Outcome, Report, Result, Slice};
use raycastd_model::{Column, Field, Preset, Query, Ray, Record, Source};

use crate::memory::Mapping;

/// The memory key that the test borrows.
const KEY: Key = u64::MAX;
/// Enough squares for a tree of several levels, and enough rays for the threads.
const SQUARES: u32 = 256;

/// Answers one slice, however many rounds it takes.
pub fn answer<B: Backend>(
    backend: &mut B,
    geometry: &B::Geometry,
    slice: &Slice,
) -> Result<Report> {
    let mut jobs = vec![backend.prepare(geometry, slice)?];
    loop {
        let round = backend.submit(std::mem::take(&mut jobs))?;
        for outcome in backend.wait(round)? {
            match outcome {
                Outcome::Done(report) => return Ok(report),
                Outcome::Unfinished(job) => jobs.push(job),
                Outcome::Invalid(why) => return Err(Error::Invalid(why)),
            }
        }
    }
}

/// Builds a staircase and drops a ray on each step.
pub fn run(backend: &mut impl Backend) -> Result<()> {
    let (mut vertices, mut faces, mut rays) = (Vec::new(), Vec::new(), Vec::new());
    for step in 0..SQUARES {
        let (x, first) = (step as f32, 4 * step);
        vertices.extend([[x, 0.0, x], [x + 1.0, 0.0, x], [x + 1.0, 1.0, x], [x, 1.0, x]]);
        faces.extend([[first, first + 1, first + 2], [first, first + 2, first + 3]]);
        let (origin, direction) = ([x + 0.75, 0.25, 1000.0], [0.0, 0.0, -1.0]);
        rays.push(Ray { origin, t_min: 0.0, direction, t_max: f32::INFINITY });
    }
    let mesh = backend.build_mesh(&vertices, &faces, Preset::Default)?;

    let range =
        |offset, each| MemoryRange { memory: KEY, offset, length: u64::from(SQUARES) * each };
    let input = range(0, 32);
    let output = range(input.length, 16);
    let source = Source::Packed { rays: Column::new(input, SQUARES.into()) };
    let query =
        Query { rays: 0..SQUARES.into(), fields: vec![Field::Record], ..Query::new(source) };
    let (memory, file) = Mapping::create(input.length + output.length)?;
    memory.write(0, &rays);
    backend.attach(KEY, &file, None)?;
    let report = answer(backend, &mesh, &Slice::new(query, vec![output]));
    backend.detach(KEY);
    report?;

    let mut records = Vec::<Record>::new();
    memory.read(output.offset, rays.len(), &mut records);
    let is_right = |(step, record): (u32, &Record)| {
        *record == Record { uv: [0.5, 0.25], instance: 0, primitive: 2 * step }
    };
    match (0..).zip(&records).position(|pair| !is_right(pair)) {
        Some(step) => {
            Err(Error::Driver(format!("the self-test got a wrong answer for ray {step}")))
        }
        None => Ok(()),
    }
}
