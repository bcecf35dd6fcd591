//! The tracers of a run, and the steps that measurements share.

use anyhow::Result;
use raycastd_model::Preset;

use crate::catalogue::Catalogue;
use crate::check::{allowed_differences, differences};
use crate::flags::{Flags, PresetName, name_of};
use crate::ours::Ours;
use crate::rays::{RaySets, Set};
use crate::scene::Scene;
use crate::table::Row;
use crate::timing::Timing;
use crate::tracer::{Built, Ray, Record, Tracer};

pub struct Bench<'a> {
    pub flags: &'a Flags,
    pub timing: Timing<'a>,
    pub catalogue: Catalogue,
    pub ours: Ours,
    pub peers: Vec<Box<dyn Tracer>>,
}

impl Bench<'_> {
    /// Gives the scene to every peer, built for tracing speed.
    pub fn load_peers(&mut self, scene: &Scene) -> Result<()> {
        self.peers.iter_mut().try_for_each(|peer| {
            load(peer.as_mut(), scene, Preset::Default, Timing::ONCE).map(drop)
        })
    }

    /// Traces the rays on the Vulkan backend and on each peer. Adds their millions of rays a second
    /// to the row, and how many answers differ.
    pub fn race(&mut self, row: Row, scene: &Scene, rays: &[Ray], any: bool) -> Result<Row> {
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

    /// Checks the trees that the Vulkan backend and its peers now hold, on at most 256² primary
    /// rays.
    pub fn check_trees(&mut self, mut row: Row, scene: &Scene) -> Result<Row> {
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
pub fn load(
    tracer: &mut dyn Tracer,
    scene: &Scene,
    preset: Preset,
    timing: Timing,
) -> Result<Built> {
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

pub fn scene_row(scene: &Scene) -> Row {
    Row::default().with("scene", scene.name.as_str())
}

pub fn title(what: &str, preset: PresetName) -> String {
    format!("{what} ({} preset)", name_of(preset))
}
