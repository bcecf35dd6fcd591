//! The arrays that a query returns.

use std::mem;

use bytemuck::cast_slice_mut;
use raycastd_proto::{
    cache::{copy_out, copy_through},
    v1::{self, QueryResponse},
};
use rayon::prelude::*;

use super::{
    allocation::{no_memory, zeroed},
    array::{GRAIN, in_parallel},
};
use crate::{Error, Record, Result, origin::absolute, process::copiers};

/// An array of [`Hits`] to ask for. The fewer, the faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Field {
    Hit,
    T,
    Primitive,
    Instance,
    Uv,
    Normal,
    Point,
    Record,
}

impl Field {
    /// Every field but [`Record`](Self::Record), which only repeats three others.
    pub const ALL: &[Self] =
        &[Self::Hit, Self::T, Self::Primitive, Self::Instance, Self::Uv, Self::Normal, Self::Point];

    fn wire(self) -> v1::Field {
        match self {
            Self::Hit => v1::Field::Hit,
            Self::T => v1::Field::T,
            Self::Primitive => v1::Field::Primitive,
            Self::Instance => v1::Field::Instance,
            Self::Uv => v1::Field::Uv,
            Self::Normal => v1::Field::Normal,
            Self::Point => v1::Field::Point,
            Self::Record => v1::Field::Record,
        }
    }
}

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

/// An array that a query fills: a field, and its bytes in the wire's layout.
pub(super) type Output<'a> = (v1::Field, &'a mut [u8]);

/// [`Hits`] in the making.
pub(super) struct Draft {
    hits: Hits,
    bits: Vec<u32>,
    points: Vec<[f32; 3]>,
    count: u64,
    fields: Vec<Field>,
    origin: [f64; 3],
}

impl Draft {
    /// Room for `fields` of `count` rays.
    pub fn for_rays(fields: &[Field], count: u64, origin: [f64; 3]) -> Result<Self> {
        if fields.is_empty() {
            return Err(Error::Invalid("ask for at least one field".into()));
        }
        // A miss stays at zero when the origin is added, so the misses must be known.
        let needs_misses = fields.contains(&Field::Point) && origin != [0.0; 3];
        let bits =
            if needs_misses || fields.contains(&Field::Hit) { count.div_ceil(32) } else { 0 };
        let bits = zeroed(bits).map_err(|_| no_memory(count))?;
        Ok(Self { bits, ..Self::for_hits(fields, count, origin)? })
    }

    /// Room for `fields` of `count` hits, none of which is a miss.
    fn for_hits(fields: &[Field], count: u64, origin: [f64; 3]) -> Result<Self> {
        let length = |field| if fields.contains(&field) { count } else { 0 };
        let hits = Hits {
            t: zeroed(length(Field::T))?,
            primitive: zeroed(length(Field::Primitive))?,
            instance: zeroed(length(Field::Instance))?,
            uv: zeroed(length(Field::Uv))?,
            normal: zeroed(length(Field::Normal))?,
            record: zeroed(length(Field::Record))?,
            ..Hits::default()
        };
        let points = zeroed(length(Field::Point))?;
        Ok(Self { hits, bits: Vec::new(), points, count, fields: fields.to_vec(), origin })
    }

    pub fn outputs(&mut self) -> Vec<Output<'_>> {
        let mut outputs = vec![
            (v1::Field::Hit, cast_slice_mut(&mut self.bits)),
            (v1::Field::T, cast_slice_mut(&mut self.hits.t)),
            (v1::Field::Primitive, cast_slice_mut(&mut self.hits.primitive)),
            (v1::Field::Instance, cast_slice_mut(&mut self.hits.instance)),
            (v1::Field::Uv, cast_slice_mut(&mut self.hits.uv)),
            (v1::Field::Normal, cast_slice_mut(&mut self.hits.normal)),
            (v1::Field::Point, cast_slice_mut(&mut self.points)),
            (v1::Field::Record, cast_slice_mut(&mut self.hits.record)),
        ];
        outputs.retain(|(_, bytes): &Output| !bytes.is_empty());
        outputs
    }

    pub fn finish(self) -> Hits {
        let Self { mut hits, bits, points, count, fields, origin } = self;
        let is_hit =
            |index: usize| bits.get(index / 32).is_none_or(|word| word >> (index % 32) & 1 == 1);
        if fields.contains(&Field::Hit) {
            hits.hit = tabulate(count as usize, is_hit);
        }
        hits.point = if origin == [0.0; 3] {
            Positions::F32(points)
        } else {
            let world =
                |index| if is_hit(index) { absolute(points[index], origin) } else { [0.0; 3] };
            Positions::F64(tabulate(points.len(), world))
        };
        hits
    }
}

