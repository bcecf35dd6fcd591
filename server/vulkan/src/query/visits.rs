//! Counting what walks visit, which compares trees without a GPU.

use raycastd_backend::Result;
use raycastd_gpu::{CommandList, Location, Span};
use raycastd_kernels::{
    constants::{WALK_ANY, WALK_CLOSEST},
    layout::{Hit, RAY_BYTES},
    questions::WalkKind,
};

use super::{filter::Filter, walk::Walk};
use crate::{Geometry, gpu::Gpu};

/// Totals over all rays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Visits {
    pub nodes: u64,
    pub triangles: u64,
}

impl Visits {
    pub(crate) fn count(
        gpu: &mut Gpu,
        geometry: &Geometry,
        rays: &Span,
        any: bool,
    ) -> Result<Self> {
        let kind = WalkKind::Measure(if any { WALK_ANY } else { WALK_CLOSEST });
        let (total, most) = (rays.size() / RAY_BYTES, u64::from(gpu.capabilities.max_slice_rays));
        let mut visits = Self::default();
        for first in (0..total).step_by(most as usize) {
            let count = most.min(total - first);
            let (given, own) = (rays.part(first * RAY_BYTES, count * RAY_BYTES), Location::Device);
            let copy = gpu.scratch(given.size(), own)?;
            let hits = gpu.scratch(count * size_of::<Hit>() as u64, own)?;
            let walk =
                Walk::new(gpu, kind, geometry, &Filter::default(), &copy.clone().into(), hits)?;
            let mut list = CommandList::default();
            list.copy(&given, &copy);
            let status = walk.run_once(gpu, list)?;
            visits.nodes += bytemuck::cast::<_, u64>(status.nodes);
            visits.triangles += bytemuck::cast::<_, u64>(status.leaves);
        }
        Ok(visits)
    }
}
