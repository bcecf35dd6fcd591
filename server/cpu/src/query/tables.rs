//! The tables of materials, receivers and lights, which every piece of a slice reads whole.

use raycastd_model::{Query, paths::Shares};

use super::column::Input;

/// Each is empty if the query lacks it.
pub struct Tables {
    pub bands: usize,
    /// For each material and band.
    pub shares: Vec<Shares>,
    pub receivers: Vec<[f32; 4]>,
    pub edges: Vec<f32>,
    /// For each, a direction and then a weight for each channel.
    pub lights: Vec<f32>,
}

fn whole<T: bytemuck::Pod>(column: Option<&Input>) -> Vec<T> {
    let mut elements = Vec::new();
    if let Some(Input { data, .. }) = column {
        data.read(0, data.bytes as usize / size_of::<T>(), &mut elements);
    }
    elements
}

impl Tables {
    pub fn of(query: &Query<Input>) -> Self {
        let (paths, bands) = (query.paths.as_ref(), query.bands() as usize);
        let shares = whole(query.materials.as_ref().map(|materials| &materials.table));
        Self {
            bands,
            shares,
            receivers: whole(paths.and_then(|paths| paths.receivers.as_ref())),
            edges: whole(paths.and_then(|paths| paths.edges.as_ref())),
            lights: whole(paths.and_then(|paths| paths.lights.as_ref())),
        }
    }

    /// A material's shares in each band, or the last one's if it has no row. Empty with no table.
    pub fn row(&self, material: u32) -> &[Shares] {
        let last = self.shares.len().saturating_sub(self.bands);
        self.shares
            .get((material as usize * self.bands).min(last)..)
            .and_then(|rest| rest.get(..self.bands))
            .unwrap_or(&[])
    }

    /// How many of the edges are at or below `value`.
    pub fn rank(&self, value: f32) -> usize {
        self.edges.partition_point(|&edge| edge <= value)
    }
}
