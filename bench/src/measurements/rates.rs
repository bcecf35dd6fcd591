//! Kernel rates, side by side.

use std::sync::Arc;

use anyhow::Result;

use super::bench::{Bench, load, scene_row, title};
use crate::flags::{PresetName, name_of};
use crate::rays::RaySets;
use crate::scene::Scene;
use crate::table::Table;
use crate::timing::Timing;

pub fn measure(bench: &mut Bench, scenes: &[Arc<Scene>], preset: PresetName) -> Result<Table> {
    let mut rows = Vec::new();
    for scene in scenes {
        load(&mut bench.ours, scene, preset.into(), Timing::ONCE)?;
        bench.load_peers(scene)?;
        let mut sets = RaySets::new(scene, bench.flags.side());
        for &set in &bench.flags.sets {
            let rays = sets.make(set, &mut bench.ours)?;
            let row = scene_row(scene).with("set", name_of(set));
            rows.push(bench.race(row, scene, &rays, set.is_any_hit())?);
        }
    }
    let table = Table::new(title("Million rays a second", preset), rows);
    Ok(table.with_geometric_means(|column| column == "raycastd" || column.starts_with("vs_")))
}
