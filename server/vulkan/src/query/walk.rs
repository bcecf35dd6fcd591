//! Walking a slice's rays through a tree, in dispatches of bounded length (see `walk.glsl`).

use raycastd_backend::{Report, Result};
use raycastd_gpu::{CommandList, Groups, Location, Span};
use raycastd_kernels::{
    BOUNDARY, NEAREST, TRACE, TRACE_REFILLS, TRACE_RUNS,
    constants::*,
    layout::{Filters, Status},
    params::WalkParams,
    questions::WalkKind,
};

use super::{filter::Filter, pass::Pass, rays::Rays, tiles};
use crate::{
    Geometry,
    gpu::{Gpu, first, groups_of},
};

/// A later dispatch has this many times fewer rays than a full slice, since each may take longer.
const LATER_SHARE: u32 = 16;
/// Stack entries beyond one for each level: the rest of a node's instances, the instances that are
/// in every world, and one to spare.
const EXTRA_ENTRIES: u32 = 3;
/// The rays that each lane may take in a first dispatch. On Mesa 22.3 all their turns must stay
/// under the loop cap.
const SOFTWARE_QUOTA: u32 = 8;
const GPU_QUOTA: u32 = 256;
/// Enough threads to fill the largest GPUs.
const GPU_THREADS: u32 = 1 << 18;
/// A slice this many times smaller than a full one seldom touches its status. So that lies in host
/// memory, and its round is one dispatch.
const SMALL_SHARE: u32 = 256;
const STATUS_BYTES: u64 = size_of::<Status>() as u64;

#[derive(Clone, Copy)]
enum Phase {
    First,
    /// Working on the long rays from `start`, of `total`.
    Later {
        start: u32,
        total: u32,
        begun: bool,
    },
    Done,
}

/// One dispatch of a walk.
struct Launch {
    groups: Groups,
    /// The rays that each lane may take, if they refill.
    quota: Option<u32>,
    flags: u32,
}

pub(super) struct Walk {
    pub results: Span,
    pub flags: u32,
    pub page: Option<Span>,
    pub crossings: Option<Span>,
    /// With its length and its bands.
    pub table: Option<(Span, u32, u32)>,
    kind: WalkKind,
    geometry: Geometry,
    rays: Rays,
    filter: Filter,
    /// Where the kernel finds the filter's columns, if it has any.
    filters: Option<Span>,
    count: u32,
    phase: Phase,
    status: Span,
    /// Where the host reads the status, if not in place.
    status_copy: Option<Span>,
    long_rays: Span,
    later_rays: u32,
    paused: Option<Span>,
}

impl Walk {
    pub fn new(
        gpu: &mut Gpu,
        kind: WalkKind,
        geometry: &Geometry,
        filter: &Filter,
        rays: &Rays,
        results: Span,
    ) -> Result<Self> {
        let count = rays.count;
        let is_small = count <= gpu.capabilities.full_slice_rays / SMALL_SHARE;
        Ok(Self {
            results,
            flags: filter.flags,
            page: None,
            crossings: None,
            table: None,
            kind,
            geometry: geometry.clone(),
            rays: rays.clone(),
            filter: filter.clone(),
            filters: filter
                .has_columns()
                .then(|| gpu.array(1, size_of::<Filters>() as u64))
                .transpose()?,
            count,
            phase: Phase::First,
            status: gpu
                .scratch(STATUS_BYTES, if is_small { Location::Host } else { Location::Device })?,
            status_copy: (!is_small)
                .then(|| gpu.scratch(STATUS_BYTES, Location::Host))
                .transpose()?,
            long_rays: gpu.scratch(u64::from(count) * 4, Location::Device)?,
            later_rays: gpu.capabilities.full_slice_rays / LATER_SHARE,
            paused: None,
        })
    }

    /// Walks the first `count` rays again.
    pub fn restart(&mut self, count: u32) {
        (self.count, self.phase) = (count, Phase::First);
    }

    /// Whether the results are complete after this round, unless it finds long rays.
    pub fn may_end(&self) -> bool {
        !matches!(self.phase, Phase::Later { .. })
    }

    fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    /// Runs its first dispatch after the commands in `list`, and gives the counters.
    pub fn run_once(mut self, gpu: &mut Gpu, mut list: CommandList) -> Result<Status> {
        self.begin(gpu, &mut list);
        self.record(gpu, &mut list)?;
        self.end(&mut list);
        gpu.device.run(list).map(|_| self.status())
    }

