//! How much of a sky's light reaches each sensor.

use anyhow::Result;
use clap::ValueEnum;
use glam::DMat3;
use raycastd_client::{Geometry, Rays, Weights};

use super::sky::{Beam, Sky};
use crate::{map::Layer, report::bar};

/// A call's directions and weights travel with each of its requests.
const BEAMS_PER_CALL: usize = 8192;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Quantity {
    /// Hours of direct sun, as if there were no clouds
    Hours,
    /// kWh/m² from the sun and the sky: the weather file's, or else a cloudless sky's
    Energy,
}

pub struct Exposure<'a> {
    pub geometry: &'a Geometry,
    /// East, north and up in the model's space.
    pub axes: DMat3,
    pub sky: &'a Sky,
    pub quantity: Quantity,
    pub points: &'a [[f64; 3]],
}

impl Exposure<'_> {
    /// The quantity on the side of these normals, and then its parts.
    pub async fn of_fronts(&self, normals: &[[f32; 3]]) -> Result<Vec<Layer>> {
        if self.quantity == Quantity::Hours {
            return Ok(vec![("sun_hours", self.gather("sun", &self.sky.hours, normals).await?)]);
        }
        let direct = self.gather("sun", &self.sky.direct, normals).await?;
        let diffuse = self.gather("sky", &self.sky.dome(), normals).await?;
        let both = direct.iter().zip(&diffuse).map(|(direct, diffuse)| direct + diffuse).collect();
        Ok(vec![("kwh_m2", both), ("direct_kwh_m2", direct), ("diffuse_kwh_m2", diffuse)])
    }

    /// As [`of_fronts`](Self::of_fronts), on whichever side of each sensor gets more.
    pub async fn of_sunnier_sides(&self, normals: &[[f32; 3]]) -> Result<Vec<Layer>> {
        let turned: Vec<_> = normals.iter().map(|normal| normal.map(|value| -value)).collect();
        let (mut best, backs) = (self.of_fronts(normals).await?, self.of_fronts(&turned).await?);
        for sensor in 0..normals.len() {
            if backs[0].1[sensor] > best[0].1[sensor] {
                best.iter_mut().zip(&backs).for_each(|(to, from)| to.1[sensor] = from.1[sensor]);
            }
        }
        Ok(best)
    }

    async fn gather(
        &self,
        label: &'static str,
        beams: &[Beam],
        normals: &[[f32; 3]],
    ) -> Result<Vec<f32>> {
        let bar = bar(label, (beams.len() * normals.len()) as u64);
        let mut sums = vec![0.0; normals.len()];
        for beams in beams.chunks(BEAMS_PER_CALL) {
            let directions: Vec<[f64; 3]> =
                beams.iter().map(|beam| (self.axes * beam.0).into()).collect();
            let weights: Vec<f32> = beams.iter().map(|beam| beam.1 as f32).collect();
            let weights = Weights::new(&weights, 1).cosine(self.quantity == Quantity::Energy);
            let rays = Rays::new(self.points, &directions).product().normals(normals);
            let (shown, before) = (bar.clone(), bar.position());
            let call = self.geometry.visibility(&rays, weights);
            let more = call.progress(move |done, _| shown.set_position(before + done)).await?;
            sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        }
        let value = |(sum, normal): (f64, &[f32; 3])| if *normal == [0.0; 3] { 0.0 } else { sum };
        Ok(sums.into_iter().zip(normals).map(value).map(|sum| sum as f32).collect())
    }
}
