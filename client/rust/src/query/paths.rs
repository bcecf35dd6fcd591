//! Rays that go on from their hits.

use raycastd_model::{
    self as model, Column, Deposit, Field, Paths, Question, Sums, TallyEntry, all_finite,
    paths::{BAND_SHIFT, CARRIED, ESCAPED, scale_for},
};

use super::{Array, Hits, Materials, Rays, ask::QueryWithOrigin};
use crate::{Call, Error, Geometry, Result};

/// How paths go on. Their choices follow from the seed and the ray's number alone.
#[derive(Clone, Copy, Debug)]
pub struct Bounces<'a> {
    count: u32,
    seed: u32,
    materials: Option<&'a Materials>,
    weights: Option<&'a [f32]>,
}

/// The energy that one group of faces absorbed in one band.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Absorbed {
    /// 0 in a tally by material.
    pub instance: u32,
    /// The primitive or the material; 0 in a tally by instance.
    pub number: u32,
    pub band: u32,
    pub energy: f64,
}

/// Where the energy of paths went. In each band the three add up to what was sent.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Deposits {
    /// Sorted by band, instance and number.
    pub absorbed: Vec<Absorbed>,
    /// For each band: what hit nothing, and what the paths still carried when they ended.
    pub escaped: Vec<f64>,
    pub carried: Vec<f64>,
}

fn table<'a>(numbers: Vec<f32>, width: usize) -> Option<Column<Array<'a>>> {
    let rows = (numbers.len() / width) as u64;
    Some(Column::new(Array::new(numbers.into()), rows))
}

impl<'a> Bounces<'a> {
    /// Up to `count` bounces. Without materials, faces are mirrors, or in a tally black.
    pub fn new(count: u32) -> Self {
        Self { count, seed: 0, materials: None, weights: None }
    }

    /// Sets what the faces do.
    pub fn materials(self, materials: &'a Materials) -> Self {
        Self { materials: Some(materials), ..self }
    }

    /// Sets the seed, which is 0 by default.
    pub fn seed(self, seed: u32) -> Self {
        Self { seed, ..self }
    }

    /// For a tally or an echogram, the energy that the rays send: one for each, or fewer that go
    /// round. It is 1 by default.
    pub fn weights(self, weights: &'a [f32]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    fn bands(&self) -> usize {
        self.materials.map_or(1, Materials::bands)
    }

