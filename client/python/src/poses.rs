//! The model's conversions of poses and lenses, which a device does in the same steps.

use numpy::PyReadonlyArray1;
use pyo3::{exceptions::PyValueError, prelude::*};
use raycastd_model::{lens, pose};

use crate::array::{give, rows};

/// Twelve numbers for each position and quaternion (x, y, z, w).
#[pyfunction]
pub fn poses<'py>(
    positions: PyReadonlyArray1<'py, f64>,
    quaternions: PyReadonlyArray1<'py, f64>,
) -> PyResult<Bound<'py, PyAny>> {
    let pairs = rows(&positions)?.iter().zip(rows(&quaternions)?);
    let all: Vec<_> = pairs.map(|(&position, &quaternion)| pose(position, quaternion)).collect();
    Ok(give(positions.py(), all.into_flattened().into_flattened()))
}

/// Four numbers for each 3 × 3 matrix.
#[pyfunction]
pub fn lenses<'py>(intrinsics: PyReadonlyArray1<'py, f64>) -> PyResult<Bound<'py, PyAny>> {
    let refuse = |index| {
        let rule = "[[fx, 0, cx], [0, fy, cy], [0, 0, 1]], finite, with fx and fy not zero";
        PyValueError::new_err(format!("intrinsics[{index}] must be {rule}"))
    };
    let all = rows(&intrinsics)?
        .iter()
        .enumerate()
        .map(|(index, matrix)| lens(matrix).ok_or_else(|| refuse(index)));
    Ok(give(intrinsics.py(), all.collect::<PyResult<Vec<_>>>()?.into_flattened()))
}
