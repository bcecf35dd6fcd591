//! Flat arrays, which cross between NumPy and Rust without a copy.

use bytemuck::Pod;
use numpy::{Element, IntoPyArray, PyReadonlyArray1};
use pyo3::{exceptions::PyValueError, prelude::*};
use serde::de::DeserializeOwned;

use crate::cuda::Tensor;

/// Coordinates in the caller's own precision.
#[derive(FromPyObject)]
pub enum Reals<'py> {
    F32(PyReadonlyArray1<'py, f32>),
    F64(PyReadonlyArray1<'py, f64>),
}

/// Arrays on a device, each with the name of the part of an element that it gives.
pub type Parts<'py> = Vec<(Tensor, Bound<'py, PyAny>)>;

/// Reads one of the model's types from its spelling in dicts and strings.
pub fn spelled<T: DeserializeOwned>(value: &Bound<'_, PyAny>) -> PyResult<T> {
    pythonize::depythonize(value)
        .map_err(|error| PyValueError::new_err(format!("a malformed argument: {error}")))
}

/// Evaluates `$body` with `$vectors` as a slice of `[f32; 3]` or of `[f64; 3]`.
macro_rules! with_vectors {
    ($reals:expr, |$vectors:ident| $body:expr) => {
        match $reals {
            $crate::array::Reals::F32(flat) => {
                let $vectors: &[[f32; 3]] = $crate::array::rows(flat)?;
                $body
            }
            $crate::array::Reals::F64(flat) => {
                let $vectors: &[[f64; 3]] = $crate::array::rows(flat)?;
                $body
            }
        }
    };
}
pub(crate) use with_vectors;

/// A flat array as a slice of `Row`.
pub fn rows<'a, T: Element + Pod, Row: Pod>(
    flat: &'a PyReadonlyArray1<'_, T>,
) -> PyResult<&'a [Row]> {
    bytemuck::try_cast_slice(flat.as_slice()?)
        .map_err(|error| PyValueError::new_err(format!("a malformed array: {error}")))
}

/// Hands a vector's memory to NumPy.
pub fn give<T: Element>(py: Python<'_>, values: Vec<T>) -> Bound<'_, PyAny> {
    values.into_pyarray(py).into_any()
}