    /// The counters of the last round.
    fn status(&self) -> Status {
        first(self.status_copy.as_ref().unwrap_or(&self.status))
    }

    pub fn begin(&mut self, gpu: &Gpu, list: &mut CommandList) {
        if self.tiling() == TILE_RUNS && self.looks_for_tiles(gpu) {
            list.fill(&self.results, 1);
        }
        if let Some(filters) = &self.filters {
            list.update(filters, |access| vec![self.filter.read(access, &self.geometry)]);
        }
        match self.status_copy {
            _ if self.is_done() => {}
            None => self.status.store(&[Status::default()]),
            Some(_) if self.looks_for_tiles(gpu) => {}
            Some(_) => list.fill(&self.status, 0),
        }
    }

    pub fn end(&self, list: &mut CommandList) {
        if let Some(copy) = self.status_copy.as_ref().filter(|_| !self.is_done()) {
            list.copy(&self.status, copy);
        }
    }

    /// Across the bus a subgroup must read and write whole runs of memory.
    fn may_refill(&self) -> bool {
        matches!((self.phase, self.kind), (Phase::First, WalkKind::Trace(_)))
            && !(self.rays.span.is_on_host() || self.results.is_on_host())
    }

    fn looks_for_tiles(&self, gpu: &Gpu) -> bool {
        let may_tile = match self.kind {
            // Paths scatter at their first bounce.
            WalkKind::Trace(WALK_PATH) => false,
            WalkKind::Nearest => matches!(self.phase, Phase::First),
            _ => self.may_refill(),
        };
        may_tile
            && tiles::are_worth_finding(&gpu.capabilities, &self.geometry, self.count, self.run())
    }

    fn run(&self) -> u32 {
        self.count.min(self.filter.rays_a_world())
    }

    fn tiling(&self) -> u32 {
        let sees_all = self.filters.is_none() && !self.filter.skips_faces();
        match self.kind {
            WalkKind::Nearest => TILE_POINTS,
            WalkKind::Trace(WALK_ANY) if self.rays.is_product() && sees_all => TILE_RUNS,
            _ => TILE_RAYS,
        }
    }

    /// Makes ready for another first dispatch in the same round.
    pub fn clear(&self, list: &mut CommandList) {
        list.fill(&self.status, 0);
    }

    pub fn record(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        if self.is_done() {
            return Ok(());
        }
        let stack_size = self.geometry.depth() + EXTRA_ENTRIES;
        let (mut count, mut flags, mut long_rays) =
            (self.count, self.flags, self.long_rays.clone());
        if let Phase::Later { start, total, begun } = self.phase {
            count = self.later_rays.min(total - start);
            long_rays = long_rays.part(u64::from(start) * 4, u64::from(count) * 4);
            if self.rays.span.is_on_host() || self.rays.span.is_foreign() {
                // A paused walk's stack only makes sense for the ray that began it, so the caller
                // must not be able to change that.
                let copy = gpu.scratch(self.rays.span.size(), Location::Device)?;
                list.copy(&std::mem::replace(&mut self.rays.span, copy), &self.rays.span);
            }
            if !begun {
                flags |= START_OVER;
                let bytes = u64::from(count) * u64::from(4 * PAUSED_WORDS + 8 * stack_size);
                self.paused = None;
                self.paused = Some(gpu.scratch(bytes, Location::Device)?);
            }
        }

        let params = WalkParams { count, flags, stack_size, ..WalkParams::default() };
        for launch in self.launches(gpu, list, count)? {
            self.launch(gpu, list, launch, params, &long_rays)?;
        }
        Ok(())
    }

