//! Tables of materials, and rays through them.

use raycastd_model::{self as model, Column, Field, Question, paths::check_table};

use super::{Array, Rays, ask::QueryWithOrigin};
use crate::{Call, Error, Geometry, Result};

/// What the faces of each material do to what reaches them. It is part of a query, so changing it
/// rebuilds nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Materials {
    shares: Vec<[f32; 3]>,
    bands: usize,
}

impl Materials {
    /// For each material, and within it each band: the shares that are reflected diffusely,
    /// reflected as by a mirror, and let through. The rest is absorbed.
    pub fn new(shares: Vec<[f32; 3]>, bands: usize) -> Result<Self> {
        if bands == 0 || !shares.len().is_multiple_of(bands) {
            return Err(Error::Invalid(format!(
                "materials: {} shares are not rows of {bands} bands",
                shares.len()
            )));
        }
        check_table(&shares, bands)?;
        Ok(Self { shares, bands })
    }

    /// How many bands each material has.
    pub fn bands(&self) -> usize {
        self.bands
    }

    pub(super) fn table(&self) -> model::Materials<Column<Array<'_>>> {
        let rows = (self.shares.len() / self.bands) as u64;
        let table = Column::new(Array::new(self.shares.as_flattened().into()), rows);
        model::Materials { bands: self.bands.try_into().unwrap_or(u32::MAX), table }
    }

    pub(super) fn transmittance<'a>(
        &'a self,
        rays: &Rays<'a>,
        origin: [f64; 3],
    ) -> Result<QueryWithOrigin<'a>> {
        let (query, origin) =
            rays.query(Question::Transmittance, &[Field::Transmittance], origin)?;
        Ok((model::Query { materials: Some(self.table()), ..query }, origin))
    }
}

impl Geometry {
    /// For each ray and band, the product of the transmitted shares at all its crossings.
    pub fn transmittance<'a>(
        &'a self,
        rays: &'a Rays<'a>,
        materials: &'a Materials,
    ) -> Call<'a, Vec<f32>> {
        self.answer(materials.transmittance(rays, self.origin()))
            .map(|mut all| all.take(Field::Transmittance))
    }
}
