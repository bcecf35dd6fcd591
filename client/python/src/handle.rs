//! An uploaded mesh or scene, and its queries.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::{exceptions::PyValueError, prelude::*, types::PyDict};
use raycastd_client::{Column, Geometry, Mesh, Moves, Scene, Transform};
use raycastd_model::Part;

use crate::{
    array::{Parts, Reals, give, rows, spelled, with_vectors},
    call::{Progress, exception, wait},
    cuda::{Arena, Tensor},
    query::Asked,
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

    pub fn meshes(handles: &[Bound<'_, Self>]) -> PyResult<Vec<Mesh>> {
        handles.iter().map(|handle| handle.get().mesh()).collect()
    }

    fn scene(&self) -> PyResult<Scene> {
        match &*self.lock() {
            Some(Uploaded::Scene(scene)) => Ok(scene.clone()),
            _ => Err(PyValueError::new_err("not an open scene")),
        }
    }

    fn mesh(&self) -> PyResult<Mesh> {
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
    fn bounds(&self, py: Python<'_>) -> PyResult<Option<[[f64; 3]; 2]>> {
        wait(py, self.geometry()?.measure(), None)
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

    fn view_factors<'py>(
        &self,
        py: Python<'py>,
        samples: u64,
        seed: u32,
    ) -> PyResult<Bound<'py, PyAny>> {
        Ok(give(py, wait(py, self.mesh()?.view_factors(samples, seed), None)?.concat()))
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

    fn refit_on_device(&self, arena: &Arena, vertices: Tensor) -> PyResult<Self> {
        self.mesh()?
            .refit_on_device(&arena.kept(&vertices, Part::Whole)?)
            .map(Self::from)
            .map_err(exception)
    }

    /// `meshes` replaces the scene's list. Parts on a device are snapshots in the arena.
    fn refit_scene(
        &self,
        py: Python<'_>,
        meshes: Option<Vec<Bound<'_, Handle>>>,
        given: (Option<Transforms<'_>>, Option<Which<'_>>),
        arena: Option<&Arena>,
        hides_invalid: bool,
    ) -> PyResult<Self> {
        let arena = || arena.ok_or_else(|| PyValueError::new_err("device arrays need an arena"));
        let (transforms, which) = given;
        let mut moves = Moves::default().hide_invalid(hides_invalid);
        if let Some(meshes) = meshes {
            moves = moves.meshes(Self::meshes(&meshes)?);
        }
        moves = match &transforms {
            None => moves,
            Some(Transforms::OnHost(flat)) => moves.transforms(rows::<_, Transform>(flat)?),
            Some(Transforms::OnDevice(parts)) => moves.transforms(kept_poses(arena()?, parts)?),
        };
        moves = match &which {
            None => moves,
            Some(Which::Run(first, step)) => moves.run(*first, *step),
            Some(Which::OnHost(flat)) => moves.which(flat.as_slice()?),
            Some(Which::OnDevice(tensor)) => moves.which(&arena()?.kept(tensor, Part::Whole)?),
        };
        wait(py, self.scene()?.refit(moves), None).map(Self::from)
    }

    /// The arrays of transforms on a device that a scene reads.
    #[getter]
    fn array_count(&self) -> PyResult<usize> {
        Ok(self.scene()?.array_count())
    }

    /// The same scene, with its transforms copied to the first 12 of each 13 f64 of `room`.
    fn merge(&self, py: Python<'_>, arena: &Arena, room: Tensor) -> PyResult<Self> {
        let (scene, room) = (self.scene()?, arena.kept(&room, Part::Whole)?);
        // A daemon may yet write there for a call that has failed, so that room is not used again.
        wait(py, scene.merge(&room), None)
            .map(Self::from)
            .inspect_err(|_| std::mem::forget(room.clone()))
    }

    /// Those of a scene that reads no arrays on a device.
    fn transforms<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let all: Vec<_> =
            self.scene()?.packed().iter().map(|instance| instance.transform).collect();
        Ok(give(py, all.into_flattened().into_flattened()))
    }

    fn ask<'py>(
        &self,
        asked: Asked<'py>,
        out: HashMap<String, PyReadwriteArray1<'py, u8>>,
        progress: Progress<'_, 'py>,
    ) -> PyResult<Bound<'py, PyDict>> {
        asked.on_host(&self.geometry()?, out, progress)
    }

    fn ask_on_device<'py>(
        &self,
        asked: Asked<'py>,
        targets: Vec<(String, Tensor)>,
        progress: Progress<'_, 'py>,
    ) -> PyResult<u64> {
        asked.on_device(&self.geometry()?, targets, progress)
    }
}

#[derive(FromPyObject)]
enum Transforms<'py> {
    OnHost(PyReadonlyArray1<'py, f64>),
    OnDevice(Parts<'py>),
}

#[derive(FromPyObject)]
enum Which<'py> {
    OnHost(PyReadonlyArray1<'py, u32>),
    OnDevice(Tensor),
    /// The first instance and the step.
    Run(u32, i32),
}

pub fn kept_poses(arena: &Arena, parts: &Parts) -> PyResult<Column<'static, Transform>> {
    let parts = parts.iter().map(|(tensor, part)| arena.kept(tensor, spelled(part)?));
    Ok(Column::on_device(parts.collect::<PyResult<_>>()?))
}
