//! An uploaded mesh or scene, and its queries.

use std::sync::{Mutex, MutexGuard, PoisonError};

use numpy::PyReadonlyArray1;
use pyo3::{exceptions::PyValueError, prelude::*, types::PyDict};
use raycastd_client::{Field, Geometry, Mesh, Positions, Scene, Weights};

use crate::{
    array::{Reals, give, with_vectors},
    batch::{Batch, unknown},
    call::{Progress, wait},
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

    /// Asks a question that is answered with fields, and returns those of `names` and `offsets`.
    fn hits<'py>(
        &self,
        py: Python<'py>,
        question: &str,
        batch: Batch<'py>,
        names: Vec<String>,
        progress: Progress<'_, 'py>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let fields: Vec<_> = names.iter().map(|name| field(name)).collect::<PyResult<_>>()?;
        let geometry = self.geometry()?;
        let hits = match question {
            "closest" => wait(py, geometry.closest(&batch.rays()?, &fields), progress)?,
            "all_hits" => wait(py, geometry.all_hits(&batch.rays()?, &fields), progress)?,
            "closest_point" => {
                wait(py, geometry.closest_point(&batch.points()?, &fields), progress)?
            }
            other => return Err(unknown("question", other)),
        };
        let arrays = PyDict::new(py);
        let put = |name: &str, array: Bound<'py, PyAny>| {
            let wanted = name == "offsets" || names.iter().any(|wanted| wanted == name);
            if wanted { arrays.set_item(name, array) } else { Ok(()) }
        };
        put("hit", give(py, hits.hit))?;
        put("t", give(py, hits.t))?;
        put("primitive", give(py, hits.primitive))?;
        put("instance", give(py, hits.instance))?;
        put("uv", give(py, hits.uv.into_flattened()))?;
        put("normal", give(py, hits.normal.into_flattened()))?;
        put("offsets", give(py, hits.offsets))?;
        match hits.point {
            Positions::F32(points) => put("point", give(py, points.into_flattened()))?,
            Positions::F64(points) => put("point", give(py, points.into_flattened()))?,
        }
        Ok(arrays)
    }

    /// Asks a question that is answered with one array.
    fn array<'py>(
        &self,
        py: Python<'py>,
        question: &str,
        batch: Batch<'py>,
        progress: Progress<'_, 'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let geometry = self.geometry()?;
        macro_rules! ask {
            ($verb:ident, $source:ident) => {
                wait(py, geometry.$verb(&batch.$source()?), progress)?
            };
        }
        Ok(match question {
            "occluded" => give(py, ask!(occluded, rays)),
            "line_of_sight" => give(py, ask!(line_of_sight, rays)),
            "count" => give(py, ask!(count, rays)),
            "ambient_occlusion" => give(py, ask!(ambient_occlusion, rays)),
            "contains" => give(py, ask!(contains, points)),
            "signed_distance" => give(py, ask!(signed_distance, points)),
            "rays" => give::<f32>(py, bytemuck::cast_vec(ask!(rays, rays))),
            "tally" => give::<u64>(py, bytemuck::cast_vec(ask!(tally, rays))),
            other => return Err(unknown("question", other)),
        })
    }

    fn visibility<'py>(
        &self,
        py: Python<'py>,
        batch: Batch<'py>,
        weights: Option<(PyReadonlyArray1<'py, f32>, usize)>,
        cosine: bool,
        progress: Progress<'_, 'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let weights = match &weights {
            Some((values, channels)) => Weights::new(values.as_slice()?, *channels),
            None => Weights::default(),
        };
        let (geometry, rays) = (self.geometry()?, batch.rays()?);
        Ok(give(py, wait(py, geometry.visibility(&rays, weights.cosine(cosine)), progress)?))
    }
}

fn field(name: &str) -> PyResult<Field> {
    Ok(match name {
        "hit" => Field::Hit,
        "t" => Field::T,
        "primitive" => Field::Primitive,
        "instance" => Field::Instance,
        "uv" => Field::Uv,
        "normal" => Field::Normal,
        "point" => Field::Point,
        other => return Err(unknown("field", other)),
    })
}
