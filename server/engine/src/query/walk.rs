//! Walking a slice's rays through a tree, in dispatches of bounded length (see `walk.glsl`).

use raycastd_gpu::{CommandList, Location, Result, Span};
use raycastd_kernels::{
    NEAREST, TRACE,
    constants::{CULL_BACK, CULL_FRONT, PAUSED_WORDS, SMALL_GROUP_SIZE, START_OVER, WHOLE_BATCHES},
    layout::{RAY_BYTES, Status},
    params::WalkParams,
};

use super::{Stage, columns::Staged};
use crate::{
    Cull, Geometry,
    workshop::{Workshop, first, groups_of},
};

/// A later dispatch has this many times fewer rays than a slice may, since each may take longer.
const LATER_SHARE: u32 = 16;
/// Stack entries beyond one for each level: the rest of a node's instances, and one to spare.
const EXTRA_ENTRIES: u32 = 2;
/// The rays that each lane may take in a first dispatch. On Mesa 22.3 all their turns must stay
/// under the loop cap.
const SOFTWARE_QUOTA: u32 = 8;
const GPU_QUOTA: u32 = 256;
/// Enough threads to fill the largest GPUs.
const GPU_THREADS: u32 = 1 << 18;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// One of the `WALK_*` constants.
    Trace(u32),
    /// The same, counting the nodes and triangles that it visits.
    Measure(u32),
    Nearest,
}

/// Which instances and faces the rays see.
#[derive(Clone, Default)]
pub(super) struct Filter {
    pub masks: Staged,
    pub ignore: Staged,
    pub cull: Cull,
}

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

pub(super) struct Walk {
    pub results: Span,
    pub flags: u32,
    pub page: Option<Span>,
    kind: Kind,
    geometry: Geometry,
    rays: Span,
    filter: Filter,
    count: u32,
    phase: Phase,
    status: Span,
    status_copy: Span,
    long_rays: Span,
    later_rays: u32,
    paused: Option<Span>,
}

impl Walk {
    pub fn new(
        shop: &mut Workshop,
        kind: Kind,
        geometry: &Geometry,
        filter: &Filter,
        rays: &Span,
        results: Span,
    ) -> Result<Self> {
        let count = (rays.size() / RAY_BYTES) as u32;
        let flags = match filter.cull {
            Cull::None => 0,
            Cull::Front => CULL_FRONT,
            Cull::Back => CULL_BACK,
        };
        let crosses_bus = rays.is_on_host() || results.is_on_host();
        Ok(Self {
            results,
            flags: flags | if crosses_bus { WHOLE_BATCHES } else { 0 },
            page: None,
            kind,
            geometry: geometry.clone(),
            rays: rays.clone(),
            filter: filter.clone(),
            count,
            phase: Phase::First,
            status: shop.scratch(size_of::<Status>() as u64, Location::Device)?,
            status_copy: shop.scratch(size_of::<Status>() as u64, Location::Host)?,
            long_rays: shop.scratch(u64::from(count) * 4, Location::Device)?,
            later_rays: shop.info.max_slice_rays / LATER_SHARE,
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

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    /// The counters of the last round.
    pub fn status(&self) -> Status {
        first(&self.status_copy)
    }

    pub fn record(
        &mut self,
        shop: &mut Workshop,
        list: &mut CommandList,
        stage: Stage,
    ) -> Result<()> {
        match stage {
            _ if self.is_done() => {}
            Stage::Input => list.fill(&self.status, 0),
            Stage::Walk => self.dispatch(shop, list)?,
            Stage::Output => list.copy(&self.status, &self.status_copy),
            Stage::Source | Stage::Pose => {}
        }
        Ok(())
    }

    fn dispatch(&mut self, shop: &mut Workshop, list: &mut CommandList) -> Result<()> {
        let stack_size = self.geometry.depth() + EXTRA_ENTRIES;
        let (mut count, mut flags, mut long_rays) =
            (self.count, self.flags, self.long_rays.clone());
        if let Phase::Later { start, total, begun } = self.phase {
            count = self.later_rays.min(total - start);
            long_rays = long_rays.part(u64::from(start) * 4, u64::from(count) * 4);
            if self.rays.is_on_host() {
                // A paused walk's stack only makes sense for the ray that began it, so the caller
                // must not be able to change that.
                let copy = shop.scratch(self.rays.size(), Location::Device)?;
                list.copy(&std::mem::replace(&mut self.rays, copy), &self.rays);
            }
            if !begun {
                flags |= START_OVER;
                let bytes = u64::from(count) * u64::from(4 * PAUSED_WORDS + 8 * stack_size);
                self.paused = None;
                self.paused = Some(shop.scratch(bytes, Location::Device)?);
            }
        }

        let frame = [self.geometry.is_scene().into(), (!self.may_end()).into()];
        let filters = (self.filter.cull != Cull::None || self.filter.ignore.is_present()).into();
        let pipeline = match self.kind {
            Kind::Nearest => shop.pipelines.get(&NEAREST, &frame),
            Kind::Trace(question) | Kind::Measure(question) => {
                let measures = matches!(self.kind, Kind::Measure(_)).into();
                shop.pipelines.get(&TRACE, &[frame[0], frame[1], question, filters, measures])
            }
        }?;
        let (quota, least) =
            if shop.info.software { (SOFTWARE_QUOTA, 0) } else { (GPU_QUOTA, GPU_THREADS) };
        let (takes_rays, condition) = match self.kind {
            Kind::Nearest => (false, self.geometry.condition().of_points),
            _ => (self.may_end(), self.geometry.condition().of_rays),
        };
        let threads = if takes_rays { count.div_ceil(quota).max(least.min(count)) } else { count };
        list.dispatch(&pipeline, groups_of(threads.into(), SMALL_GROUP_SIZE), |access| {
            WalkParams {
                tree: self.geometry.read(access),
                rays: access.read(&self.rays),
                results: access.write(&self.results),
                status: access.write(&self.status),
                long_rays: access.write(&long_rays),
                paused: self.paused.as_ref().map_or(0, |paused| access.write(paused)),
                page: self.page.as_ref().map_or(0, |page| access.write(page)),
                masks: self.filter.masks.read(access),
                ignore: self.filter.ignore.read(access),
                count,
                flags,
                stack_size,
                condition,
                quota,
                padding: 0,
            }
        });
        Ok(())
    }

    /// Takes in the round that has just ended.
    pub fn advance(&mut self) {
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
    }
}
