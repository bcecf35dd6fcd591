//! The product of the transmitted shares at a ray's crossings.

use super::plan::Plan;
use crate::walk::{Batch, Overdue, Tracer};

/// The fixed-point unit of the halvings of light that a ray adds up. Unlike a product, their sum is
/// the same in any order.
const HALVING: f64 = (1u64 << 40) as f64;

/// For each ray and band.
pub fn transmittances(plan: &Plan, tracer: Tracer, batch: Batch) -> Result<Vec<f32>, Overdue> {
    let bands = plan.tables.bands;
    let mut halvings = vec![0u64; batch.rays.len() * bands];
    tracer.crossings(batch, &mut |ray, hit, _| {
        let row = plan.tables.row(plan.shape.material(&hit));
        for (sum, [.., share]) in halvings[ray * bands..].iter_mut().zip(row) {
            // A share of zero saturates the conversion, and one over 1 counts as 1.
            *sum = sum.saturating_add((-f64::from(*share).log2() * HALVING + 0.5) as u64);
        }
    })?;
    Ok(halvings.into_iter().map(|sum| (-(sum as f64) / HALVING).exp2() as f32).collect())
}
