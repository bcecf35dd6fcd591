//! Counting what walks visit, which compares trees without a GPU.

use raycastd_gpu::{CommandList, Location, Result, Span};
use raycastd_kernels::{
    constants::{WALK_ANY, WALK_CLOSEST},
    layout::{Hit, RAY_BYTES},
};

use super::{
    Stage,
    walk::{Filter, Kind, Walk},
};
use crate::{Geometry, workshop::Workshop};

/// Totals over all rays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Visits {
    pub nodes: u64,
    pub triangles: u64,
}

impl Visits {
    pub(crate) fn count(
        shop: &mut Workshop,
        geometry: &Geometry,
        rays: &Span,
        any: bool,
    ) -> Result<Self> {
        let kind = Kind::Measure(if any { WALK_ANY } else { WALK_CLOSEST });
        let (total, most) = (rays.size() / RAY_BYTES, u64::from(shop.info.max_slice_rays));
        let mut visits = Self::default();
        for first in (0..total).step_by(most as usize) {
            let count = most.min(total - first);
            let (given, own) = (rays.part(first * RAY_BYTES, count * RAY_BYTES), Location::Device);
            let copy = shop.scratch(given.size(), own)?;
            let hits = shop.scratch(count * size_of::<Hit>() as u64, own)?;
            let mut walk =
                Walk::new(shop, kind, geometry, &Filter::default(), &copy.clone().into(), hits)?;
            let mut list = CommandList::default();
            list.copy(&given, &copy);
            Stage::ALL.into_iter().try_for_each(|stage| walk.record(shop, &mut list, stage))?;
            shop.device.run(list)?;
            visits.nodes += bytemuck::cast::<_, u64>(walk.status().nodes);
            visits.triangles += bytemuck::cast::<_, u64>(walk.status().leaves);
        }
        Ok(visits)
    }
}
