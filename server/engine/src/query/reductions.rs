//! The sinks that reduce many rays to a few numbers.

use raycastd_gpu::{CommandList, Location, Result, Span};
use raycastd_kernels::{
    SINK_SUMS, SINK_TALLY_COUNT, SINK_TALLY_LIST,
    constants::{NONE, OF_SCENE, SUM_LANES, SUM_RUN},
    layout::Status,
    params::{SumParams, TallyParams},
};

use super::{
    columns::{Staged, Stager},
    rays::Rays,
};
use crate::{
    Column, Geometry, Region, Slice,
    memories::Output,
    workshop::{Workshop, first},
};

const SUM_BYTES: u64 = 8;
const ENTRY_BYTES: u64 = 12;

pub(super) struct Sums {
    weights: Staged,
    /// Absent without the cosine.
    normals: Staged,
    sums: Span,
    output: Output,
    shape: SumParams,
}

impl Sums {
    pub fn new(
        stager: &mut Stager,
        slice: &Slice,
        [group_size, channels]: [u32; 2],
        weights: Column,
        normals: Staged,
        output: Region,
    ) -> Result<Self> {
        let (count, group_count) = (slice.ray_count, slice.groups_touched(group_size));
        let first_group_size = group_size - (slice.first_ray % u64::from(group_size)) as u32;
        let sums = stager.scratch(group_count * channels, SUM_BYTES)?;
        let shape = SumParams {
            count,
            group_size: group_size.min(count),
            first_group_size: first_group_size.min(count),
            runs: group_size.min(count).div_ceil(SUM_RUN),
            group_count,
            channels,
            ..SumParams::default()
        };
        let weights = stager.stage(weights, u64::from(channels) * 4)?;
        Ok(Self { weights, normals, output: stager.output(output, sums.size())?, sums, shape })
    }

    pub fn clear(&self, list: &mut CommandList) {
        list.fill(&self.sums, 0);
    }

    pub fn record(
        &self,
        shop: &mut Workshop,
        list: &mut CommandList,
        rays: &Rays,
        hits: &Span,
    ) -> Result<()> {
        let SumParams { group_count, channels, runs, .. } = self.shape;
        let threads = u64::from(group_count * channels) * u64::from(runs * SUM_LANES);
        shop.pass(list, &SINK_SUMS, threads, |access| SumParams {
            rays: access.read(&rays.span),
            product: rays.product,
            hits: access.read(hits),
            sums: access.write(&self.sums),
            weights: self.weights.read(access),
            normals: self.normals.read(access),
            ..self.shape
        })?;
        list.copy(&self.sums, &self.output.span);
        Ok(())
    }

    pub fn deliver(&self) {
        self.output.deliver(self.sums.size());
    }
}

pub(super) struct Tally {
    geometry: Geometry,
    table: Span,
    counts: Span,
    status: Span,
    status_copy: Span,
    output: Output,
    count: u32,
}

impl Tally {
    pub fn new(stager: &mut Stager, geometry: &Geometry, output: Region) -> Result<Self> {
        let (count, status_bytes) = (stager.ray_count, size_of::<Status>() as u64);
        Ok(Self {
            geometry: geometry.clone(),
            table: stager.scratch(2 * count.next_power_of_two(), 4)?,
            counts: stager.scratch(count, 4)?,
            status: stager.scratch(1u32, status_bytes)?,
            status_copy: stager.shop.scratch(status_bytes, Location::Host)?,
            output: stager.output(output, u64::from(count) * ENTRY_BYTES)?,
            count,
        })
    }

    pub fn clear(&self, list: &mut CommandList) {
        list.fill(&self.table, NONE);
        list.fill(&self.counts, 0);
        list.fill(&self.status, 0);
    }

    pub fn record(&self, shop: &mut Workshop, list: &mut CommandList, hits: &Span) -> Result<()> {
        for kernel in [&SINK_TALLY_COUNT, &SINK_TALLY_LIST] {
            shop.pass(list, kernel, self.count, |access| TallyParams {
                tree: self.geometry.read(access),
                hits: access.read(hits),
                table: access.write(&self.table),
                counts: access.write(&self.counts),
                status: access.write(&self.status),
                entries: access.write(&self.output.span),
                count: self.count,
                table_mask: (self.table.size() / 4) as u32 - 1,
                flags: if self.geometry.is_scene() { OF_SCENE } else { 0 },
                padding: 0,
            })?;
        }
        list.copy(&self.status, &self.status_copy);
        Ok(())
    }

    /// Returns the number of entries.
    pub fn deliver(&self) -> u32 {
        let entries = first::<Status>(&self.status_copy).entries.min(self.count);
        self.output.deliver(u64::from(entries) * ENTRY_BYTES);
        entries
    }
}