    fn launches(&self, gpu: &mut Gpu, list: &mut CommandList, count: u32) -> Result<Vec<Launch>> {
        let (quota, least) = if gpu.capabilities.device.software {
            (SOFTWARE_QUOTA, 0)
        } else {
            (GPU_QUOTA, GPU_THREADS)
        };
        let threads =
            if self.may_refill() { count.div_ceil(quota).max(least.min(count)) } else { count };
        let groups = |threads: u32| groups_of(threads.into(), SMALL_GROUP_SIZE);
        if self.looks_for_tiles(gpu) {
            let [tiled, refilled] = tiles::find(
                gpu,
                list,
                &self.geometry,
                &self.rays,
                &self.status,
                [count, self.run(), threads, self.tiling()],
            )?;
            let tiled = Launch { groups: tiled, quota: None, flags: IN_TILES };
            return Ok(vec![tiled, Launch { groups: refilled, quota: Some(quota), flags: 0 }]);
        }
        Ok(vec![match threads < count {
            true => Launch { groups: groups(threads), quota: Some(quota), flags: 0 },
            false => Launch { groups: groups(count), quota: None, flags: 0 },
        }])
    }

    fn launch(
        &self,
        gpu: &mut Gpu,
        list: &mut CommandList,
        Launch { groups, quota, flags }: Launch,
        params: WalkParams,
        long_rays: &Span,
    ) -> Result<()> {
        let [is_scene, is_later] = [self.geometry.is_scene(), !self.may_end()].map(u32::from);
        let pipeline = match self.kind {
            WalkKind::Nearest => gpu.pipelines.get(&NEAREST, &[is_scene, is_later])?,
            WalkKind::Boundary => gpu.pipelines.get(&BOUNDARY, &[is_scene, is_later])?,
            WalkKind::Trace(question) | WalkKind::Measure(question) => {
                let measures = matches!(self.kind, WalkKind::Measure(_));
                let [filters, measures, joins] =
                    [self.filter.skips_faces(), measures, self.rays.is_product()].map(u32::from);
                let mut constants = vec![is_scene, is_later, question, filters, measures, joins];
                constants.extend(quota.map(|_| u32::from(gpu.capabilities.device.software)));
                let kernel = match quota {
                    Some(_) => &TRACE_REFILLS,
                    None if flags == IN_TILES && self.tiling() == TILE_RUNS => &TRACE_RUNS,
                    None => &TRACE,
                };
                gpu.pipelines.get(kernel, &constants)?
            }
        };
        list.dispatch(&pipeline, groups, |access| WalkParams {
            tree: self.geometry.read(access),
            rays: access.read(&self.rays.span),
            results: access.write(&self.results),
            status: access.write(&self.status),
            long_rays: access.write(long_rays),
            paused: self.paused.as_ref().map_or(0, |paused| access.write(paused)),
            page: self.page.as_ref().map_or(0, |page| access.write(page)),
            crossings: self.crossings.as_ref().map_or(0, |crossings| access.write(crossings)),
            filters: self.filters.as_ref().map_or(0, |filters| {
                self.filter.read(access, &self.geometry);
                access.read(filters)
            }),
            table: self.table.as_ref().map_or(0, |(table, ..)| access.read(table)),
            table_length: self.table.as_ref().map_or(0, |&(_, length, _)| length),
            bands: self.table.as_ref().map_or(0, |&(.., bands)| bands),
            product: self.rays.product,
            flags: params.flags | flags,
            quota: quota.unwrap_or(1),
            ..params
        });
        Ok(())
    }

    /// Takes in the round that has just ended, and says whether the walk is done.
    pub fn advance(&mut self) -> bool {
        let from = |start, total| {
            if start < total { Phase::Later { start, total, begun: false } } else { Phase::Done }
        };
        self.phase = match self.phase {
            Phase::First => from(0, self.status().long_rays.min(self.count)),
            Phase::Later { start, total, .. } if self.status().paused > 0 => {
                Phase::Later { start, total, begun: true }
            }
            Phase::Later { start, total, .. } => from(start + self.later_rays, total),
            Phase::Done => Phase::Done,
        };
        self.is_done()
    }
}

/// Walks of the same rays, which do not wait for each other.
impl Pass for Vec<Walk> {
    fn begin(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        self.iter_mut().for_each(|walk| walk.begin(gpu, list));
        Ok(())
    }

    fn record(&mut self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        self.iter_mut().try_for_each(|walk| walk.record(gpu, list))
    }

    fn end(&mut self, list: &mut CommandList) {
        self.iter().for_each(|walk| walk.end(list));
    }

    fn may_end(&self) -> bool {
        self.iter().all(Walk::may_end)
    }

    fn advance(&mut self, _: &mut Report) -> bool {
        self.iter_mut().map(Walk::advance).filter(|&is_done| !is_done).count() == 0
    }
}
