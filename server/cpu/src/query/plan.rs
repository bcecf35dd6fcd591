//! A checked slice, with its memory resolved.

use fearless_simd::Level;
use raycastd_backend::{Capabilities, Error, Page, Result, Slice};
use raycastd_model::{Column, Element, Field, InsideRule, Query, Question, Role, Shared, Sums};

use super::{column::Input, tables::Tables};
use crate::{
    geometry::Shape,
    memory::{Attached, Budget, Region, Reservation},
};

pub struct Plan {
    pub level: Level,
    pub shape: Shape,
    pub query: Query<Input>,
    /// Each starts at the slice's first ray.
    pub outputs: Vec<(Field, Region)>,
    pub page: Page,
    /// The rows of the sums' weights that the slice reads. Every piece goes over them many times,
    /// so they are copied once.
    pub weights: Option<Column<Vec<f32>>>,
    pub tables: Tables,
    /// The bands that one path serves, a bit for each.
    pub band_sets: Vec<u32>,
    _reservation: Reservation,
}

impl Plan {
    pub fn new(
        (level, capabilities): (Level, &Capabilities),
        (attached, budget): (&Attached, &Budget),
        shape: &Shape,
        slice: &Slice,
    ) -> Result<Self> {
        slice.check(capabilities)?;
        let query = slice.query.try_map(|role: Role, column| {
            let Shared::Packed(range) = column.data else {
                return Err(Error::Invalid(format!("{}: this device reads no views", role.name)));
            };
            let bytes = column.length.saturating_mul(role.element.bytes());
            Ok(column.with(attached.region(range, bytes)?))
        })?;
        let mut outputs = Vec::new();
        for (&field, &range) in query.fields.iter().zip(&slice.outputs) {
            let bytes = match field {
                Field::FaceTally => range.length / 8 * 8,
                _ => query.output_bytes(field, &query.rays, slice.page.capacity.into()),
            };
            outputs.push((field, attached.region(range, bytes)?));
        }

        let table = query.sums.as_ref().and_then(|Sums { weights, channels, .. }| {
            weights.as_ref().map(|weights| {
                (
                    weights,
                    weights.window(Element::Weights(*channels), &query.rays),
                    u64::from(*channels),
                )
            })
        });
        let weight_count =
            table.as_ref().map_or(0, |(_, rows, channels)| rows.element_count() * channels);
        // Until the job ends, its pieces keep their parts of a sum, a tally or the counts of a page.
        let is_kept = query.fields[0].is_reduction() || slice.page.capacity > 0;
        let kept = if is_kept { 16 * query.ray_count() } else { 0 };
        let _reservation = budget.reserve((4 * weight_count + kept) as usize)?;
        let weights = table.map(|(weights, rows, channels)| {
            let mut copy = Vec::with_capacity(weight_count as usize);
            for part in &rows.parts {
                weights.data.read(
                    part.start * channels,
                    ((part.end - part.start) * channels) as usize,
                    &mut copy,
                );
            }
            weights.cut(&rows, copy)
        });
        if query.question == Question::WindingNumber || query.inside_rule == InsideRule::Winding {
            shape.find_boundary(budget)?;
        }
        Ok(Self {
            tables: Tables::of(&query),
            band_sets: slice.band_sets.clone(),
            level,
            shape: shape.clone(),
            query,
            outputs,
            page: slice.page,
            weights,
            _reservation,
        })
    }

    /// Of a path whose hits are listed.
    pub fn hits_per_ray(&self) -> u64 {
        let is_listed = self.query.fields.iter().any(|&field| self.query.is_by_bounce(field));
        if is_listed { self.query.path_limits()[0].into() } else { 0 }
    }
}
