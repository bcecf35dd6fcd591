//! Queries that the GPU reduces to a few numbers for each point.

use raycastd_proto::v1::{self, QueryResponse, Question};

use super::{
    Rays,
    allocation::{reserved, zeroed},
    hits::field_bytes,
    pipeline,
    plan::Query,
};
use crate::{Call, Error, Geometry, Result, call::Progress};

/// What each clear ray of a point adds to its sums: 1 by default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weights<'a> {
    /// The values, and how many there are for each direction.
    table: Option<(&'a [f32], usize)>,
    cosine: bool,
}

impl<'a> Weights<'a> {
    /// `channels` weights for each direction, row-major, which give `channels` sums for each point.
    pub fn new(values: &'a [f32], channels: usize) -> Self {
        Self { table: Some((values, channels)), cosine: false }
    }

    /// Multiplies each weight by the cosine between the ray and its point's normal, or by zero
    /// where that is negative.
    pub fn cosine(self, cosine: bool) -> Self {
        Self { cosine, ..self }
    }

    fn channels(&self) -> usize {
        self.table.map_or(1, |(_, channels)| channels)
    }

    fn check(&self, group_size: u64) -> Result<()> {
        let Some((values, channels)) = self.table else { return Ok(()) };
        if channels == 0 || group_size.checked_mul(channels as u64) != Some(values.len() as u64) {
            let count = values.len();
            return Err(Error::Invalid(format!(
                "weights has {count} values for {group_size} directions and {channels} channels"
            )));
        }
        match values.iter().position(|value| !value.is_finite()) {
            Some(index) => Err(Error::Invalid(format!("weights[{index}] is not finite"))),
            None => Ok(()),
        }
    }

    /// The request for the `width` channels from `first` on.
    fn sums(&self, group_size: u32, first: usize, width: usize) -> v1::Sums {
        let rows = self.table.into_iter().flat_map(|(values, channels)| values.chunks(channels));
        let weights =
            rows.flat_map(|row| bytemuck::cast_slice::<f32, u8>(&row[first..first + width]));
        v1::Sums {
            group_size,
            channels: width as u32,
            weights: weights.copied().collect(),
            cosine: self.cosine,
        }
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
        Call::new(move |progress| self.sum(rays, weights, progress))
    }

    /// For each point of [`hemispheres`](Rays::hemispheres), the share of its rays that hit
    /// nothing: 1 in the open, 0 when enclosed.
    pub fn ambient_occlusion<'a>(&'a self, rays: &'a Rays<'a>) -> Call<'a, Vec<f64>> {
        let samples = rays.group_size.unwrap_or(1).max(1) as f64;
        let sums = self.visibility(rays, Weights::default());
        sums.map(move |sums| sums.into_iter().map(|sum| sum / samples).collect())
    }

    /// Takes as many passes as the daemon's limits on channels and on a request's size demand.
    async fn sum(
        &self,
        rays: &Rays<'_>,
        weights: Weights<'_>,
        mut progress: Progress<'_>,
    ) -> Result<Vec<f64>> {
        let ray_count = rays.count()?;
        let group_size =
            rays.group_size.and_then(|size| u32::try_from(size).ok()).ok_or_else(|| {
                Error::Invalid(
                    "sums need hemispheres, or a product of points and directions".into(),
                )
            })?;
        weights.check(group_size.into())?;
        let channels = weights.channels();
        let point_count = ray_count.checked_div(group_size.into()).unwrap_or(rays.origin_count());
        let sum_count = point_count.saturating_mul(channels as u64);
        if ray_count == 0 {
            return zeroed(sum_count);
        }
        // It grows as the sums come, since clearing it all first would keep the device waiting.
        let mut sums: Vec<f64> = reserved(sum_count)?;

        let daemon = self.client().session().daemon().await?;
        let affordable = daemon.request_bytes / 2 / (4 * u64::from(group_size));
        let per_pass = affordable.min(daemon.sum_channels.into()).max(1) as usize;
        let all_rays = ray_count.saturating_mul(channels.div_ceil(per_pass) as u64);
        for (pass, first) in (0..channels).step_by(per_pass).enumerate() {
            let width = per_pass.min(channels - first);
            let query = Query {
                streamed: vec![v1::Field::Sums],
                sums: Some(weights.sums(group_size, first, width)),
                ..Query::new(rays, Question::Any, Vec::new())
            };
            let take = |response: QueryResponse| {
                let values = field_bytes(&response, v1::Field::Sums).as_chunks().0;
                let groups =
                    [response.first_ray, response.first_ray.saturating_add(response.ray_count)];
                let [start, end] = groups.map(|ray| ray / u64::from(group_size));
                if end > point_count || values.len() as u64 != (end - start) * width as u64 {
                    return Err(Error::malformed("the wrong number of sums"));
                }
                let [start, end] = [start, end].map(|point| point as usize * channels);
                sums.resize(sums.len().max(end), 0.0);
                for (row, values) in sums[start..end].chunks_mut(channels).zip(values.chunks(width))
                {
                    for (sum, value) in row[first..].iter_mut().zip(values) {
                        *sum = f64::from_le_bytes(*value);
                    }
                }
                Ok(())
            };
            let mut report: Progress =
                Box::new(|done, _| progress(pass as u64 * ray_count + done, all_rays));
            pipeline::run(self, query, &mut report, take).await?;
        }
        Ok(sums)
    }
}
