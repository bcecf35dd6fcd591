//! The quality of the Vulkan backend's trees, in figures that do not depend on a device's speed.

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
        let tree = bench.ours.tree_stats()?;
        let mut sets = RaySets::new(scene, bench.flags.side());
        for &set in &bench.flags.sets {
            let rays = sets.make(set, &mut bench.ours)?;
            let [nodes, triangles] = bench.ours.visits(&rays, set.is_any_hit())?;
            let row = scene_row(scene)
                .with("set", name_of(set))
                .with("nodes", tree.nodes)
                .with("references", tree.references)
                .with("depth", tree.depth)
                .with("sah_cost", tree.sah_cost)
                .with("nodes_per_ray", nodes)
                .with("triangles_per_ray", triangles);
            rows.push(row);
        }
    }
    let table = Table::new(title("Trees, and what a ray visits", preset), rows);
    Ok(table.with_geometric_means(|column| column == "sah_cost" || column.ends_with("_per_ray")))
}
