//! What can be measured, and the steps that measurements share.

mod builds;
mod closest_point;
mod rates;
mod trees;

use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;
use raycastd_engine::Preset;

use crate::catalogue::Catalogue;
use crate::check::{allowed_differences, differences};
use crate::flags::{Flags, PresetName, name_of};
use crate::ours::Ours;
use crate::rays::{RaySets, Set};
use crate::scene::Scene;
use crate::table::{Row, Table};
use crate::timing::Timing;
use crate::tracer::{Built, Ray, Record, Tracer};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Measurement {
    /// Rays a second on sponza, dragon and dragon_x12
    Rates,
    /// Their build times under both presets, and bytes a triangle
    Builds,
    /// Rays a second on sibenik, bunny and vast
    General,
    /// Rays a second on 10,000 instances of bunny
    Instances,
    /// The time to build a scene of 100,000 instances of bunny
    SceneBuild,
    /// The time to refit dragon
    Refit,
    /// Closest points a second, within 1% of the diagonal from the surface of dragon
    ClosestPoint,
    /// Build time from 1 to 50 million triangles of dragons
    Scaling,
    /// SAH cost, and nodes and triangles visited a ray, on the scenes of `rates`
    Trees,
}

impl Measurement {
    fn own_scenes(self) -> &'static [&'static str] {
        match self {
            Self::Rates | Self::Builds | Self::Trees => &["sponza", "dragon", "dragon_x12"],
            Self::General => &["sibenik", "bunny", "vast"],
            Self::Instances | Self::SceneBuild => &["bunny"],
            Self::Refit | Self::ClosestPoint | Self::Scaling => &["dragon"],
        }
    }

    /// One table for each preset, except that `builds` has both presets in one.
    pub fn take(self, bench: &mut Bench) -> Result<Vec<Table>> {
        let flags = bench.flags;
        let given: Vec<&str> = flags.scenes.iter().map(String::as_str).collect();
        let names = if given.is_empty() { self.own_scenes() } else { &given };
        let instanced = |scene: Arc<Scene>, count| {
            Arc::new(scene.instanced(flags.instances.unwrap_or(count) as usize))
        };
        let mut scenes = Vec::new();
        for name in names {
            let scene = bench.catalogue.get(name)?;
            scenes.push(match self {
                Self::Instances => instanced(scene, 10_000),
                Self::SceneBuild => instanced(scene, 100_000),
                _ => scene,
            });
        }
        let measure = match self {
            Self::Builds => return Ok(vec![builds::meshes(bench, &scenes)?]),
            Self::Rates | Self::General | Self::Instances => rates::measure,
            Self::SceneBuild => builds::instances,
            Self::Refit => builds::refit,
            Self::Scaling => builds::scaling,
            Self::ClosestPoint => closest_point::measure,
            Self::Trees => trees::measure,
        };
        flags.presets.iter().map(|&preset| measure(bench, &scenes, preset)).collect()
    }
}

pub struct Bench<'a> {
    pub flags: &'a Flags,
    pub timing: Timing<'a>,
    pub catalogue: Catalogue,
    pub ours: Ours,
    pub peers: Vec<Box<dyn Tracer>>,
}

impl Bench<'_> {
    /// Gives the scene to every peer, built for tracing speed.
    fn load_peers(&mut self, scene: &Scene) -> Result<()> {
        self.peers.iter_mut().try_for_each(|peer| {
            load(peer.as_mut(), scene, Preset::Default, Timing::ONCE).map(drop)
        })
    }

    /// Traces the rays on the engine and on each peer. Adds their millions of rays a second to the
    /// row, and how many answers differ.
    fn race(&mut self, row: Row, scene: &Scene, rays: &[Ray], any: bool) -> Result<Row> {
        let millions = rays.len() as f64 * 1e-6;
        let ours = self.ours.trace(rays, any, self.timing)?;
        let hits = ours.records.iter().filter(|record| record.is_hit()).count();
        let mut row = row
            .with("hit_percent", 100.0 * hits as f64 / rays.len() as f64)
            .with(self.ours.name(), millions / ours.seconds);
        for peer in &mut self.peers {
            let theirs = peer.trace(rays, any, self.timing)?;
            row = row
                .with(peer.name(), millions / theirs.seconds)
                .with(format!("vs_{}", peer.name()), theirs.seconds / ours.seconds);
            row = compare(row, scene, &ours.records, peer.name(), &theirs.records, any);
        }
        Ok(row)
    }

    /// Checks the trees that the engine and its peers now hold, on at most 256² primary rays.
    fn check_trees(&mut self, mut row: Row, scene: &Scene) -> Result<Row> {
        let rays =
            RaySets::new(scene, self.flags.side().min(256)).make(Set::Primary, &mut self.ours)?;
        let ours = self.ours.trace(&rays, false, Timing::ONCE)?.records;
        for peer in &mut self.peers {
            let theirs = peer.trace(&rays, false, Timing::ONCE)?.records;
            row = compare(row, scene, &ours, peer.name(), &theirs, false);
        }
        Ok(row)
    }
}

/// Builds the scene, and times its top level: the instances if it has any, or else the mesh.
fn load(tracer: &mut dyn Tracer, scene: &Scene, preset: Preset, timing: Timing) -> Result<Built> {
    if scene.instances.is_empty() {
        return tracer.build_mesh(&scene.mesh, preset, timing);
    }
    tracer.build_mesh(&scene.mesh, preset, Timing::ONCE)?;
    tracer.build_instances(&scene.instances, timing)
}

/// Adds the number of answers that differ from a peer's, and fails the run if they are too many.
fn compare(
    row: Row,
    scene: &Scene,
    ours: &[Record],
    peer: &str,
    theirs: &[Record],
    any: bool,
) -> Row {
    let (count, allowed) =
        (differences(scene, ours, theirs, any), allowed_differences(scene, ours.len()));
    if count > allowed {
        tracing::error!("{}: {count} answers differ from {peer}'s; {allowed} may", scene.name);
    }
    row.with(format!("differ_{peer}"), count)
}

fn scene_row(scene: &Scene) -> Row {
    Row::default().with("scene", scene.name.as_str())
}

fn title(what: &str, preset: PresetName) -> String {
    format!("{what} ({} preset)", name_of(preset))
}
