//! The arrays that a query fills, whatever its fields.

use std::mem;

use bytemuck::{Pod, cast_slice_mut, cast_vec};
use bytes::Bytes;
use raycastd_model::{Field, Scalar};
use raycastd_proto::wire::QueryResponse;
use raycastd_transport::cache::{copy_out, copy_through};
use rayon::prelude::*;

use super::{
    allocation::zeroed,
    array::{GRAIN, in_parallel},
};
use crate::{Error, Result, origin::absolute, process::copiers};

/// The numbers of one field.
pub enum Values {
    Bool(Vec<bool>),
    U32(Vec<u32>),
    F32(Vec<f32>),
    U64(Vec<u64>),
    F64(Vec<f64>),
}

/// Points are in world space: f64 if the geometry's origin is not zero.
#[derive(Default)]
pub struct Results {
    pub fields: Vec<(Field, Values)>,
    /// Of all hits: ray `i` has the hits `offsets[i]..offsets[i + 1]`.
    pub offsets: Vec<u64>,
}

impl Results {
    /// Room for the `count` of elements of each field, in the wire's layout.
    pub(super) fn zeroed(fields: &[Field], count: impl Fn(Field) -> u64) -> Result<Self> {
        let array = |&field: &Field| {
            let count = count(field);
            let bytes = field.bytes(count);
            let values = match field.info().scalar {
                Scalar::Bit | Scalar::Bool | Scalar::U32 => Values::U32(zeroed(bytes / 4, count)?),
                Scalar::F32 => Values::F32(zeroed(bytes / 4, count)?),
                Scalar::U64 => Values::U64(zeroed(bytes / 8, count)?),
                Scalar::F64 => Values::F64(zeroed(bytes / 8, count)?),
            };
            Ok((field, values))
        };
        Ok(Self { fields: fields.iter().map(array).collect::<Result<_>>()?, offsets: Vec::new() })
    }

    pub(super) fn outputs(&mut self) -> Vec<&mut [u8]> {
        let bytes = self.fields.iter_mut().map(|(_, values)| match values {
            Values::Bool(_) => &mut [],
            Values::U32(values) => cast_slice_mut(values),
            Values::F32(values) => cast_slice_mut(values),
            Values::U64(values) => cast_slice_mut(values),
            Values::F64(values) => cast_slice_mut(values),
        });
        bytes.collect()
    }

    /// Leaves the wire's layout: unpacks `count` bits if they are `wanted`, and adds the `origin`
    /// to the points that are not misses. Without bits, all are hits.
    pub(super) fn finish(mut self, wanted: &[Field], count: u64, origin: [f64; 3]) -> Self {
        let bits: Vec<u32> = self.take(Field::Hit);
        let is_hit =
            |index: usize| bits.get(index / 32).is_none_or(|word| word >> (index % 32) & 1 == 1);
        if wanted.contains(&Field::Hit) {
            self.fields.push((Field::Hit, Values::Bool(tabulate(count as usize, is_hit))));
        }
        if wanted.contains(&Field::Point) && origin != [0.0; 3] {
            let points: Vec<[f32; 3]> = self.take(Field::Point);
            let world =
                |index| if is_hit(index) { absolute(points[index], origin) } else { [0.0; 3] };
            self.fields
                .push((Field::Point, Values::F64(tabulate(points.len(), world).into_flattened())));
        }
        self
    }

    pub(super) fn remove(&mut self, field: Field) -> Option<Values> {
        Some(self.fields.remove(self.fields.iter().position(|(other, _)| *other == field)?).1)
    }

    /// The elements of a field of numbers, or none if it was not asked for.
    pub(super) fn take<T: Pod>(&mut self, field: Field) -> Vec<T> {
        match self.remove(field) {
            Some(Values::U32(values)) => cast_vec(values),
            Some(Values::F32(values)) => cast_vec(values),
            Some(Values::U64(values)) => cast_vec(values),
            Some(Values::F64(values)) => cast_vec(values),
            Some(Values::Bool(_)) | None => Vec::new(),
        }
    }
}

/// Moves a response's `fields` to `outputs`, after the bytes of each that are `filled` already.
pub(super) fn append(
    fields: &[Field],
    outputs: &mut [&mut [u8]],
    filled: &mut [usize],
    response: &mut QueryResponse,
) -> Result<()> {
    for ((&field, target), filled) in fields.iter().zip(outputs).zip(filled) {
        let bytes = take_field(response, field);
        let target = target.get_mut(*filled..*filled + bytes.len());
        copy(&bytes, target.ok_or_else(|| Error::malformed("too many results"))?);
        *filled += bytes.len();
    }
    Ok(())
}

pub(super) fn expect_full(field: Field, output: &[u8], filled: usize) -> Result<()> {
    let wrong = || Error::malformed(&format!("the wrong number of {}", field.info().name));
    (filled == output.len()).then_some(()).ok_or_else(wrong)
}

pub(super) fn take_field(response: &mut QueryResponse, field: Field) -> Bytes {
    let data = response.fields.iter_mut().find(|data| data.field == field.info().number);
    data.map(|data| mem::take(&mut data.data)).unwrap_or_default()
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
