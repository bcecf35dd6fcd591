//! Queries as `raycastd._batch.Batch` hands them over, and their results.

use std::borrow::Cow;

use bytemuck::cast_slice;
use numpy::PyReadonlyArray1;
use pyo3::{exceptions::PyValueError, prelude::*, types::PyDict};
use raycastd_client::raw::{Array, Query, Results, Values};
use raycastd_model::{Column, Element};

use crate::array::give;

#[derive(FromPyObject)]
pub enum Elements<'py> {
    F32(PyReadonlyArray1<'py, f32>),
    F64(PyReadonlyArray1<'py, f64>),
    U32(PyReadonlyArray1<'py, u32>),
}

/// In `spelled`, a column is the number of one of the `arrays`, and its repeat.
pub fn query<'a>(spelled: &Bound<'_, PyAny>, arrays: &'a [Elements]) -> PyResult<Query<'a>> {
    let malformed = |error| PyValueError::new_err(format!("a malformed query: {error}"));
    let query: raycastd_model::Query<(usize, u64)> =
        pythonize::depythonize(spelled).map_err(malformed)?;
    query.try_map(|role, &(number, repeat)| {
        let (bytes, is_wide): (&[u8], _) = match &arrays[number] {
            Elements::F32(flat) => (cast_slice(flat.as_slice()?), false),
            Elements::F64(flat) => (cast_slice(flat.as_slice()?), role.element != Element::Angle),
            Elements::U32(flat) => (cast_slice(flat.as_slice()?), false),
        };
        let length = bytes.len() as u64 / (role.element.bytes() << u8::from(is_wide));
        Ok(Column { repeat, ..Column::new(Array::new(Cow::Borrowed(bytes)), length) })
    })
}

/// The flat arrays by their fields' names, and `offsets`.
pub fn arrays(py: Python<'_>, results: Results) -> PyResult<Bound<'_, PyDict>> {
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
