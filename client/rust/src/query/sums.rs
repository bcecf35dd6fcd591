//! Queries that the GPU reduces to a few numbers for each point.

use raycastd_model::{Column, Field, Question, Sums};

use super::{Array, Materials, Rays, allocation::zeroed, ask::QueryWithOrigin};
use crate::{Call, Error, Geometry, Result};

/// What each clear ray of a point adds to its sums: 1 by default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weights<'a> {
    /// The values, and how many there are for each direction.
    table: Option<(&'a [f32], usize)>,
    cosine: bool,
    materials: Option<&'a Materials>,
}

impl<'a> Weights<'a> {
    /// `channels` weights for each direction, row-major, which give `channels` sums for each point.
    pub fn new(values: &'a [f32], channels: usize) -> Self {
        Self { table: Some((values, channels)), ..Self::default() }
    }

    /// Multiplies each weight by the cosine between the ray and its point's normal, or by zero
    /// where that is negative.
    pub fn cosine(self, cosine: bool) -> Self {
        Self { cosine, ..self }
    }

    /// Multiplies each weight by its ray's transmittance. The materials have one band, or one for
    /// each channel.
    pub fn through(self, materials: &'a Materials) -> Self {
        Self { materials: Some(materials), ..self }
    }

    fn channels(&self) -> usize {
        self.table.map_or(self.materials.map_or(1, Materials::bands), |(_, channels)| channels)
    }

    pub(super) fn query(self, rays: &Rays<'a>, origin: [f64; 3]) -> Result<QueryWithOrigin<'a>> {
        let question =
            if self.materials.is_some() { Question::Transmittance } else { Question::Any };
        let (mut query, origin) = rays.query(question, &[Field::Sums], origin)?;
        query.materials = self.materials.map(Materials::table);
        let ungrouped = "sums need hemispheres, or a product of points and directions";
        let size = rays.group_size.and_then(|size| u32::try_from(size).ok());
        let group_size = size.ok_or_else(|| Error::Invalid(ungrouped.into()))?;
        let (count, channels) = (self.table.map(|(values, _)| values.len()), self.channels());
        if let Some(count) = count
            .filter(|&n| channels == 0 || (group_size as usize).checked_mul(channels) != Some(n))
        {
            return Err(Error::Invalid(format!(
                "weights has {count} values for {group_size} directions and {channels} channels"
            )));
        }
        let weights =
            self.table.map(|(values, _)| Column::new(Array::new(values.into()), group_size.into()));
        query.sums = Some(Sums {
            group_size,
            channels: channels as u32,
            weights,
            cosine: self.cosine,
            mean: false,
        });
        Ok((query, origin))
    }
}

impl Geometry {
    /// For each point of a [`product`](Rays::product) or of [`hemispheres`](Rays::hemispheres),
    /// the summed weights of its rays that hit nothing: sun hours, say, or the view of the sky.
    pub fn visibility<'a>(
        &'a self,
        rays: &'a Rays<'a>,
        weights: Weights<'a>,
    ) -> Call<'a, Vec<f64>> {
        let placed = weights.query(rays, self.origin());
        if placed.is_ok() && rays.group_size == Some(0) {
            let count = rays.origin_count().saturating_mul(weights.channels() as u64);
            return Call::new(move |_| async move { zeroed(count, count) });
        }
        self.answer(placed).map(|mut results| results.take(Field::Sums))
    }

    /// For each point of [`hemispheres`](Rays::hemispheres), the share of its rays that hit
    /// nothing: 1 in the open, 0 when enclosed.
    pub fn ambient_occlusion<'a>(&'a self, rays: &'a Rays<'a>) -> Call<'a, Vec<f64>> {
        let samples = rays.group_size.unwrap_or(1).max(1) as f64;
        let sums = self.visibility(rays, Weights::default());
        sums.map(move |sums| sums.into_iter().map(|sum| sum / samples).collect())
    }
}
