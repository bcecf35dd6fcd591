//! A run of a query's rays that is short enough for one turn on the device.

use raycastd_model::{Column, Field, Query, Question, require};
use serde::{Deserialize, Serialize};

use crate::{Capabilities, Result};

/// Slices of one query start a multiple of this many rays apart, so that their bits fill whole words.
pub const SLICE_STEP: u64 = 32;

/// Names a geometry, an attached memory or a job. Never reused.
pub type Key = u64;

/// Bytes of an attached memory. The offset is a multiple of 4, and of 16 for rays, poses and records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryRange {
    pub memory: Key,
    pub offset: u64,
    pub length: u64,
}

/// A backend leaves reductions unfinished, so that the slices of a query can be added up:
/// - The weights of [`Field::Sums`] are always given, and scaled so that no sum overflows. Each is
///   truncated to an integer, and the sums are i64.
/// - The entries of [`Field::Tally`] come in no order, and a face may have several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    pub query: Query<Column<MemoryRange>>,
    /// Room for each of the query's fields, from the slice's first ray on.
    pub outputs: Vec<MemoryRange>,
    /// For a query that finds entries; otherwise the default.
    pub page: Page,
    /// The offset and the margin of a source that sets none.
    pub clearance: f32,
}

/// Room for entries. A tally needs one for each ray; all hits may end before the slice does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    pub capacity: u32,
    /// The `resume` of the page before, when that ended within this slice's first ray.
    pub resume: Option<HitKey>,
}

/// A position in the order of one ray's hits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HitKey(pub [u32; 3]);

/// What a finished slice wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The rays answered: all, or under [`Question::All`] at least the first. There
    /// [`Field::Count`] holds each one's hits in this page.
    pub ray_count: u32,
    pub entry_count: u32,
    /// Set if the last ray answered has more hits: the next slice starts at that ray.
    pub resume: Option<HitKey>,
    /// The slice's share of the device's time, over all its rounds.
    pub gpu_nanos: u64,
}

impl Slice {
    /// A slice that finds no entries, and whose source needs no clearance.
    pub fn new(query: Query<Column<MemoryRange>>, outputs: Vec<MemoryRange>) -> Self {
        Self { query, outputs, page: Page::default(), clearance: 0.0 }
    }

    /// Checks all but the regions, which the backend does as it resolves them.
    pub fn check(&self, device: &Capabilities) -> Result<()> {
        let (query, most) = (&self.query, u64::from(device.max_slice_rays));
        query.check_part()?;
        let rule = |holds, problem| require(holds, "slice", problem);
        rule((1..=most).contains(&query.ray_count()), "too few or too many rays")?;
        rule(self.outputs.len() == query.fields.len(), "each field needs a region")?;
        let capacities = match (query.question, &query.fields[..]) {
            (Question::All, _) => 1..=device.max_page_hits.into(),
            (_, [Field::Tally]) => query.ray_count()..=most,
            _ => 0..=0,
        };
        rule(capacities.contains(&self.page.capacity.into()), "the page does not fit")?;
        let Some(sums) = &query.sums else { return Ok(()) };
        rule(sums.weights.is_some(), "sums need their weights")?;
        Ok(rule(sums.group_count(&query.rays) * u64::from(sums.channels) <= most, "too many sums")?)
    }
}
