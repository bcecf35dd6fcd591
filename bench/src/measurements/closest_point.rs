//! Closest points near a surface, checked on a sample by brute force.

use std::sync::Arc;

use anyhow::{Context, Result};
use glam::{DVec3, Vec3};
use rand::{Rng, distr::weighted::WeightedIndex};
use rayon::prelude::*;

use super::bench::{Bench, load, scene_row, title};
use crate::flags::PresetName;
use crate::random::{seeded, uniform_direction};
use crate::scene::{Mesh, Scene};
use crate::table::Table;
use crate::timing::Timing;
use crate::tracer::Record;

const SAMPLE: usize = 256;

pub fn measure(bench: &mut Bench, scenes: &[Arc<Scene>], preset: PresetName) -> Result<Table> {
    let mut rows = Vec::new();
    for scene in scenes {
        load(&mut bench.ours, scene, preset.into(), Timing::ONCE)?;
        let mut faces = faces_by_area(&scene.mesh, bench.flags.ray_count())?;
        for (order, sorted) in [("random", false), ("by face", true)] {
            if sorted {
                faces.par_sort_unstable();
            }
            let points = points_near(scene, &faces);
            let answer = bench.ours.closest_points(&points, bench.timing)?;
            let step = points.len().div_ceil(SAMPLE);
            let sample = points.par_iter().zip(&answer.records).step_by(step);
            let checked = sample.len();
            let wrong =
                sample.filter(|&(&point, record)| !is_closest(scene, point, record)).count();
            if wrong > 0 {
                tracing::error!("{}: {wrong} of {checked} closest points are wrong", scene.name);
            }
            let row = scene_row(scene)
                .with("order", order)
                .with("raycastd", points.len() as f64 * 1e-6 / answer.seconds)
                .with("checked", checked)
                .with("wrong", wrong);
            rows.push(row);
        }
    }
    let what = "Million closest points a second, within 1% of the diagonal from the surface";
    Ok(Table::new(title(what, preset), rows))
}

/// Draws `count` faces, each as often as its area deserves.
fn faces_by_area(mesh: &Mesh, count: usize) -> Result<Vec<usize>> {
    let areas = mesh.faces.iter().map(|&face| {
        let [a, b, c] = mesh.corners(face);
        (b - a).cross(c - a).length()
    });
    let by_area = WeightedIndex::new(areas).context("the mesh has no area")?;
    Ok(seeded(count, |_, rng| rng.sample(&by_area)))
}

/// A uniform point of each face, moved uniformly within a ball of 1% of the diagonal.
fn points_near(scene: &Scene, faces: &[usize]) -> Vec<[f32; 3]> {
    let radius = 0.01 * scene.bounds.diagonal();
    seeded(faces.len(), |index, rng| {
        let offset = radius * rng.random::<f32>().cbrt() * uniform_direction(rng);
        let [a, b, c] = scene.mesh.corners(scene.mesh.faces[faces[index]]);
        let [u, v] = rng.random::<[f64; 2]>();
        let point = a.lerp(b.lerp(c, v), u.sqrt());
        (point.as_vec3() + offset).to_array()
    })
}

/// Whether no face is nearer than the record's point, by more than f32 rounding.
fn is_closest(scene: &Scene, point: [f32; 3], record: &Record) -> bool {
    let point = Vec3::from(point).as_dvec3();
    let [u, v] = record.uv;
    let on_face = u.min(v) >= -1e-5 && u + v <= 1.0 + 1e-5;
    let Some((found, _)) = record.locate(scene).filter(|_| on_face) else { return false };
    let bound = point.distance(found) - 1e-6 * f64::from(scene.bounds.diagonal());
    scene.mesh.faces.iter().all(|&face| {
        let [a, b, c] = scene.mesh.corners(face);
        let in_box = point.clamp(a.min(b).min(c), a.max(b).max(c));
        point.distance(in_box) >= bound || distance(point, [a, b, c]) >= bound
    })
}

fn distance(point: DVec3, [a, b, c]: [DVec3; 3]) -> f64 {
    let normal = (b - a).cross(c - a);
    let edges = [(b - a, point - a), (c - b, point - b), (a - c, point - c)];
    if edges.iter().all(|&(edge, offset)| edge.cross(offset).dot(normal) > 0.0) {
        return normal.normalize().dot(point - a).abs();
    }
    // An edge of no length gives NaN, which `min` passes over.
    let to_edge = |(edge, offset): (DVec3, DVec3)| {
        offset.distance(edge * (offset.dot(edge) / edge.length_squared()).clamp(0.0, 1.0))
    };
    edges.into_iter().map(to_edge).fold(point.distance(a), f64::min)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scene::tests::squares;

    #[test]
    fn brute_force_takes_only_the_closest_point() {
        let on = |primitive, uv| Record { uv, instance: 0, primitive };
        let (above, beside) = ([0.75, 0.5, 0.1], [2.0, 0.5, 0.0]);
        assert!(is_closest(&squares(), above, &on(0, [0.25, 0.5])));
        assert!(is_closest(&squares(), beside, &on(0, [0.5, 0.5])));
        assert!(!is_closest(&squares(), above, &on(0, [0.26, 0.5])));
        assert!(!is_closest(&squares(), above, &on(4, [0.25, 0.5])));
        assert!(!is_closest(&squares(), beside, &on(0, [1.5, 0.5])));
        assert!(!is_closest(&squares(), above, &Record::MISS));
    }
}