    /// `more` completes the paths, given the origin that positions are relative to.
    pub(super) fn query(
        self,
        (rays, origin): (&Rays<'a>, [f64; 3]),
        fields: &[Field],
        more: impl FnOnce(&mut Paths<Column<Array<'a>>>, [f64; 3]),
    ) -> Result<QueryWithOrigin<'a>> {
        let (query, origin) = rays.query(Question::Paths, fields, origin)?;
        let weights = self.weights.unwrap_or(&[1.0]);
        all_finite("weights", weights)?;
        let most = weights.iter().fold(0.0, |most, weight| weight.abs().max(most));
        let mut paths = Paths {
            bounces: self.count,
            seed: self.seed,
            weights: self.weights.map(|all| Column::new(Array::new(all.into()), all.len() as u64)),
            by: Deposit::Primitive,
            scale: scale_for(
                f64::from(most) * query.ray_count() as f64 * (f64::from(self.count) + 1.0),
            ),
            receivers: None,
            edges: None,
            lights: None,
        };
        more(&mut paths, origin);
        Ok((
            model::Query {
                paths: Some(paths),
                materials: self.materials.map(Materials::table),
                ..query
            },
            origin,
        ))
    }
}

impl Geometry {
    /// Each ray's path through up to so many hits, in the first band of the materials.
    /// [`Field::Length`], [`Field::Count`] and [`Field::Energy`] have an element for each path. The
    /// others have one for each bounce, with t the distance from the hit before.
    pub fn paths<'a>(
        &'a self,
        rays: &'a Rays<'a>,
        bounces: Bounces<'a>,
        fields: &'a [Field],
    ) -> Call<'a, Hits> {
        self.answer(bounces.query((rays, self.origin()), fields, |_, _| ())).map(Hits::new)
    }

    /// What each group of faces absorbs, up to the hit after the last bounce. Passing through a
    /// face is no bounce.
    pub fn absorbed<'a>(
        &'a self,
        rays: &'a Rays<'a>,
        bounces: Bounces<'a>,
        by: Deposit,
    ) -> Call<'a, Deposits> {
        self.deposits(
            bounces.query((rays, self.origin()), &[Field::Tally], |paths, _| paths.by = by),
            bounces.bands(),
        )
    }

    /// For each receiver, bin and band, the energy of the paths that pass within `radius` of it.
    /// Bin `i` has those whose length there is from `edges[i]` up to `edges[i + 1]`.
    pub fn echogram<'a>(
        &'a self,
        rays: &'a Rays<'a>,
        bounces: Bounces<'a>,
        receivers: &[[f64; 3]],
        radius: f32,
        edges: &[f32],
    ) -> Call<'a, Vec<f64>> {
        let placed = bounces.query((rays, self.origin()), &[Field::Tally], |paths, origin| {
            let ball = |centre: &[f64; 3]| {
                (0..3)
                    .map(|axis| (centre[axis] - origin[axis]) as f32)
                    .chain([radius])
                    .collect::<Vec<_>>()
            };
            (paths.receivers, paths.edges) =
                (table(receivers.iter().flat_map(ball).collect(), 4), table(edges.to_vec(), 1));
        });
        let (count, bins, bands) =
            (receivers.len(), edges.len().saturating_sub(1), bounces.bands());
        self.deposits(placed, bands).map(move |deposits| {
            let mut energies = vec![0.0; count * bins * bands];
            for Absorbed { instance, number, band, energy } in deposits.absorbed {
                let place = (instance as usize * bins + number as usize) * bands + band as usize;
                energies.get_mut(place).into_iter().for_each(|slot| *slot = energy);
            }
            energies
        })
    }

    /// For each point and channel, the light that reaches it after one or more bounces. Add it to
    /// the point's [`visibility`](Self::visibility). [`Rays::hemispheres`] give the light on a
    /// surface, and [`Rays::spheres`] a quarter of that from all sides.
    ///
    /// Each of the `directions` has `channels` of `weights`. The materials have one band, or one
    /// for each channel. Light whose first bounce is off a mirror is left out.
    pub fn reflected_light<'a>(
        &'a self,
        rays: &'a Rays<'a>,
        bounces: Bounces<'a>,
        directions: &[[f32; 3]],
        weights: &[f32],
        channels: usize,
    ) -> Call<'a, Vec<f64>> {
        let placed = || {
            let group_size = rays.group_size.and_then(|size| size.try_into().ok());
            let group_size = group_size.ok_or_else(|| {
                Error::Invalid("reflected light needs hemispheres or spheres".into())
            })?;
            if channels == 0 || directions.len().checked_mul(channels) != Some(weights.len()) {
                return Err(Error::Invalid(format!(
                    "weights has {} values for {} directions and {channels} channels",
                    weights.len(),
                    directions.len()
                )));
            }
            let lights = directions
                .iter()
                .zip(weights.chunks(channels))
                .flat_map(|(direction, row)| direction.iter().chain(row));
            let (query, origin) =
                bounces.query((rays, self.origin()), &[Field::Sums], |paths, _| {
                    paths.lights = table(lights.copied().collect(), 3 + channels)
                })?;
            let sums = Some(Sums {
                group_size,
                channels: channels as u32,
                weights: None,
                cosine: false,
                mean: true,
            });
            Ok((model::Query { sums, ..query }, origin))
        };
        self.answer(placed()).map(|mut results| results.take(Field::Sums))
    }

    fn deposits<'a>(
        &'a self,
        placed: Result<QueryWithOrigin<'a>>,
        bands: usize,
    ) -> Call<'a, Deposits> {
        let scale = placed
            .as_ref()
            .ok()
            .and_then(|(query, _)| query.paths.as_ref())
            .map_or(0, |paths| paths.scale);
        self.answer(placed).map(move |mut results| {
            let mut all = Deposits {
                absorbed: Vec::new(),
                escaped: vec![0.0; bands],
                carried: vec![0.0; bands],
            };
            for TallyEntry { instance, primitive, rays } in results.take(Field::Tally) {
                let (band, energy) =
                    (instance >> BAND_SHIFT, rays as i64 as f64 / 2f64.powi(scale));
                match primitive {
                    ESCAPED => all.escaped[band as usize % bands] = energy,
                    CARRIED => all.carried[band as usize % bands] = energy,
                    number => all.absorbed.push(Absorbed {
                        instance: instance % (1 << BAND_SHIFT),
                        number,
                        band,
                        energy,
                    }),
                }
            }
            all
        })
    }
}
