//! What the model works out about meshes and materials, with no daemon.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use raycastd_model::{paths, surface, topology::Topology};

use crate::{
    array::{Reals, give, rows, with_vectors},
    call::exception,
};

/// Closed, oriented, and the boundary edges, duplicate faces and shells, of a valid mesh.
#[pyfunction]
pub fn check_mesh(
    vertices: Reals<'_>,
    faces: PyReadonlyArray1<'_, u32>,
) -> PyResult<(bool, bool, u64, u64, u64)> {
    let (py, faces) = (faces.py(), rows(&faces)?);
    let check = with_vectors!(&vertices, |vertices| py
        .detach(|| Topology::of_mesh(vertices, faces).check()));
    Ok((check.closed, check.oriented, check.boundary_edges, check.duplicate_faces, check.shells))
}

#[pyfunction]
pub fn check_materials(table: PyReadonlyArray1<'_, f32>, bands: usize) -> PyResult<()> {
    paths::check_table(rows(&table)?, bands).map_err(|invalid| exception(invalid.into()))
}

#[pyfunction]
pub fn scale_for(total: f64) -> i32 {
    paths::scale_for(total)
}

/// Points and normals, from nine numbers a triangle.
#[pyfunction]
pub fn spread_over<'py>(
    triangles: PyReadonlyArray1<'py, f64>,
    samples: u64,
    seed: u32,
) -> PyResult<[Bound<'py, PyAny>; 2]> {
    let (points, normals) = surface::spread(rows(&triangles)?, samples, seed);
    Ok([
        give(triangles.py(), points.into_flattened()),
        give(triangles.py(), normals.into_flattened()),
    ])
}

/// The model's constants that the package lays out its queries by.
pub fn add_limits(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("BAND_SHIFT", paths::BAND_SHIFT)?;
    module.add("ESCAPED", paths::ESCAPED)?;
    module.add("CARRIED", paths::CARRIED)?;
    module.add("MAX_BANDS", paths::MAX_BANDS)?;
    module.add("MAX_BOUNCES", paths::MAX_BOUNCES)?;
    module.add("MAX_ENTRIES", paths::MAX_ENTRIES)?;
    module.add("MAX_RECEIVERS", paths::MAX_RECEIVERS)
}
