//! Weighted sums of clear rays, in 64-bit fixed point so that no split changes a bit.

use std::{mem, ops::Range};

use bytemuck::{cast_slice, pod_collect_to_vec};
use bytes::Bytes;
use raycastd_model::{Column, Sums, all_finite};
use raycastd_proto::convert::Storage;

use crate::error::Result;

/// A group's absolute weights add up to at most 2^61, which leaves room for a cosine that rounds
/// to just over 1.
const SUM_BITS: i32 = 61;

/// Multiplies each channel's weights by a power of two that depends on nothing else, and gives what
/// its sums must then be divided by.
pub fn scale_weights(sums: &mut Sums<Column<Storage>>) -> Result<Vec<f64>> {
    let width = sums.channels as usize;
    let (mut weights, copies) = match sums.weights.take().map(|weights| weights.data) {
        Some(Storage::Data(bytes)) => (pod_collect_to_vec::<u8, f32>(&bytes), 1.0),
        _ => (vec![1.0; width], sums.group_size.into()),
    };
    all_finite("sums.weights", &weights)?;
    let scales: Vec<f64> = (0..width)
        .map(|channel| weights[channel..].iter().step_by(width).map(|w| f64::from(w.abs())).sum())
        .map(|total: f64| scale(total * copies))
        .collect();
    for (weight, scale) in weights.iter_mut().zip(scales.iter().cycle()) {
        *weight = (f64::from(*weight) * scale) as f32;
    }
    let data = Storage::Data(Bytes::copy_from_slice(cast_slice(&weights)));
    sums.weights = Some(Column::new(data, (weights.len() / width) as u64));
    let rays = if sums.mean { sums.group_size.into() } else { 1.0 };
    Ok(scales.into_iter().map(|scale| scale * rays).collect())
}

/// A power of two that brings `total` between 2^(SUM_BITS - 1) and 2^SUM_BITS.
fn scale(total: f64) -> f64 {
    let exponent = (total.to_bits() >> 52) as i32 - 1023;
    if total == 0.0 { 1.0 } else { 2f64.powi(SUM_BITS - 1 - exponent) }
}

/// The sums of a group that the last slice ended within.
#[derive(Default)]
pub struct Totals(Vec<i64>);

impl Totals {
    /// Takes the next slice's partial sums, and gives the groups that it ends, as f64.
    pub fn add<C>(
        &mut self,
        sums: &Sums<C>,
        scales: &[f64],
        rays: &Range<u64>,
        partial: &[u8],
    ) -> Bytes {
        let mut totals: Vec<i64> = pod_collect_to_vec(partial);
        for (total, transfer) in totals.iter_mut().zip(mem::take(&mut self.0)) {
            *total = total.wrapping_add(transfer);
        }
        if !rays.end.is_multiple_of(sums.group_size.into()) {
            self.0 = totals.split_off(totals.len() - sums.channels as usize);
        }
        let scaled = totals.into_iter().zip(scales.iter().cycle());
        let values: Vec<f64> = scaled.map(|(total, scale)| total as f64 / scale).collect();
        Bytes::copy_from_slice(cast_slice(&values))
    }
}
