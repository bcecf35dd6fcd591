//! An uploaded mesh or scene, and its queries.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::{exceptions::PyValueError, prelude::*, types::PyDict};
use raycastd_client::{Geometry, Mesh, Scene};

use crate::{
    array::{Reals, give, with_vectors},
    call::{Progress, wait},
    query,
};

#[derive(Clone)]
enum Uploaded {
    Mesh(Mesh),
    Scene(Scene),
}

/// Empty once closed. The lock is only ever held together with the GIL, so a fork finds it free.
#[pyclass(frozen, module = "raycastd._native")]
pub struct Handle(Mutex<Option<Uploaded>>);

impl From<Mesh> for Handle {
    fn from(mesh: Mesh) -> Self {
        Self(Mutex::new(Some(Uploaded::Mesh(mesh))))
    }
}

impl From<Scene> for Handle {
    fn from(scene: Scene) -> Self {
        Self(Mutex::new(Some(Uploaded::Scene(scene))))
    }
}

impl Handle {
    fn lock(&self) -> MutexGuard<'_, Option<Uploaded>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A clone, with which a call goes on even if another thread closes this handle.
    fn geometry(&self) -> PyResult<Geometry> {
        match &*self.lock() {
            Some(Uploaded::Mesh(mesh)) => Ok(Geometry::clone(mesh)),
            Some(Uploaded::Scene(scene)) => Ok(Geometry::clone(scene)),
            None => Err(PyValueError::new_err("the geometry is closed")),
        }
    }

    pub fn mesh(&self) -> PyResult<Mesh> {
        match &*self.lock() {
            Some(Uploaded::Mesh(mesh)) => Ok(mesh.clone()),
            _ => Err(PyValueError::new_err("not an open mesh")),
        }
    }
}

#[pymethods]
impl Handle {
    #[getter]
    fn origin(&self) -> PyResult<[f64; 3]> {
        Ok(self.geometry()?.origin())
    }

    #[getter]
    fn bounds(&self) -> PyResult<Option<[[f64; 3]; 2]>> {
        Ok(self.geometry()?.bounds())
    }

    /// A mesh's vertices in world space: f64 unless its origin is zero.
    fn vertices<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let mesh = self.mesh()?;
        Ok(if mesh.origin() == [0.0; 3] {
            give(py, mesh.relative_vertices().as_flattened().to_vec())
        } else {
            give(py, mesh.vertices().into_flattened())
        })
    }

    fn faces<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(give(py, self.mesh()?.faces().as_flattened().to_vec()))
    }

    fn face_normals<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let mesh = self.mesh()?;
        Ok(give(py, py.detach(|| mesh.face_normals()).into_flattened()))
    }

    fn refit(&self, py: Python<'_>, vertices: Reals<'_>) -> PyResult<Self> {
        let mesh = self.mesh()?;
        wait(py, with_vectors!(&vertices, |vertices| mesh.refit(vertices)), None).map(Self::from)
    }

    /// A second handle, which is closed separately.
    fn duplicate(&self) -> Self {
        Self(Mutex::new(self.lock().clone()))
    }

    /// With `flush`, returns once the daemon has been told of every release so far.
    fn close(&self, py: Python<'_>, flush: bool) -> PyResult<()> {
        let uploaded = self.lock().take();
        match uploaded.filter(|_| flush) {
            Some(Uploaded::Mesh(mesh)) => wait(py, mesh.close(), None),
            Some(Uploaded::Scene(scene)) => wait(py, scene.close(), None),
            None => Ok(()),
        }
    }

    fn ask<'py>(
        &self,
        spelled: &Bound<'py, PyAny>,
        arrays: Vec<query::Elements<'py>>,
        progress: Progress<'_, 'py>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, geometry) = (spelled.py(), self.geometry()?);
        query::arrays(py, wait(py, geometry.ask(query::query(spelled, &arrays)?), progress)?)
    }
}
