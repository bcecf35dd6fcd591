//! What meshes and scenes are made of, and their rules.

use std::array;

use glam::{DMat3, DVec3};
use serde::{Deserialize, Serialize};

use crate::{Invalid, Result, Transform};

/// A matrix whose unit rows, and unit columns, span less volume than this is singular within the
/// rounding of its entries.
const MIN_VOLUME: f64 = 1e-12;
/// The largest entry of a transform or its inverse. It leaves room in f32 to multiply by a
/// coordinate.
pub const MAX_ENTRY: f64 = 1e28;

/// How build time trades against trace speed. Answers never depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Preset {
    #[default]
    Default,
    /// For a mesh that is traced only a little.
    Fast,
}

/// Checks that every vertex is finite and every index names one.
pub fn check_mesh(vertices: &[[f32; 3]], faces: &[[u32; 3]]) -> Result<()> {
    if let Some(index) = vertices.as_flattened().iter().position(|value| !value.is_finite()) {
        let problem = format_args!("{:?} is not finite", vertices[index / 3]);
        return Err(Invalid::new(format_args!("vertices[{}]", index / 3), problem));
    }
    check_faces(faces, vertices.len())
}

/// Checks that every index names one of `count` vertices.
pub fn check_faces(faces: &[[u32; 3]], count: usize) -> Result<()> {
    let corners = faces.as_flattened();
    if let Some(corner) = corners.iter().position(|&index| index as usize >= count) {
        let problem =
            format_args!("index {} is out of range for {count} vertices", corners[corner]);
        return Err(Invalid::new(format_args!("faces[{}]", corner / 3), problem));
    }
    Ok(())
}

/// What [`invert`] may find wrong, in the order in which it looks.
pub const TRANSFORM_PROBLEMS: [&str; 4] = [
    "the transform is not finite",
    "the transform is too large for 32-bit floats",
    "the transform is singular",
    "the transform is too near singular for 32-bit floats",
];

/// The linear part of an instance's transform and its inverse, or what is wrong with it. Both hold
/// their rows as columns.
pub fn invert(transform: &Transform) -> Result<(DMat3, DMat3), &'static str> {
    let entries = transform.as_flattened();
    if !entries.iter().all(|x| x.is_finite()) {
        return Err(TRANSFORM_PROBLEMS[0]);
    }
    if entries.iter().any(|x| x.abs() > MAX_ENTRY) {
        return Err(TRANSFORM_PROBLEMS[1]);
    }
    let rows = DMat3::from_cols_array_2d(&transform.map(|[x, y, z, _]| [x, y, z]));
    let lengths = |m: DMat3| m.x_axis.length() * m.y_axis.length() * m.z_axis.length();
    if rows.determinant().abs() <= MIN_VOLUME * lengths(rows).min(lengths(rows.transpose())) {
        return Err(TRANSFORM_PROBLEMS[2]);
    }
    let inverse = rows.inverse();
    if !inverse.is_finite() || norm(inverse) > MAX_ENTRY {
        return Err(TRANSFORM_PROBLEMS[3]);
    }
    Ok((rows, inverse))
}

/// The largest sum of the sizes of a row's entries, for a matrix that holds its rows as columns.
pub fn norm(rows: DMat3) -> f64 {
    (rows.abs().transpose() * DVec3::ONE).max_element()
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    pub min: [f64; 3],
    pub max: [f64; 3],
}

impl Bounds {
    /// `None` if there are no points. NaN is passed over.
    pub fn of(points: impl IntoIterator<Item = [f64; 3]>) -> Option<Self> {
        points.into_iter().map(|point| Self { min: point, max: point }).reduce(Self::union)
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            min: array::from_fn(|axis| self.min[axis].min(other.min[axis])),
            max: array::from_fn(|axis| self.max[axis].max(other.max[axis])),
        }
    }

    /// On each axis, the centre as an f32 if both bounds share a sign and lie within a factor of
    /// two, else 0. Subtracting it from an f32 between them is then exact (Sterbenz's lemma), so
    /// f32 vertices never move. It goes by the bounds as f32, which is how a device reports them.
    pub fn origin(self) -> [f64; 3] {
        array::from_fn(|axis| {
            let (low, high) = (self.min[axis] as f32, self.max[axis] as f32);
            let close = (low > 0.0 && high <= 2.0 * low) || (high < 0.0 && low >= 2.0 * high);
            let centre = low.midpoint(high);
            if close && centre.is_finite() { centre.into() } else { 0.0 }
        })
    }

    /// The bounds of this box under a transform (Arvo 1990).
    pub fn transformed(self, rows: &Transform) -> Self {
        let corner = |pick: fn(f64, f64) -> f64| {
            rows.map(|row| {
                let reach =
                    |axis: usize| pick(row[axis] * self.min[axis], row[axis] * self.max[axis]);
                (0..3).map(reach).sum::<f64>() + row[3]
            })
        };
        Self { min: corner(f64::min), max: corner(f64::max) }
    }
}
