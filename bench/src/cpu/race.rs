//! Rates, builds and memory, side by side. The contestants take turns and each one's best run
//! counts, so that other work on the host harms them alike.

use std::io::Write;

use anyhow::Result;
use raycastd_backend::Options;
use raycastd_model::Preset;
use serde_json::json;

use super::ours::Ours;
use crate::catalogue::Catalogue;
use crate::check::{allowed_differences, differences};
use crate::flags::{Flags, name_of};
use crate::peers::{Embree, Grouping, Mode};
use crate::rays::{RaySets, Set};
use crate::scene::Scene;
use crate::table::{Row, Table};
use crate::timing::GPU_TIMEOUT;
use crate::tracer::{Record, Tracer};

const SCENES: [&str; 3] = ["sponza", "dragon", "dragon_x12"];
/// Each peer's column and mode.
const PEERS: [(&str, Mode); 2] = [("embree", Mode::ROBUST_BEST), ("embree_default", Mode::DEFAULT)];
const MAX_BUILDS: u32 = 3;

struct Race<'a> {
    flags: &'a Flags,
    threads: usize,
    ours: Ours,
    peers: Vec<(&'static str, Mode, Embree)>,
}

/// Writes each table to `text`, and returns them as JSON.
pub fn measure(flags: &Flags, text: &mut dyn Write) -> Result<serde_json::Value> {
    let threads = flags.threads.map_or(std::thread::available_parallelism()?, Into::into).get();
    rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    let options = Options { threads: flags.threads, timeout: GPU_TIMEOUT, ..Options::default() };
    let peers = PEERS.iter().map(|&(name, mode)| Ok((name, mode, Embree::load(&flags.embree)?)));
    let (ours, peers) = (Ours::new(&options, flags.ray_count())?, peers.collect::<Result<_>>()?);
    let mut race = Race { flags, threads, ours, peers };
    let tracers =
        json!({"raycastd": race.ours.description(), "embree": race.peers[0].2.description()});
    writeln!(text, "{}\n{}", race.ours.description(), race.peers[0].2.description())?;
    writeln!(text, "embree: robust, of high quality; embree_default: neither")?;
    writeln!(
        text,
        "{} rays a set, best of {} runs, {} clock",
        flags.ray_count(),
        flags.runs,
        name_of(flags.clock)
    )?;

    let given: Vec<&str> = flags.scenes.iter().map(String::as_str).collect();
    let (mut catalogue, mut rates, mut builds) =
        (Catalogue::new(flags.data.clone()), Vec::new(), Vec::new());
    for name in if given.is_empty() { &SCENES[..] } else { &given } {
        let scene = catalogue.get(name)?;
        builds.push(race.build(&scene)?);
        let mut sets = RaySets::new(&scene, flags.side());
        for &set in &flags.sets {
            rates.push(race.trace(&scene, &mut sets, set)?);
        }
    }
    let is_ratio = |column: &str| column.contains("vs_");
    let rates = Table::new("Million rays a second", rates).with_geometric_means(is_ratio);
    let builds =
        Table::new("Builds in ms, and bytes a triangle", builds).with_geometric_means(is_ratio);
    write!(text, "\n{rates}\n{builds}")?;
    let measurements = json!({"rates": [rates.json()], "builds": [builds.json()]});
    Ok(
        json!({"tracers": tracers, "rays": flags.ray_count(), "runs": flags.runs, "measurements": measurements}),
    )
}

impl Race<'_> {
    fn build(&mut self, scene: &Scene) -> Result<Row> {
        let (clock, threads, mesh) = (self.flags.clock, self.threads, &scene.mesh);
        let preset = self.flags.presets.first().map_or(Preset::Default, |&name| name.into());
        let mut best = [(f64::INFINITY, 0); 1 + PEERS.len()];
        for _ in 0..self.flags.runs.clamp(1, MAX_BUILDS) {
            self.ours.clear();
            let mut runs = vec![clock.time(threads, || self.ours.build(mesh, preset))?];
            for (_, mode, embree) in &mut self.peers {
                embree.set_mesh(mesh, *mode)?;
                runs.push(clock.time(threads, || embree.commit())?);
            }
            best.iter_mut().zip(runs).for_each(|(best, run)| *best = (run.0.min(best.0), run.1));
        }
        let [ours, peers @ ..] =
            best.map(|(seconds, bytes)| (1e3 * seconds, bytes as f64 / mesh.faces.len() as f64));
        let mut row = Row::default()
            .with("scene", scene.name.as_str())
            .with("ms", ours.0)
            .with("bytes", ours.1);
        for ((name, _), theirs) in PEERS.iter().zip(peers) {
            row = row
                .with(format!("{name}_ms"), theirs.0)
                .with(format!("vs_{name}"), theirs.0 / ours.0);
            row = row
                .with(format!("{name}_bytes"), theirs.1)
                .with(format!("bytes_vs_{name}"), theirs.1 / ours.1);
        }
        Ok(row)
    }

    fn trace(&mut self, scene: &Scene, sets: &mut RaySets, set: Set) -> Result<Row> {
        let (clock, threads, any) = (self.flags.clock, self.threads, set.is_any_hit());
        let rays = sets.make(set, &mut self.peers[0].2)?;
        let (mut records, mut groupings) = (vec![Record::UNWRITTEN; rays.len()], Vec::new());
        let side = (set == Set::Primary).then_some(self.flags.side());
        for (.., embree) in &self.peers {
            let mut trials = Vec::new();
            for grouping in Grouping::all(side) {
                let trial = clock
                    .time(threads, || embree.trace_into(&rays, any, grouping, &mut records))?;
                trials.push((trial.0, grouping));
            }
            // The two quickest go on, in case one was unlucky.
            trials.sort_by(|a, b| a.0.total_cmp(&b.0));
            trials.truncate(2);
            groupings.push(trials);
        }

        self.ours.load(&rays);
        let (mut ours, mut differing) = (f64::INFINITY, [0; PEERS.len()]);
        for run in 0..self.flags.runs.max(1) {
            ours = ours.min(clock.time(threads, || self.ours.trace(any))?.0);
            for (peer, ((.., embree), trials)) in self.peers.iter().zip(&mut groupings).enumerate()
            {
                for (best, grouping) in trials {
                    records.fill(Record::UNWRITTEN);
                    *best = best.min(
                        clock
                            .time(threads, || {
                                embree.trace_into(&rays, any, *grouping, &mut records)
                            })?
                            .0,
                    );
                    if run == 0 {
                        differing[peer] = differing[peer].max(differences(
                            scene,
                            &self.ours.records(),
                            &records,
                            any,
                        ));
                    }
                }
            }
        }

        let (millions, allowed) =
            (rays.len() as f64 * 1e-6, allowed_differences(scene, rays.len()));
        let mut row = Row::default()
            .with("scene", scene.name.as_str())
            .with("set", name_of(set))
            .with("raycastd", millions / ours);
        for (((name, _), mut trials), count) in PEERS.iter().zip(groupings).zip(differing) {
            trials.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (theirs, grouping) = trials[0];
            row =
                row.with(*name, millions / theirs).with(format!("{name}_in"), grouping.to_string());
            row =
                row.with(format!("vs_{name}"), theirs / ours).with(format!("differ_{name}"), count);
            if count > allowed {
                tracing::error!(
                    "{}: {count} answers differ from {name}'s; {allowed} may",
                    scene.name
                );
            }
        }
        Ok(row)
    }
}
