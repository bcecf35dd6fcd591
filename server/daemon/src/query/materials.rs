//! Checking the tables of materials and paths, and putting them as backends take them.

use bytemuck::{cast_slice, pod_collect_to_vec};
use bytes::Bytes;
use raycastd_model::{
    Column, Query, all_finite,
    paths::{self, Shares},
};
use raycastd_proto::convert::Storage;

use crate::error::{Result, require};

/// The steps in which a backend draws a share.
const STEPS: f64 = (1 << 24) as f64;

fn numbers(table: &Column<Storage>) -> Vec<f32> {
    if let Storage::Data(bytes) = &table.data { pod_collect_to_vec(bytes) } else { Vec::new() }
}

fn table(numbers: &[f32], rows: u64) -> Column<Storage> {
    Column::new(Storage::Data(Bytes::copy_from_slice(cast_slice(numbers))), rows)
}

/// Checks them for a geometry with so many materials, and gives the sets of bands.
pub fn check(query: &Query<Column<Storage>>, needed: u32) -> Result<Vec<u32>> {
    if let Some(paths) = &query.paths {
        let [receivers, edges] = [&paths.receivers, &paths.edges]
            .map(|table| table.as_ref().map(numbers).unwrap_or_default());
        all_finite("paths.receivers", &receivers)?;
        require(
            receivers.chunks(4).all(|receiver| receiver[3] > 0.0),
            "paths.receivers",
            "a radius is not positive",
        )?;
        require(edges.is_sorted_by(|a, b| a < b), "paths.edges", "they must rise, also as f32")?;
    }
    let Some(materials) = &query.materials else { return Ok(vec![1]) };
    let (rows, numbers, bands) =
        (materials.table.length, numbers(&materials.table), materials.bands as usize);
    let problem =
        format_args!("it has {rows} rows, and the geometry has a face of material {}", needed - 1);
    require(rows >= needed.into(), "materials", problem)?;
    let shares: &[Shares] = cast_slice(&numbers);
    paths::check_table(shares, bands)?;
    Ok(paths::band_sets(shares, bands))
}

/// Gives each light a chance that follows its weights, and divides those so that what a path
/// gathers stays within 1. The `scales` of the sums make up for that.
pub fn weigh_lights(query: &mut Query<Column<Storage>>, scales: &mut [f64]) -> Result<()> {
    let most_hits = f64::from(query.path_limits()[0]);
    let Some(paths::Paths { lights: Some(lights), edges, .. }) = &mut query.paths else {
        return Ok(());
    };
    let (mut numbers, width) = (numbers(lights), 3 + scales.len());
    all_finite("paths.lights", &numbers)?;
    let size = |light: &[f32]| light[3..].iter().map(|weight| f64::from(weight.abs())).sum::<f64>();
    let (total, mut sum) = (numbers.chunks(width).map(size).sum::<f64>(), 0.0);
    let end_of = |light| {
        sum += size(light);
        if total > 0.0 { ((sum / total * STEPS).round() / STEPS) as f32 } else { 0.0 }
    };
    let ends: Vec<f32> = numbers.chunks(width).map(end_of).collect();
    let odds = |light: usize| {
        let chance =
            f64::from(ends[light] - light.checked_sub(1).map_or(0.0, |before| ends[before]));
        if chance > 0.0 { 1.0 / chance } else { 0.0 }
    };
    for (channel, scale) in scales.iter_mut().enumerate() {
        let weight =
            |numbers: &[f32], light| f64::from(numbers[light * width + 3 + channel]) * odds(light);
        let most = (0..ends.len())
            .map(|light| weight(&numbers, light).abs())
            .fold(f64::from(f32::MIN_POSITIVE), f64::max)
            * most_hits;
        (0..ends.len()).for_each(|light| {
            numbers[light * width + 3 + channel] = (weight(&numbers, light) / most) as f32
        });
        *scale /= most;
    }
    for light in numbers.chunks_mut(width) {
        let length = light[..3]
            .iter()
            .map(|&x| f64::from(x).powi(2))
            .sum::<f64>()
            .sqrt()
            .max(f64::MIN_POSITIVE);
        light[..3].iter_mut().for_each(|x| *x = (f64::from(*x) / length) as f32);
    }
    (*edges, *lights) = (Some(table(&ends, lights.length)), table(&numbers, lights.length));
    Ok(())
}
