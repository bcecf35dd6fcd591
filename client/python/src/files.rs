//! The file readers.

use std::{io, path::PathBuf};

use pyo3::{exceptions::PyValueError, prelude::*};
use raycastd_mesh::{Instance, Mesh, Model, Ray};

use crate::array::give;

type Array<'py> = Bound<'py, PyAny>;
/// Vertices, faces, each face's polygon and material, and each object's name, first face and end.
type MeshParts<'py> = (Array<'py>, Array<'py>, Array<'py>, Array<'py>, Vec<(String, u32, u32)>);
/// The mesh's number, the transform and the name.
type InstanceParts = (usize, [[f64; 4]; 3], String);

/// Reads meshes, their instances and the names of their materials. A model that is flattened, or
/// needs no scene, has one mesh and no instances.
#[pyfunction]
pub fn read_model(
    py: Python<'_>,
    path: PathBuf,
    flatten: bool,
) -> PyResult<(Vec<MeshParts<'_>>, Vec<InstanceParts>, Vec<String>)> {
    let read = || {
        if flatten {
            return Ok((vec![raycastd_mesh::read_mesh(&path)?], Vec::new(), Vec::new()));
        }
        let model = raycastd_mesh::read_model(&path)?;
        let names = model.material_names.clone();
        match model {
            model if model.is_single_mesh() => Ok((vec![model.flatten()?], Vec::new(), names)),
            Model { meshes, instances, .. } => Ok((meshes, instances, names)),
        }
    };
    let (meshes, instances, names) = py.detach(read).map_err(exception)?;
    let mesh = |Mesh { vertices, faces, polygons, materials, objects, .. }| {
        let objects = objects.into_iter().map(|run| (run.name, run.faces.start, run.faces.end));
        let (vertices, faces) = (vertices.into_flattened(), faces.into_flattened());
        (
            give(py, vertices),
            give(py, faces),
            give(py, polygons),
            give(py, materials),
            objects.collect(),
        )
    };
    let instance = |Instance { mesh, transform, name, .. }| (mesh, transform, name);
    Ok((
        meshes.into_iter().map(mesh).collect(),
        instances.into_iter().map(instance).collect(),
        names,
    ))
}

/// Eight numbers a ray: origin, direction, t_min and t_max.
#[pyfunction]
pub fn read_rays(py: Python<'_>, path: PathBuf) -> PyResult<Array<'_>> {
    let rays = py.detach(|| raycastd_mesh::read_rays(path)).map_err(exception)?;
    let row = |Ray { origin: [x, y, z], direction: [dx, dy, dz], t_min, t_max, .. }| {
        [x, y, z, dx, dy, dz, t_min, t_max]
    };
    Ok(give(py, rays.into_iter().flat_map(row).collect()))
}

#[pyfunction]
pub fn read_points(py: Python<'_>, path: PathBuf) -> PyResult<Array<'_>> {
    let points = py.detach(|| raycastd_mesh::read_points(path)).map_err(exception)?;
    Ok(give(py, points.into_flattened()))
}

fn exception(error: raycastd_mesh::Error) -> PyErr {
    match error.io_kind() {
        Some(kind) => io::Error::new(kind, error.to_string()).into(),
        None => PyValueError::new_err(error.to_string()),
    }
}
