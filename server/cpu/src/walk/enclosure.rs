//! Whether points are enclosed: no ray of a fixed set escapes from them.

use raycastd_model::{Ray, winding::ENCLOSING_PROBES};

use super::{
    batch::{Batch, Overdue},
    tracer::Tracer,
};
use crate::random::{GOLDEN_TURN, on_circle};

/// Directions that cover the sphere evenly, as do the first few, and that keep off the axes.
fn probe(number: u32) -> [f32; 3] {
    let place = number.reverse_bits() >> (32 - ENCLOSING_PROBES.ilog2());
    let z = 1.0 - (2.0 * place as f32 + 0.74) / ENCLOSING_PROBES as f32;
    ((1.0 - z * z).sqrt() * on_circle((place + 1).wrapping_mul(GOLDEN_TURN))).extend(z).into()
}

impl Tracer<'_> {
    pub fn enclosed(&self, batch: Batch) -> Result<Vec<bool>, Overdue> {
        let mut left: Vec<usize> = (0..batch.rays.len()).collect();
        for direction in (0..ENCLOSING_PROBES).map(probe) {
            let ray = |&point: &usize| Ray {
                t_min: 0.0,
                direction,
                t_max: f32::INFINITY,
                ..batch.rays[point]
            };
            let rays: Vec<_> = left.iter().map(ray).collect();
            let filters: Vec<_> =
                left.iter().filter_map(|&point| batch.filters.get(point).copied()).collect();
            let mut hits = self.any(Batch { rays: &rays, filters: &filters, ..batch })?.into_iter();
            left.retain(|_| hits.next().is_some_and(|hit| !hit.is_miss()));
        }
        let mut enclosed = vec![false; batch.rays.len()];
        left.into_iter().for_each(|point| enclosed[point] = true);
        Ok(enclosed)
    }
}
