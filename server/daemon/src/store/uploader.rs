//! Whose upload is being received, and what it may refer to.

use std::sync::Arc;

use raycastd_backend::MemoryRange;
use raycastd_proto::wire::SharedRange;

use super::{Regions, SharedRegion, Store};
use crate::error::Result;

#[derive(Clone, Copy)]
pub struct Uploader<'a> {
    pub store: &'a Store,
    pub regions: &'a Regions,
    pub client: &'a Arc<str>,
}

impl Uploader<'_> {
    /// The range as the worker names it. Its region is added to those that are `read`.
    pub(super) fn resolve(
        &self,
        field: &str,
        range: &SharedRange,
        read: &mut Vec<Arc<SharedRegion>>,
    ) -> Result<MemoryRange> {
        let (range, region) = self.regions.resolve(self.client, field, range)?;
        read.push(region);
        Ok(range)
    }
}
