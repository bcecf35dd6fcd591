//! Build and refit times. Every tree that is timed is then checked by tracing it.

use std::sync::Arc;

use anyhow::Result;

use super::bench::{Bench, load, scene_row, title};
use crate::flags::{PresetName, name_of};
use crate::scene::{Scene, cube_side};
use crate::table::{Row, Table};
use crate::timing::Timing;
use crate::tracer::Tracer;

/// Adds the milliseconds that the Vulkan backend and each peer take to build the scene, and the
/// bytes they keep for each triangle or instance.
fn build(
    bench: &mut Bench,
    row: Row,
    scene: &Scene,
    preset: PresetName,
    timing: Timing,
) -> Result<Row> {
    let (unit, count) = match scene.instances.len() {
        0 => ("triangles", scene.mesh.faces.len()),
        count => ("instances", count),
    };
    let mut row = row.with(unit, count);
    let peers = bench.peers.iter_mut().map(|peer| peer.as_mut() as &mut dyn Tracer);
    for tracer in [&mut bench.ours as &mut dyn Tracer].into_iter().chain(peers) {
        let built = load(tracer, scene, preset.into(), timing)?;
        row = row.with(format!("{}_ms", tracer.name()), built.seconds * 1e3);
        if let Some(bytes) = built.bytes {
            row = row.with(format!("{}_bytes", tracer.name()), bytes as f64 / count as f64);
        }
    }
    bench.check_trees(row, scene)
}

pub fn meshes(bench: &mut Bench, scenes: &[Arc<Scene>]) -> Result<Table> {
    let mut rows = Vec::new();
    for scene in scenes {
        for preset in [PresetName::Default, PresetName::Fast] {
            let row = scene_row(scene).with("preset", name_of(preset));
            rows.push(build(bench, row, scene, preset, bench.timing)?);
        }
    }
    let title = "Builds, and bytes a triangle (the driver's are its fast-trace and its fast build)";
    Ok(Table::new(title, rows))
}

pub fn instances(bench: &mut Bench, scenes: &[Arc<Scene>], preset: PresetName) -> Result<Table> {
    let timing = bench.timing;
    let rows = scenes.iter().map(|scene| build(bench, scene_row(scene), scene, preset, timing));
    Ok(Table::new(
        title("Scene builds, and bytes an instance", preset),
        rows.collect::<Result<_>>()?,
    ))
}

pub fn scaling(bench: &mut Bench, scenes: &[Arc<Scene>], preset: PresetName) -> Result<Table> {
    let mut rows = Vec::new();
    for scene in scenes {
        for &count in &bench.flags.triangles {
            let side = cube_side((count as usize).div_ceil(scene.mesh.faces.len()));
            let tiled = Scene::new(&scene.name, scene.mesh.tiled(count as usize, side));
            rows.push(build(bench, scene_row(scene), &tiled, preset, bench.timing.at_most(3))?);
        }
    }
    Ok(Table::new(title("Builds by size, and bytes a triangle", preset), rows))
}

pub fn refit(bench: &mut Bench, scenes: &[Arc<Scene>], preset: PresetName) -> Result<Table> {
    let mut rows = Vec::new();
    for scene in scenes {
        let moved = Scene { mesh: scene.mesh.waved().into(), ..Scene::clone(scene) };
        let built = load(&mut bench.ours, scene, preset.into(), bench.timing)?;
        let (refit, kept_tree) = bench.ours.refit(&moved.mesh, bench.timing)?;
        bench.load_peers(&moved)?;
        let row = scene_row(scene)
            .with("triangles", scene.mesh.faces.len())
            .with("build_ms", built.seconds * 1e3)
            .with("refit_ms", refit.seconds * 1e3)
            .with("rebuilt", !kept_tree);
        rows.push(bench.check_trees(row, &moved)?);
    }
    Ok(Table::new(title("Refits after a wave of 2% of the diagonal", preset), rows))
}
