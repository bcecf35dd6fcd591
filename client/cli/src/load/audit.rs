//! The answers that a run's must equal bit for bit, and the checks that make them worth equalling.
//!
//! They come from the daemon before the load starts. Every closest hit must then lie on its ray,
//! a sample of rays is tested against every triangle in f64, and the other queries must agree.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use glam::{DVec3, Vec3};
use raycastd_client::{Mesh, NO_ID, Ray, Record};

use super::{
    caller::Caller,
    flags::{Load, Query, Transport, name},
    workload::{SKY_DIRECTIONS, Workload, reference},
};

/// The ray-triangle tests to spend on the sample.
const SAMPLE_TESTS: usize = 2_000_000;
const LEAST_SAMPLE: usize = 16;
/// The points whose sums are checked against their rays, one by one.
const SUMMED_POINTS: usize = 30;
/// Rounding in f32 may move things by far less than this share of their distance.
const SLACK: f64 = 1e-4;

pub fn expected_answers(
    load: &Load,
    workload: &Workload,
    mesh: &Mesh,
) -> Result<BTreeMap<Query, Vec<u32>>> {
    let mut queries: Vec<_> = load.queries().into_iter().map(reference).collect();
    queries.push(Query::Closest);
    if queries.contains(&Query::All) {
        queries.push(Query::Count);
    }
    queries.sort();
    queries.dedup();

    let mut caller = Caller::new(workload, mesh.client(), Transport::Auto)?;
    let mut answers = BTreeMap::new();
    for query in queries {
        let words = caller.ask(query, workload.whole(query))?.words.into_owned();
        if let Some(number) = first_wrong(query, &words, &answers, workload, mesh)? {
            bail!("wrong answer before the load began: {}, element {number}", name(query));
        }
        answers.insert(query, words);
    }
    Ok(answers)
}

/// `earlier` holds the answers of the queries that sort before `query`.
fn first_wrong(
    query: Query,
    words: &[u32],
    earlier: &BTreeMap<Query, Vec<u32>>,
    workload: &Workload,
    mesh: &Mesh,
) -> Result<Option<usize>> {
    let rays = &workload.rays;
    let sample_size = (SAMPLE_TESTS / mesh.faces().len()).max(LEAST_SAMPLE);
    // An odd step does not stay in one column of the picture.
    let mut sample = (0..rays.len()).step_by((rays.len() / sample_size) | 1);
    let mut all = workload.whole(query);
    Ok(match query {
        Query::Any => {
            all.find(|&i| (words[i] == 1) != (earlier[&Query::Closest][4 * i + 3] != NO_ID))
        }
        Query::Count => sample.find(|&i| {
            let crossings = Crossings::of(mesh, &rays[i]);
            !(crossings.certain..=crossings.possible).contains(&words[i])
        }),
        Query::All => all.find(|&i| words[2 * i] != earlier[&Query::Count][i]),
        Query::ClosestPoint => all.find(|&i| {
            let [t, u, v] = [0, 1, 2].map(|word| f32::from_bits(words[4 * i + word]));
            let probe = widen(workload.probes[i]);
            let slack = SLACK * (probe.length() + f64::from(workload.lift));
            let distance =
                point_on(mesh, words[4 * i + 3], [u, v]).map(|point| point.distance(probe));
            !distance.is_some_and(|distance| {
                (distance - f64::from(t)).abs() <= slack
                    && distance <= f64::from(workload.lift) + slack
            })
        }),
        Query::Visibility => {
            let clear = mesh.line_of_sight(&workload.sky_rays(0..SUMMED_POINTS)).wait()?;
            let sums = clear
                .chunks(SKY_DIRECTIONS)
                .map(|rays| rays.iter().filter(|&&clear| clear).count());
            sums.zip(words).position(|(sum, &word)| sum as f32 != f32::from_bits(word))
        }
        _ => {
            let records: &[Record] = bytemuck::cast_slice(words);
            let range = |i: usize| range_of(mesh, &rays[i], &records[i]);
            all.find(|&i| range(i).is_none()).or_else(|| {
                sample.find(|&i| range(i) > Some(Crossings::of(mesh, &rays[i]).nearest_certain))
            })
        }
    })
}

fn widen(vector: [f32; 3]) -> DVec3 {
    Vec3::from(vector).as_dvec3()
}

fn corners(mesh: &Mesh, face: &[u32; 3]) -> [DVec3; 3] {
    face.map(|vertex| widen(mesh.relative_vertices()[vertex as usize]))
}

fn point_on(mesh: &Mesh, face: u32, uv: [f32; 2]) -> Option<DVec3> {
    let ([a, b, c], [u, v]) = (corners(mesh, mesh.faces().get(face as usize)?), uv.map(f64::from));
    (u.min(v).min(1.0 - u - v) >= -SLACK).then(|| (1.0 - u - v) * a + u * b + v * c)
}

/// How far along its unit ray a record's point is, or `None` if it is off the ray.
fn range_of(mesh: &Mesh, ray: &Ray, record: &Record) -> Option<f64> {
    if record.primitive == NO_ID {
        return Some(f64::INFINITY);
    }
    let (origin, direction) = (widen(ray.origin), widen(ray.direction));
    let offset = point_on(mesh, record.primitive, record.uv)? - origin;
    let face = &mesh.faces()[record.primitive as usize];
    let reach = reach(corners(mesh, face).map(|corner| corner - origin));
    let range = offset.dot(direction);
    (offset.distance(range * direction) <= SLACK * reach && range >= -SLACK * reach)
        .then_some(range)
}

fn reach(corners: [DVec3; 3]) -> f64 {
    corners[0].abs().max(corners[1].abs()).max(corners[2].abs()).max_element()
}

/// What a unit ray crosses, with and without the faces that rounding could decide either way.
struct Crossings {
    certain: u32,
    possible: u32,
    /// No closest hit may be farther than this.
    nearest_certain: f64,
}

impl Crossings {
    fn of(mesh: &Mesh, ray: &Ray) -> Self {
        let (origin, direction) = (widen(ray.origin), widen(ray.direction));
        let mut crossings = Self { certain: 0, possible: 0, nearest_certain: f64::INFINITY };
        for face in mesh.faces() {
            let corners @ [a, b, c] = corners(mesh, face).map(|corner| corner - origin);
            let slack = SLACK * reach(corners);
            // Each edge's signed volume with the ray, and how much rounding could change it.
            let edges = [(b, c), (c, a), (a, b)].map(|(from, to)| {
                (direction.dot(from.cross(to)), slack * (to - from).abs().element_sum())
            });
            let inside = |sign: f64| {
                [1.0, -1.0]
                    .iter()
                    .any(|side| edges.iter().all(|(volume, doubt)| side * volume >= sign * doubt))
            };
            if !inside(-1.0) {
                continue;
            }
            crossings.possible += 1;
            let [u, v, w] = edges.map(|(volume, _)| volume);
            // NaN, from a face with no area, is no crossing.
            let range = direction.dot(u * a + v * b + w * c) / (u + v + w);
            if inside(1.0) && range > slack {
                crossings.certain += 1;
                crossings.nearest_certain = crossings.nearest_certain.min(range + 10.0 * slack);
            }
        }
        crossings
    }
}
