//! What a slice may ask for. Regions are checked where they are resolved.

use crate::{Field, Info, Question, Region, Result, Sink, Slice, Source, require};

const MAX_GRID_SIDE: u32 = 1 << 24;
const MAX_CHANNELS: u32 = 4096;

pub(super) fn check(slice: &Slice, info: &Info) -> Result<()> {
    let rule = |holds, message: &str| require(holds, || message.to_owned());
    require((1..=info.max_slice_rays).contains(&slice.ray_count), || {
        format!("a slice has 1 to {} rays, not {}", info.max_slice_rays, slice.ray_count)
    })?;
    rule(slice.first_ray.checked_add(slice.ray_count.into()).is_some(), "ray numbers overflow")?;
    let has_points = matches!(slice.source, Source::Points(_));
    rule(has_points == slice.question.is_about_points(), "points go with point questions only")?;
    match slice.source {
        Source::Pinhole(grid) | Source::Orthographic(grid) => {
            let fits = grid.size.iter().all(|side| (1..=MAX_GRID_SIDE).contains(side));
            rule(fits, "a camera has 1 to 2^24 pixels a side")?;
        }
        Source::Hemispheres { samples, .. } => rule(samples > 0, "a hemisphere needs a sample")?,
        _ => {}
    }

    match &slice.sink {
        Sink::Fields(fields) => {
            for &(field, _) in fields {
                require(slice.question.has(field), || {
                    format!("{:?} has no field {field:?}", slice.question)
                })?;
            }
            let Question::All { capacity, .. } = slice.question else { return Ok(()) };
            rule(
                (1..=info.max_page_hits).contains(&capacity),
                "a page's capacity is out of range",
            )?;
            rule(fields.iter().any(|&(field, _)| field == Field::Count), "a page needs its counts")
        }
        &Sink::Sums { group_size, channels, cosine, .. } => {
            rule(slice.question == Question::Any, "sums go with the any-hit question")?;
            rule(group_size > 0, "a group needs a ray")?;
            rule((1..=MAX_CHANNELS).contains(&channels), "sums have 1 to 4096 channels")?;
            rule(!cosine || slice.source.lift().is_some(), "the cosine needs normals")?;
            let sums = u64::from(slice.groups_touched(group_size)) * u64::from(channels);
            rule(sums <= info.max_slice_rays.into(), "the slice has too many sums")
        }
        Sink::Tally(_) => rule(slice.question == Question::Closest, "a tally is of closest hits"),
    }
}

/// For regions that a kernel reads or writes 16 bytes at a time.
pub(super) fn check_quad_aligned(region: Region) -> Result<()> {
    require(region.offset.is_multiple_of(16), || format!("{region:?} is not aligned to 16 bytes"))
}

impl Question {
    pub(super) fn is_about_points(self) -> bool {
        matches!(self, Self::ClosestPoint | Self::Contains | Self::SignedDistance)
    }

    fn has(self, field: Field) -> bool {
        match self {
            Self::Closest | Self::Any | Self::ClosestPoint | Self::SignedDistance => {
                !matches!(field, Field::Count | Field::Ray)
            }
            Self::All { .. } => !matches!(field, Field::Hit | Field::Ray),
            Self::Count => matches!(field, Field::Count | Field::Hit),
            Self::Contains => field == Field::Hit,
            Self::Rays => field == Field::Ray,
        }
    }
}

impl Slice {
    /// How many groups of `group_size` consecutive rays have a ray in this slice.
    pub(super) fn groups_touched(&self, group_size: u32) -> u32 {
        let (size, last) = (u64::from(group_size), self.first_ray + u64::from(self.ray_count) - 1);
        (last / size - self.first_ray / size) as u32 + 1
    }
}
