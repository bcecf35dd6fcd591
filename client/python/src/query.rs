//! Queries as `raycastd._batch.Batch` hands them over, and their results.

use std::{borrow::Cow, collections::HashMap};

use bytemuck::cast_slice;
use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::{exceptions::PyValueError, prelude::*, types::PyDict};
use raycastd_client::{
    Geometry,
    raw::{Array, Query, Results, Values},
};
use raycastd_model::{Column, Element, Field, Number};

use crate::{
    array::{Parts, give, spelled},
    call::{Progress, wait},
    cuda::{Arena, Tensor},
};

/// A query that cannot be cut into chunks takes host columns of this size through the arena.
const MOST_INLINE_BYTES: usize = 64 << 10;

#[derive(FromPyObject)]
pub enum Elements<'py> {
    F32(PyReadonlyArray1<'py, f32>),
    F64(PyReadonlyArray1<'py, f64>),
    U32(PyReadonlyArray1<'py, u32>),
    OnDevice(Parts<'py>),
}

/// A query in which each column is the number of one of the arrays and its repeat, those arrays,
/// and the arena for any that are on a device.
#[derive(FromPyObject)]
pub struct Asked<'py>(Bound<'py, PyAny>, Vec<Elements<'py>>, Option<Bound<'py, Arena>>);

impl<'py> Asked<'py> {
    fn arena(&self) -> PyResult<&Arena> {
        self.2
            .as_ref()
            .map(Bound::get)
            .ok_or_else(|| PyValueError::new_err("device arrays need an arena"))
    }

    fn query(
        &self,
        is_one_chunk: impl Fn(&raycastd_model::Query<(usize, u64)>) -> bool,
    ) -> PyResult<Query<'_>> {
        let (py, query) = (self.0.py(), spelled(&self.0)?);
        let is_one_chunk = is_one_chunk(&query);
        query.try_map(|role, &(index, repeat)| {
            let (bytes, number): (&[u8], _) = match &self.1[index] {
                Elements::F32(flat) => (cast_slice(flat.as_slice()?), Number::Float32),
                Elements::F64(flat) => (cast_slice(flat.as_slice()?), Number::Float64),
                Elements::U32(flat) => (cast_slice(flat.as_slice()?), Number::Uint32),
                Elements::OnDevice(parts) => {
                    let parts = parts
                        .iter()
                        .map(|(tensor, part)| self.arena()?.input(py, tensor, spelled(part)?));
                    return Ok(Column {
                        repeat,
                        ..Array::on_device(parts.collect::<PyResult<_>>()?, role.element)
                    });
                }
            };
            let is_wide = number == Number::Float64 && role.element != Element::Angle;
            let length = bytes.len() as u64 / (role.element.bytes() << u8::from(is_wide));
            let inner =
                role.element.shape().filter(|_| is_one_chunk && bytes.len() > MOST_INLINE_BYTES);
            let Some(inner) = inner else {
                return Ok(Column {
                    repeat,
                    ..Column::new(Array::new(Cow::Borrowed(bytes)), length)
                });
            };
            let shape: Vec<i64> =
                [length as i64].into_iter().chain(inner.iter().map(|&size| size.into())).collect();
            Ok(Column {
                repeat,
                ..Array::on_device(
                    vec![self.arena()?.upload(py, bytes, number, &shape)?],
                    role.element,
                )
            })
        })
    }

    /// The flat arrays by their fields' names, less those that went `out`.
    pub fn on_host(
        &self,
        geometry: &Geometry,
        mut out: HashMap<String, PyReadwriteArray1<'py, u8>>,
        progress: Progress<'_, 'py>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, query) = (self.0.py(), self.query(|_| false));
        self.2.iter().try_for_each(|arena| arena.get().finish(py, &[]))?;
        let (query, mut given) = (query?, Vec::new());
        for (name, array) in &mut out {
            let (field, bytes) = (field_named(name)?, array.as_slice_mut()?);
            if bytes.len() as u64 != query.output_bytes(field, &query.rays, 0) {
                return Err(PyValueError::new_err(format!("out[{name:?}] has the wrong size")));
            }
            given.push((field, bytes));
        }
        arrays(py, wait(py, geometry.ask(query, given), progress)?)
    }

    /// Fills the `targets`, and gives the number of all hits.
    pub fn on_device(
        &self,
        geometry: &Geometry,
        targets: Vec<(String, Tensor)>,
        progress: Progress<'_, 'py>,
    ) -> PyResult<u64> {
        let (py, arena) = (self.0.py(), self.arena()?);
        let query = self.query(|query| {
            query.fields.iter().any(|field| matches!(field, Field::End | Field::FaceTally))
        });
        let read = self.1.iter().flat_map(|elements| {
            if let Elements::OnDevice(parts) = elements { &parts[..] } else { &[] }
        });
        let mut others: Vec<_> = read.map(|(tensor, _)| tensor).collect();
        let (mut arrays, mut copies) = (Vec::new(), Vec::new());
        let placed = targets.iter().try_for_each(|(name, target)| {
            let (array, stand_in) = arena.output(py, target, &others)?;
            arrays.push((field_named(name)?, array));
            copies.extend(stand_in.map(|stand_in| (stand_in, target)));
            others.push(target);
            PyResult::Ok(())
        });
        // Even after an error, the inputs are their owners' again only once they have been copied.
        arena.finish(py, &[]).and(placed)?;
        let outputs: Vec<_> = arrays.iter().map(|(field, array)| (*field, array)).collect();
        let hits = wait(py, geometry.results_in(&outputs).ask(query?), progress)?;
        if copies.is_empty() { Ok(hits) } else { arena.finish(py, &copies).map(|()| hits) }
    }
}

fn field_named(name: &str) -> PyResult<Field> {
    let field = Field::EVERY.iter().find(|field| field.info().name == name);
    field.copied().ok_or_else(|| PyValueError::new_err(format!("no field is called {name}")))
}

/// The flat arrays by their fields' names, and `offsets`.
fn arrays(py: Python<'_>, results: Results) -> PyResult<Bound<'_, PyDict>> {
    let arrays = PyDict::new(py);
    for (field, values) in results.fields {
        let array = match values {
            Values::Bool(values) => give(py, values),
            Values::U32(values) => give(py, values),
            Values::F32(values) => give(py, values),
            Values::U64(values) => give(py, values),
            Values::F64(values) => give(py, values),
        };
        arrays.set_item(field.info().name, array)?;
    }
    arrays.set_item("offsets", give(py, results.offsets))?;
    Ok(arrays)
}
