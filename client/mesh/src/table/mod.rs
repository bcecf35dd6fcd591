//! Tables of rays or points.

mod csv;
mod npy;
mod numbers;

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

struct Column {
    name: &'static str,
    /// Other headings, in lower case and without punctuation.
    aliases: &'static [&'static str],
    /// A column with a default may be left out.
    default: Option<f64>,
}

const fn required(name: &'static str, aliases: &'static [&'static str]) -> Column {
    Column { name, aliases, default: None }
}

const RAY_COLUMNS: [Column; 8] = [
    required("ox", &["originx", "x"]),
    required("oy", &["originy", "y"]),
    required("oz", &["originz", "z"]),
    Column { name: "t_min", aliases: &["tmin", "mint", "tnear", "near"], default: Some(0.0) },
    required("dx", &["directionx", "dirx"]),
    required("dy", &["directiony", "diry"]),
    required("dz", &["directionz", "dirz"]),
    Column {
        name: "t_max",
        aliases: &["tmax", "maxt", "tfar", "far"],
        default: Some(f64::INFINITY),
    },
];

const POINT_COLUMNS: [Column; 3] = [
    required("x", &["px", "pointx"]),
    required("y", &["py", "pointy"]),
    required("z", &["pz", "pointz"]),
];

/// For each column, its place in a row of the file.
type Places<const N: usize> = [Option<usize>; N];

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

/// The places in a table without headings, which has all the columns or only the required ones.
fn places_by_width<const N: usize>(columns: &[Column; N], width: usize) -> Option<Places<N>> {
    let mut places = 0..;
    let kept = |column: &Column| width == N || column.default.is_none();
    let found = columns.each_ref().map(|column| if kept(column) { places.next() } else { None });
    (places.start == width).then_some(found)
}

/// Says which widths a table without headings may have.
fn expected_widths(columns: &[Column]) -> String {
    let list = |all: bool| {
        let kept = columns.iter().filter(|column| all || column.default.is_none());
        let names: Vec<_> = kept.map(|column| column.name).collect();
        format!("{} ({})", names.len(), names.join(" "))
    };
    let (fewest, most) = (list(false), list(true));
    if fewest == most { most } else { format!("{fewest} or {most}") }
}
