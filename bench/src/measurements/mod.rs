//! The scenes and the function of each measurement.

mod bench;
mod builds;
mod closest_point;
mod rates;
mod trees;

use std::sync::Arc;

use anyhow::Result;

pub use self::bench::Bench;
use crate::{flags::Measurement, scene::Scene, table::Table};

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
