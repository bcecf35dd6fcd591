//! Queries whose results stay in device memory.

use raycastd_model::{Field, Question};

use super::{
    Bounces, Materials, Points, Query, Rays, Weights,
    ask::QueryWithOrigin,
    pipeline::{self, Outputs},
};
use crate::{Call, DeviceArray, Error, Geometry, Result};

/// The questions of a [`Geometry`], answered into arrays in device memory.
///
/// Each array is contiguous, and has room for its field in the protocol's layout: [`Field::Hit`] is
/// a bit for each ray, and [`Field::Point`] is f32 relative to the geometry's origin.
#[derive(Clone, Copy, Debug)]
pub struct DeviceResults<'a> {
    geometry: &'a Geometry,
    outputs: &'a [(Field, &'a DeviceArray)],
}

impl Geometry {
    /// Has the next question write these fields to device memory.
    pub fn results_in<'a>(&'a self, outputs: &'a [(Field, &'a DeviceArray)]) -> DeviceResults<'a> {
        DeviceResults { geometry: self, outputs }
    }
}

impl<'a> DeviceResults<'a> {
    /// As [`Geometry::all_hits`], with [`Field::End`] among the fields. It gives the number of
    /// hits, and fails if the other arrays lack room for them. With no others it only counts.
    pub fn all_hits(self, rays: &Rays<'a>) -> Call<'a, u64> {
        self.answer(rays.query(Question::All, &[], self.geometry.origin()))
    }

    /// As [`Geometry::visibility`], into [`Field::Sums`].
    pub fn visibility(self, rays: &Rays<'a>, weights: Weights<'a>) -> Call<'a, ()> {
        self.answer(weights.query(rays, self.geometry.origin())).map(drop)
    }

    /// As [`Geometry::contains`], into [`Field::Hit`].
    pub fn contains(self, points: &Points<'a>) -> Call<'a, ()> {
        self.of(&points.0, Question::Contains)
    }

    /// As [`Geometry::transmittance`], into [`Field::Transmittance`].
    pub fn transmittance(self, rays: &Rays<'a>, materials: &'a Materials) -> Call<'a, ()> {
        self.answer(materials.transmittance(rays, self.geometry.origin())).map(drop)
    }

    /// As [`Geometry::paths`].
    pub fn paths(self, rays: &Rays<'a>, bounces: Bounces<'a>) -> Call<'a, ()> {
        self.answer(bounces.query((rays, self.geometry.origin()), &[], |_, _| ())).map(drop)
    }

    /// The query's positions are in world space, and its own fields are replaced.
    #[doc(hidden)]
    pub fn ask(self, query: Query<'a>) -> Call<'a, u64> {
        self.answer(Ok((query, self.geometry.origin())))
    }

    pub(super) fn of(self, rays: &Rays<'a>, question: Question) -> Call<'a, ()> {
        self.answer(rays.query(question, &[], self.geometry.origin())).map(drop)
    }

    fn answer(self, placed: Result<QueryWithOrigin<'a>>) -> Call<'a, u64> {
        Call::new(move |mut controls| async move {
            let ((mut query, origin), mut outputs) = (placed?, Outputs::default());
            query.fields.clear();
            for &(field, array) in self.outputs {
                let (view, needed) = (array.view(), query.output_bytes(field, &query.rays, 0));
                if view.start != 0
                    || !view.is_contiguous()
                    || (view.memory.bytes.len() as u64) < needed
                {
                    let name = field.info().name;
                    return Err(Error::Invalid(format!(
                        "{name} needs a contiguous array of {needed} bytes or more"
                    )));
                }
                query.fields.push(field);
                outputs.on_device.push(view.memory.clone());
            }
            let mut hits = 0;
            pipeline::run(self.geometry, (&query, origin), outputs, &mut controls, |chunk| {
                hits += chunk.hit_count
            })
            .await?;
            Ok(hits)
        })
    }
}
