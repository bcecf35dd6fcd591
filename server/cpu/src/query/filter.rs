//! Which instances and faces a run of rays sees.

use std::ops::Range;

use raycastd_model::Query;

use super::column::{Input, apply};
use crate::walk::Filter;

/// Empty if the query has no filter.
pub fn filters(query: &Query<Input>, rays: &Range<u64>) -> Vec<Filter> {
    let columns = [&query.masks, &query.ignore, &query.ignore_instance, &query.worlds];
    if columns.iter().all(|column| column.is_none()) {
        return Vec::new();
    }
    let mut filters = vec![Filter::NONE; (rays.end - rays.start) as usize];
    apply(&query.masks, rays, &mut filters, |filter, mask| filter.mask = mask);
    apply(&query.ignore, rays, &mut filters, |filter, face| filter.ignored_face = face);
    apply(&query.ignore_instance, rays, &mut filters, |filter, id| filter.ignored_instance = id);
    apply(&query.worlds, rays, &mut filters, |filter, world| filter.world = world);
    filters
}