/// The fields to ask the daemon for, to get `fields` of all hits.
pub(super) fn fields_of_all(fields: &[Field]) -> Vec<v1::Field> {
    let per_hit = fields.iter().filter(|&&field| field != Field::Hit).map(|field| field.wire());
    let mut fields: Vec<_> = per_hit.chain([v1::Field::Count]).collect();
    fields.sort();
    fields.dedup();
    fields
}

/// Joins the pages of all hits of `ray_count` rays. Pages that share a ray are in order.
pub(super) fn join_pages(
    mut pages: Vec<QueryResponse>,
    fields: &[Field],
    ray_count: u64,
    origin: [f64; 3],
) -> Result<Hits> {
    pages.sort_by_key(|page| page.first_ray);
    let mut offsets: Vec<u64> = zeroed(ray_count.saturating_add(1))?;
    for page in &pages {
        let counts = field_bytes(page, v1::Field::Count).as_chunks().0;
        for (total, count) in offsets[page.first_ray as usize + 1..].iter_mut().zip(counts) {
            *total += u64::from(u32::from_le_bytes(*count));
        }
    }
    let mut hit_count = 0;
    for offset in &mut offsets {
        hit_count += *offset;
        *offset = hit_count;
    }

    let mut draft = Draft::for_hits(fields, hit_count, origin)?;
    let mut outputs = draft.outputs();
    let mut filled = vec![0; outputs.len()];
    for mut page in pages {
        append(&mut outputs, &mut filled, &mut page)?;
    }
    outputs.iter().zip(filled).try_for_each(|((_, target), filled)| expect_full(target, filled))?;
    Ok(Hits { offsets, ..draft.finish() })
}

/// Moves a response's fields to `outputs`, after the bytes of each that are `filled` already.
pub(super) fn append(
    outputs: &mut [Output],
    filled: &mut [usize],
    response: &mut QueryResponse,
) -> Result<()> {
    for ((field, target), filled) in outputs.iter_mut().zip(filled) {
        let data = response.fields.iter_mut().find(|data| data.field() == *field);
        let bytes = data.map(|data| mem::take(&mut data.data)).unwrap_or_default();
        let target = target.get_mut(*filled..*filled + bytes.len());
        copy(&bytes, target.ok_or_else(|| Error::malformed("too many results"))?);
        *filled += bytes.len();
    }
    Ok(())
}

pub(super) fn expect_full(output: &[u8], filled: usize) -> Result<()> {
    if filled == output.len() { Ok(()) } else { Err(Error::malformed("too few results")) }
}

pub(super) fn field_bytes(response: &QueryResponse, field: v1::Field) -> &[u8] {
    response.fields.iter().find(|data| data.field() == field).map_or(&[], |data| &data.data)
}

pub(super) fn copy(source: &[u8], target: &mut [u8]) {
    if !in_parallel(source.len()) {
        return copy_out(source, target);
    }
    let parts = source.par_chunks(GRAIN).zip(target.par_chunks_mut(GRAIN));
    parts.for_each(|(source, target)| copy_through(source, target));
}

fn tabulate<T: Send>(length: usize, element: impl Fn(usize) -> T + Send + Sync) -> Vec<T> {
    if length <= GRAIN {
        return (0..length).map(element).collect();
    }
    copiers().install(|| (0..length).into_par_iter().map(element).collect())
}
