//! A run of a query's rays that is short enough for one turn on the device.

use raycastd_model::{Column, Field, Query, Question, Shared, require};
use serde::{Deserialize, Serialize};

use crate::{Capabilities, Result};

/// Slices of one query start a multiple of this many rays apart, so that their bits fill whole
/// words.
pub const SLICE_STEP: u64 = 32;

/// Names a geometry, an attached memory or a job. Never reused.
pub type Key = u64;

/// Bytes of an attached memory. The offset is a multiple of 4, and of 16 for rays, poses and
/// records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryRange {
    pub memory: Key,
    pub offset: u64,
    pub length: u64,
}

/// A backend leaves reductions unfinished, so that the slices of a query can be added up:
/// - The weights of [`Field::Sums`] are always given, and scaled so that no sum overflows. Each is
///   truncated to an integer, and the sums are i64.
/// - The entries of [`Field::Tally`] come in no order, and a face may have several. Of paths, a
///   report of more entries than the page holds says that the slice was too large.
/// - A light's direction has unit length, and its weights are divided by its chance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    pub query: Query<Column<Shared<MemoryRange>>>,
    /// Room for each of the query's fields, from the slice's first ray on.
    pub outputs: Vec<MemoryRange>,
    /// For a query that finds entries; otherwise the default.
    pub page: Page,
    /// What to subtract from the positions in views.
    pub view_origin: [f64; 3],
    /// The geometry's origin.
    pub origin: [f64; 3],
    /// If not empty, the slice has whole groups, and their sums are divided by these, channel by
    /// channel, and written as f64.
    pub divisors: Vec<f64>,
    /// Those of the materials of paths (see [`band_sets`](raycastd_model::paths::band_sets)).
    pub band_sets: Vec<u32>,
}

/// Room for entries. A tally needs one for each ray; all hits may end before the slice does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    pub capacity: u32,
    /// The `resume` of the page before, when that ended within this slice's first ray.
    pub resume: Option<HitKey>,
    /// The hits of the query's earlier pages. For [`Field::FaceTally`], which a first slice clears
    /// and each adds to, the rays of its earlier slices.
    pub before: u64,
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
    /// A slice of packed columns that finds no entries.
    pub fn new(query: Query<Column<MemoryRange>>, outputs: Vec<MemoryRange>) -> Self {
        let query = query.map(|_, column| column.with(Shared::Packed(column.data)));
        let (page, view_origin, origin, divisors, band_sets) = Default::default();
        Self { query, outputs, page, view_origin, origin, divisors, band_sets }
    }

    /// Checks all but the regions, which the backend does as it resolves them.
    pub fn check(&self, device: &Capabilities) -> Result<()> {
        let (query, most) = (&self.query, u64::from(device.max_slice_rays));
        query.check_part()?;
        let rule = |holds, problem| require(holds, "slice", problem);
        rule((1..=most).contains(&query.ray_count()), "too few or too many rays")?;
        rule(query.ray_count() * query.width() < 1 << 29, "too many bands, channels or bounces")?;
        let bands = self.band_sets.iter().fold(0, |all, set| all | set);
        rule(
            query.paths.is_none() || bands == u32::MAX >> (32 - query.bands()),
            "each band needs its set",
        )?;
        rule(
            query
                .paths
                .as_ref()
                .is_none_or(|paths| paths.lights.is_none() || paths.edges.is_some()),
            "lights need their chances",
        )?;
        rule(self.outputs.len() == query.fields.len(), "each field needs a region")?;
        let capacities = match (query.question, &query.fields[..]) {
            (Question::All, fields) => {
                fields.iter().any(|&field| query.has_entries(field)).into()
                    ..=device.max_page_hits.into()
            }
            (Question::Paths, [Field::Tally]) => 1..=u64::from(u32::MAX >> 4),
            (_, [Field::Tally]) => query.ray_count()..=most,
            _ => 0..=0,
        };
        rule(capacities.contains(&self.page.capacity.into()), "the page does not fit")?;
        let is_viewed = |(_, column): &(_, &Column<_>)| matches!(column.data, Shared::Views(_));
        let needs_f64 = query.columns().iter().any(is_viewed)
            || query.fields.contains(&Field::WorldPoint)
            || !self.divisors.is_empty();
        let problem =
            "views, world points and shared sums need a device that imports device memory";
        require(device.imports_device_memory || !needs_f64, "query", problem)?;
        let Some(sums) = &query.sums else { return Ok(()) };
        rule([0, sums.channels as usize].contains(&self.divisors.len()), "a divisor a channel")?;
        rule(sums.weights.is_some(), "sums need their weights")?;
        Ok(rule(sums.group_count(&query.rays) * u64::from(sums.channels) <= most, "too many sums")?)
    }
}
