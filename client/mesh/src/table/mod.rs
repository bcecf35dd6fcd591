//! Tables of rays or points.

mod columns;
mod csv;
mod npy;
mod numbers;

use self::columns::{Column, POINT_COLUMNS, RAY_COLUMNS};
use crate::error::Result;
use crate::source::Source;

/// A ray that hits where `t_min <= t < t_max`, in multiples of the direction.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ray {
    pub origin: [f64; 3],
    pub t_min: f64,
    pub direction: [f64; 3],
    pub t_max: f64,
}

pub(crate) fn rays(source: &Source) -> Result<Vec<Ray>> {
    let ray = |[ox, oy, oz, t_min, dx, dy, dz, t_max]: [f64; 8]| Ray {
        origin: [ox, oy, oz],
        t_min,
        direction: [dx, dy, dz],
        t_max,
    };
    Ok(read(source, &RAY_COLUMNS)?.into_iter().map(ray).collect())
}

pub(crate) fn points(source: &Source) -> Result<Vec<[f64; 3]>> {
    read(source, &POINT_COLUMNS)
}

fn read<const N: usize>(source: &Source, columns: &[Column; N]) -> Result<Vec<[f64; N]>> {
    match source.extension.as_str() {
        "npy" => npy::read(&source.bytes, columns),
        "csv" | "tsv" | "txt" => csv::read(&source.bytes, columns),
        _ => Err(source.unsupported(".npy, .csv, .tsv or .txt")),
    }
}
