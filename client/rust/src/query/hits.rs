//! The arrays that a query returns.

use bytemuck::cast_vec;
use raycastd_model::{Field, Record};

use super::results::{Results, Values};

/// One element for each ray or point, or from [`all_hits`](crate::Geometry::all_hits) one for
/// each hit. Fields that were not asked for are empty.
///
/// A miss has an infinite `t`, both ids [`NO_ID`](crate::NO_ID), and zeros elsewhere.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Hits {
    pub hit: Vec<bool>,
    /// In multiples of the ray's direction; for a point, the distance.
    pub t: Vec<f32>,
    /// The face's index as uploaded.
    pub primitive: Vec<u32>,
    /// The position in the scene's list; 0 for a mesh.
    pub instance: Vec<u32>,
    /// The point is (1 − u − v) v0 + u v1 + v v2.
    pub uv: Vec<[f32; 2]>,
    /// The unit geometric normal, in world space.
    pub normal: Vec<[f32; 3]>,
    pub point: Positions,
    pub record: Vec<Record>,
    /// The distance along a camera's axis; infinite for a miss.
    pub depth: Vec<f32>,
    /// The face's material; [`NO_ID`](crate::NO_ID) for a miss.
    pub material: Vec<u32>,
    /// From `paths` only, one for each path: its length up to its last hit, its hits, and the share
    /// of its energy that it still carries.
    pub length: Vec<f32>,
    pub count: Vec<u32>,
    pub energy: Vec<f32>,
    /// From `all_hits` only: ray `i` has the hits `offsets[i]..offsets[i + 1]`.
    pub offsets: Vec<u64>,
}

/// Points in world space: f64 if the geometry's origin is not zero.
#[derive(Clone, Debug, PartialEq)]
pub enum Positions {
    F32(Vec<[f32; 3]>),
    F64(Vec<[f64; 3]>),
}

impl Default for Positions {
    fn default() -> Self {
        Self::F32(Vec::new())
    }
}

impl Positions {
    /// The points as f64, whichever they are.
    pub fn to_f64(&self) -> Vec<[f64; 3]> {
        match self {
            Self::F32(points) => points.iter().map(|point| point.map(f64::from)).collect(),
            Self::F64(points) => points.clone(),
        }
    }
}

impl Hits {
    pub(super) fn new(mut results: Results) -> Self {
        Self {
            hit: match results.remove(Field::Hit) {
                Some(Values::Bool(hit)) => hit,
                _ => Vec::new(),
            },
            t: results.take(Field::T),
            primitive: results.take(Field::Primitive),
            instance: results.take(Field::Instance),
            uv: results.take(Field::Uv),
            normal: results.take(Field::Normal),
            point: match results.remove(Field::Point) {
                Some(Values::F32(points)) => Positions::F32(cast_vec(points)),
                Some(Values::F64(points)) => Positions::F64(cast_vec(points)),
                _ => Positions::default(),
            },
            record: results.take(Field::Record),
            depth: results.take(Field::Depth),
            material: results.take(Field::Material),
            length: results.take(Field::Length),
            count: results.take(Field::Count),
            energy: results.take(Field::Energy),
            offsets: results.offsets,
        }
    }
}
