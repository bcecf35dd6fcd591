//! The connection to a daemon, and uploads.

use std::{ffi::OsString, process::Command, time::Duration};

use numpy::PyReadonlyArray1;
use pyo3::{exceptions::PyValueError, prelude::*, types::PyDict};
use raycastd_client::{Build, Client, Options, Preset, Tls, raw::SceneParts};
use raycastd_model::{Instance, Part};

use crate::{
    array::{Parts, Reals, rows, with_vectors},
    call::wait,
    cuda::{Arena, Tensor},
    handle::{Handle, kept_poses},
};

#[pyclass(frozen, module = "raycastd._native")]
pub struct Session(Client);

/// The trusted authorities, the daemon's name, and the client's certificate and key.
type TlsSettings = (Option<String>, Option<String>, Option<(String, String)>);

#[pymethods]
impl Session {
    #[staticmethod]
    fn connect(
        py: Python<'_>,
        address: &str,
        token: Option<&str>,
        tls: Option<TlsSettings>,
        patience: f64,
        waits: bool,
    ) -> PyResult<Self> {
        let patience = Duration::try_from_secs_f64(patience.min(u32::MAX.into()))
            .map_err(|error| PyValueError::new_err(format!("patience: {error}")))?;
        let mut options = token.into_iter().fold(Options::default(), Options::token);
        if let Some((authority, name, identity)) = tls {
            let mut tls = authority.into_iter().fold(Tls::default(), Tls::authority);
            tls = name.as_deref().into_iter().fold(tls, Tls::server_name);
            if let Some((certificate, key)) = identity {
                tls = tls.identity(certificate, key);
            }
            options = options.tls(tls);
        }
        let options = options.patience(patience).wait_to_connect(waits);
        wait(py, Client::connect_with(address, options), None).map(Self)
    }

    #[staticmethod]
    fn local(py: Python<'_>, program: OsString, flags: Vec<OsString>) -> PyResult<Self> {
        let mut command = Command::new(program);
        command.args(flags);
        wait(py, Client::local_with(command, Options::default()), None).map(Self)
    }

    #[getter]
    fn address(&self) -> &str {
        self.0.address()
    }

    fn status<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let status = wait(py, self.0.status(), None)?;
        let (device, usage) = (status.device.unwrap_or_default(), status.usage.unwrap_or_default());
        let fields = PyDict::new(py);
        fields.set_item("version", status.version)?;
        fields.set_item("ready", status.ready)?;
        fields.set_item("device", device.name)?;
        fields.set_item("driver", device.driver)?;
        fields.set_item("software", device.software)?;
        fields.set_item("meshes", usage.meshes)?;
        fields.set_item("scenes", usage.scenes)?;
        fields.set_item("device_bytes", usage.device_bytes)?;
        fields.set_item("rays", status.counters.unwrap_or_default().rays)?;
        Ok(fields)
    }

    /// `faces` has their corners and their materials.
    fn mesh(
        &self,
        py: Python<'_>,
        vertices: Reals<'_>,
        faces: [PyReadonlyArray1<'_, u32>; 2],
        origin: Option<[f64; 3]>,
        fast: bool,
    ) -> PyResult<Handle> {
        let build = placed(origin).preset(if fast { Preset::Fast } else { Preset::Default });
        let call = with_vectors!(&vertices, |vertices| self.0.mesh_with_materials(
            vertices,
            rows(&faces[0])?,
            faces[1].as_slice()?,
            build
        ));
        wait(py, call, None).map(Handle::from)
    }

    /// Of snapshots in the arena.
    fn mesh_on_device(
        &self,
        py: Python<'_>,
        arena: &Arena,
        arrays: [Tensor; 2],
        materials: PyReadonlyArray1<'_, u32>,
        origin: Option<[f64; 3]>,
        fast: bool,
    ) -> PyResult<Handle> {
        let build = placed(origin).preset(if fast { Preset::Fast } else { Preset::Default });
        let (vertices, faces) =
            (arena.kept(&arrays[0], Part::Whole)?, arena.kept(&arrays[1], Part::Whole)?);
        wait(py, self.0.mesh_on_device(&vertices, &faces, materials.as_slice()?, build), None)
            .map(Handle::from)
    }

    /// Each of the `runs` has transforms in an arena for the instances from its number on.
    fn scene(
        &self,
        py: Python<'_>,
        meshes: Vec<Bound<'_, Handle>>,
        columns: Columns<'_>,
        runs: Vec<(u32, Bound<'_, Arena>, Parts<'_>)>,
        origin: Option<[f64; 3]>,
        hides_invalid: bool,
    ) -> PyResult<Handle> {
        let Columns(numbers, transforms, masks, worlds) = columns;
        let columns = numbers.as_slice()?.iter().zip(rows(&transforms)?).zip(masks.as_slice()?);
        let runs =
            runs.iter().map(|(first, arena, parts)| Ok((*first, kept_poses(arena.get(), parts)?)));
        let parts = SceneParts {
            meshes: Handle::meshes(&meshes)?,
            instances: columns
                .map(|((&mesh, &transform), &mask)| Instance { transform, mesh, mask })
                .collect(),
            worlds: worlds.as_slice()?.to_vec(),
            runs: runs.collect::<PyResult<_>>()?,
        };
        wait(py, self.0.scene_from(parts, placed(origin).hide_invalid(hides_invalid)), None)
            .map(Handle::from)
    }

    fn arena(&self, py: Python<'_>, device: Option<i32>) -> PyResult<Arena> {
        Arena::new(py, &self.0, device)
    }
}

/// Each instance's mesh, transform and mask, and its world unless none has one.
#[derive(FromPyObject)]
struct Columns<'py>(
    PyReadonlyArray1<'py, u32>,
    PyReadonlyArray1<'py, f64>,
    PyReadonlyArray1<'py, u32>,
    PyReadonlyArray1<'py, u32>,
);

fn placed(origin: Option<[f64; 3]>) -> Build {
    origin.into_iter().fold(Build::default(), Build::origin)
}
