//! Weighted sums of clear rays, in 64-bit fixed point so that no split changes a bit.

use std::{mem, ops::Range};

use bytemuck::{cast_slice, pod_collect_to_vec};
use bytes::Bytes;
use raycastd_proto::v1;

use super::column::Column;
use crate::error::{Error, Result, require};

/// A group's absolute weights add up to at most 2^61, which leaves room for a cosine that rounds
/// to just over 1.
const SUM_BITS: i32 = 61;

pub struct Sums {
    pub group_size: u32,
    pub channels: u32,
    pub cosine: bool,
    /// Multiplied by `scales`.
    pub weights: Column,
    /// A power of two for each channel, which depends on nothing but that channel's weights.
    scales: Vec<f64>,
}

impl Sums {
    pub fn check(sums: Option<v1::Sums>, rays: &Range<u64>, max_channels: u32) -> Result<Self> {
        let sums = sums.ok_or_else(|| Error::invalid("sums", "FIELD_SUMS needs it"))?;
        let (size, channels) = (u64::from(sums.group_size), sums.channels.max(1));
        require(size > 0, "sums.group_size", "must be at least 1")?;
        let whole = rays.start.is_multiple_of(size) && rays.end.is_multiple_of(size);
        require(
            whole,
            "sums.group_size",
            format_args!("rays {rays:?} are not whole groups of {size}"),
        )?;
        let problem = format_args!("{channels} is over the limit of {max_channels}");
        require(channels <= max_channels, "sums.channels", problem)?;

        let width = channels as usize;
        let (mut weights, copies) = if sums.weights.is_empty() {
            (vec![1.0; width], size as f64)
        } else {
            let (sent, expected) = (sums.weights.len() as u64, 4 * size * width as u64);
            let problem =
                format_args!("{sent} bytes, where group_size x channels f32 take {expected}");
            require(sent == expected, "sums.weights", problem)?;
            (pod_collect_to_vec::<u8, f32>(&sums.weights), 1.0)
        };
        if let Some(index) = weights.iter().position(|weight| !weight.is_finite()) {
            return Err(Error::invalid(format!("sums.weights[{index}]"), "not finite"));
        }
        let scales: Vec<f64> = (0..width)
            .map(|channel| {
                weights[channel..].iter().step_by(width).map(|w| f64::from(w.abs())).sum()
            })
            .map(|total: f64| scale(total * copies))
            .collect();
        for (weight, scale) in weights.iter_mut().zip(scales.iter().cycle()) {
            *weight = (f64::from(*weight) * scale) as f32;
        }
        let weights = Column::table("sums.weights", weights, channels.into(), 1);
        Ok(Self { group_size: sums.group_size, channels, cosine: sums.cosine, weights, scales })
    }

    /// How many sums these rays add to.
    pub fn sum_count(&self, rays: &Range<u64>) -> u64 {
        let size = u64::from(self.group_size);
        (rays.end.div_ceil(size) - rays.start / size).saturating_mul(self.channels.into())
    }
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
    pub fn add(&mut self, sums: &Sums, rays: &Range<u64>, partial: &[u8]) -> Bytes {
        let mut totals: Vec<i64> = pod_collect_to_vec(partial);
        for (total, carried) in totals.iter_mut().zip(mem::take(&mut self.0)) {
            *total = total.wrapping_add(carried);
        }
        if !rays.end.is_multiple_of(sums.group_size.into()) {
            self.0 = totals.split_off(totals.len() - sums.channels as usize);
        }
        let scaled = totals.into_iter().zip(sums.scales.iter().cycle());
        let values: Vec<f64> = scaled.map(|(total, scale)| total as f64 / scale).collect();
        Bytes::copy_from_slice(cast_slice(&values))
    }
}
