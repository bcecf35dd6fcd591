//! The sinks that reduce many rays to a few numbers.

use raycastd_backend::{Report, Result};
use raycastd_gpu::{CommandList, Location, Span};
use raycastd_kernels::{
    SINK_FACE_TALLY, SINK_SUMS, SINK_SUMS_FINISH, SINK_TALLY_COUNT, SINK_TALLY_LIST,
    constants::{NONE, OF_SCENE, SUM_LANES, SUM_RUN},
    layout::Status,
    params::{FaceTallyParams, FinishParams, SumParams, TallyParams},
};
use raycastd_model::{Query, Question};

use super::{
    columns::Staged,
    pass::{Pass, commands},
    rays::Rays,
};
use crate::{
    Geometry,
    gpu::{Gpu, first},
};

pub(super) struct Sums {
    rays: Rays,
    hits: Span,
    weights: Staged,
    /// Absent without the cosine.
    normals: Staged,
    sums: Span,
    output: Span,
    /// Empty if the sums are left in fixed point.
    divisors: Vec<f64>,
    shape: SumParams,
}

impl Sums {
    pub fn new(
        gpu: &mut Gpu,
        query: &Query<Staged>,
        sums: &raycastd_model::Sums<Staged>,
        rays: Rays,
        hits: Span,
        (output, divisors): (&Span, &[f64]),
    ) -> Result<Self> {
        let (count, group_size) = (rays.count, sums.group_size);
        let first_group_size = group_size - (query.rays.start % u64::from(group_size)) as u32;
        let shape = SumParams {
            product: rays.product,
            count,
            group_size: group_size.min(count),
            first_group_size: first_group_size.min(count),
            runs: group_size.min(count).div_ceil(SUM_RUN),
            group_count: sums.group_count(&query.rays) as u32,
            channels: sums.channels,
            factors: match query.question {
                Question::Transmittance => query.bands(),
                Question::Paths => sums.channels,
                _ => 0,
            },
            ..SumParams::default()
        };
        Ok(Self {
            rays,
            hits,
            weights: Staged::of(sums.weights.as_ref()),
            normals: Staged::of(query.source.normals().filter(|_| sums.cosine)),
            sums: gpu.scratch(output.size(), Location::Device)?,
            output: output.clone(),
            divisors: divisors.to_vec(),
            shape,
        })
    }
}

impl Pass for Sums {
    fn begin(&mut self, _: &mut Gpu, list: &mut CommandList) -> Result<()> {
        list.fill(&self.sums, 0);
        Ok(())
    }

    fn record(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        let SumParams { group_count, channels, runs, .. } = self.shape;
        let threads = u64::from(group_count * channels) * u64::from(runs * SUM_LANES);
        gpu.pass(list, &SINK_SUMS, threads, |access| SumParams {
            rays: access.read(&self.rays.span),
            hits: access.read(&self.hits),
            sums: access.write(&self.sums),
            weights: self.weights.read(access),
            normals: self.normals.read(access),
            ..self.shape
        })?;
        if self.divisors.is_empty() {
            return Ok(());
        }
        let (divisors, count) = (gpu.staged(list, &self.divisors)?, group_count * channels);
        gpu.pass(list, &SINK_SUMS_FINISH, count, |access| FinishParams {
            sums: access.read(&self.sums),
            divisors: access.read(&divisors),
            values: access.write(&self.output),
            count,
            channels,
        })
    }

    fn end(&mut self, list: &mut CommandList) {
        if self.divisors.is_empty() {
            list.copy(&self.sums, &self.output);
        }
    }
}

pub(super) struct Tally {
    geometry: Geometry,
    hits: Span,
    table: Span,
    counts: Span,
    status: Span,
    status_copy: Span,
    output: Span,
    count: u32,
}

impl Tally {
    pub fn new(
        gpu: &mut Gpu,
        geometry: &Geometry,
        count: u32,
        hits: Span,
        output: &Span,
    ) -> Result<Self> {
        let status_bytes = size_of::<Status>() as u64;
        Ok(Self {
            geometry: geometry.clone(),
            hits,
            table: gpu.array(2 * count.next_power_of_two(), 4)?,
            counts: gpu.array(count, 4)?,
            status: gpu.array(1, status_bytes)?,
            status_copy: gpu.scratch(status_bytes, Location::Host)?,
            output: output.clone(),
            count,
        })
    }
}

impl Pass for Tally {
    fn begin(&mut self, _: &mut Gpu, list: &mut CommandList) -> Result<()> {
        list.fill(&self.table, NONE);
        list.fill(&self.counts, 0);
        list.fill(&self.status, 0);
        Ok(())
    }

    fn record(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        [&SINK_TALLY_COUNT, &SINK_TALLY_LIST].into_iter().try_for_each(|kernel| {
            gpu.pass(list, kernel, self.count, |access| TallyParams {
                tree: self.geometry.read(access),
                hits: access.read(&self.hits),
                table: access.write(&self.table),
                counts: access.write(&self.counts),
                status: access.write(&self.status),
                entries: access.write(&self.output),
                count: self.count,
                table_mask: (self.table.size() / 4) as u32 - 1,
                flags: if self.geometry.is_scene() { OF_SCENE } else { 0 },
                padding: 0,
            })
        })
    }

    fn end(&mut self, list: &mut CommandList) {
        list.copy(&self.status, &self.status_copy);
    }

    fn advance(&mut self, report: &mut Report) -> bool {
        report.entry_count = first::<Status>(&self.status_copy).entries.min(self.count);
        true
    }
}

/// Adds the `hits` to `counts`, which it `clears` first. It must run only once.
pub(super) fn face_tally(
    geometry: &Geometry,
    query: &Query<Staged>,
    hits: Span,
    counts: Span,
    clears: bool,
) -> Box<dyn Pass> {
    let (geometry, count) = (geometry.clone(), query.ray_count() as u32);
    let first_faces = Staged::of(query.instance_values.as_ref());
    commands(move |gpu, list| {
        if clears {
            list.fill(&counts, 0);
        }
        gpu.pass(list, &SINK_FACE_TALLY, count, |access| FaceTallyParams {
            tree: geometry.read(access),
            hits: access.read(&hits),
            counts: access.write(&counts),
            face_count: counts.size() / 8,
            first_faces: first_faces.read(access),
            count,
            flags: if geometry.is_scene() { OF_SCENE } else { 0 },
            padding: 0,
        })
    })
}
