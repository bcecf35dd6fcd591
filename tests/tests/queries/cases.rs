//! `cases.jsonl`: small meshes with exact answers, each standing for a fault seen in ray casters.

use raycastd_client::{Client, Field, Geometry, Instance, NO_ID, Rays, Transform};
use serde::Deserialize;

use crate::support::Shared;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    vertices: Vec<[f64; 3]>,
    faces: Vec<[u32; 3]>,
    transform: Option<Transform>,
    rays: Vec<Probe>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Probe {
    origin: [f64; 3],
    direction: [f64; 3],
    t_min: Option<f32>,
    t_max: Option<f32>,
    t: Option<f32>,
    primitive: Option<u32>,
    uv: Option<[f32; 2]>,
    normal: Option<[f32; 3]>,
    count: Option<u32>,
    all: Option<Vec<f32>>,
}

fn close(found: &[f32], expected: &[f32]) -> bool {
    let agree = |(a, b): (&f32, &f32)| a == b || b.is_finite() && (a - b).abs() <= 1e-5 * b.abs();
    found.len() == expected.len() && found.iter().zip(expected).all(agree)
}

fn run(client: &Client, case: &Case) {
    let mesh = client.mesh(&case.vertices, &case.faces).wait().unwrap();
    let geometry = match case.transform {
        Some(transform) => {
            Geometry::clone(&client.scene(&[Instance::new(&mesh, transform)]).wait().unwrap())
        }
        None => Geometry::clone(&mesh),
    };
    let probes = || case.rays.iter();
    let origins: Vec<_> = probes().map(|probe| probe.origin).collect();
    let rays = Rays::new(origins, probes().map(|probe| probe.direction).collect::<Vec<_>>())
        .t_min(probes().map(|probe| probe.t_min.unwrap_or(0.0)).collect::<Vec<_>>())
        .t_max(probes().map(|probe| probe.t_max.unwrap_or(f32::INFINITY)).collect::<Vec<_>>());
    let hits = geometry.closest(&rays, Field::ALL).wait().unwrap();
    let occluded = geometry.occluded(&rays).wait().unwrap();
    let counts = geometry.count(&rays).wait().unwrap();
    let all = geometry.all_hits(&rays, &[Field::T]).wait().unwrap();

    for (i, probe) in probes().enumerate() {
        let every = &all.t[all.offsets[i] as usize..all.offsets[i + 1] as usize];
        let primitive = if probe.t.is_some() { probe.primitive } else { Some(NO_ID) };
        let right = close(&[hits.t[i]], &[probe.t.unwrap_or(f32::INFINITY)])
            && occluded[i] == probe.t.is_some()
            && primitive.is_none_or(|primitive| primitive == hits.primitive[i])
            && probe.uv.is_none_or(|uv| close(&hits.uv[i], &uv))
            && probe.normal.is_none_or(|normal| close(&hits.normal[i], &normal))
            && probe.count.is_none_or(|count| count == counts[i] && count as usize == every.len())
            && probe.all.as_ref().is_none_or(|all| close(every, all));
        assert!(
            right,
            "{}: ray {i}\n{probe:?}\n{hits:?}\n{occluded:?} {counts:?} {every:?}",
            case.name
        );
    }
}

#[test]
fn every_case_holds() {
    let lines = include_str!("cases.jsonl").lines();
    let cases: Vec<Case> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!cases.is_empty());
    for client in Shared::each_arithmetic() {
        cases.iter().for_each(|case| run(&client, case));
    }
}
