//! A model file, read and uploaded.

use std::path::Path;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use glam::DVec3;
use raycastd_client::{Geometry, Instance, Mesh, Scene};
use raycastd_mesh::Model;
use tokio::task::spawn_blocking;

use crate::{report::bar, server::Server};

/// A glTF file may hold thousands of small meshes, each of which costs a round trip.
const UPLOADS_IN_FLIGHT: usize = 8;

/// Reads a file on another thread, so that Ctrl-C is heard meanwhile.
pub async fn read<T: Send + 'static>(
    path: &Path,
    reader: impl FnOnce(std::path::PathBuf) -> Result<T, raycastd_mesh::Error> + Send + 'static,
) -> Result<T> {
    let path = path.to_owned();
    Ok(spawn_blocking(|| reader(path)).await??)
}

pub struct Uploaded {
    pub file: Model,
    handle: Handle,
}

enum Handle {
    Mesh(Mesh),
    Scene(Scene),
}

impl Uploaded {
    pub async fn new(server: &Server, path: &Path) -> Result<Self> {
        // A bad file is reported at once, and before any trouble with the daemon.
        let connect = async { Ok(server.connect().await) };
        let (file, client) = tokio::try_join!(read(path, raycastd_mesh::read_model), connect)?;
        let client = client?;
        let failure = || format!("cannot upload {}", path.display());
        let bar = bar("uploading", file.meshes.len() as u64);
        let uploads = stream::iter(&file.meshes)
            .map(|mesh| client.mesh(&mesh.vertices, &mesh.faces).into_future())
            .buffered(UPLOADS_IN_FLIGHT);
        let mut meshes: Vec<_> =
            uploads.inspect(|_| bar.inc(1)).try_collect().await.with_context(failure)?;
        if file.is_single_mesh() {
            return Ok(Self { file, handle: Handle::Mesh(meshes.swap_remove(0)) });
        }
        let place = |placed: &raycastd_mesh::Instance| {
            Instance::new(&meshes[placed.mesh], placed.transform)
        };
        let instances: Vec<_> = file.instances.iter().map(place).collect();
        let scene = client.scene(&instances).await.with_context(failure)?;
        Ok(Self { file, handle: Handle::Scene(scene) })
    }

    pub fn geometry(&self) -> &Geometry {
        match &self.handle {
            Handle::Mesh(mesh) => mesh,
            Handle::Scene(scene) => scene,
        }
    }

    /// Releases the daemon's copy now; a release in the background would end with this process.
    pub async fn close(self) -> Result<Model> {
        let close = match self.handle {
            Handle::Mesh(mesh) => mesh.close(),
            Handle::Scene(scene) => scene.close(),
        };
        close.await?;
        Ok(self.file)
    }
}

/// The lowest and highest corner of geometry that has triangles.
pub fn bounds(geometry: &Geometry) -> [DVec3; 2] {
    geometry.bounds().unwrap_or_default().map(DVec3::from)
}

/// Which way is usually up in files like this one: z in STL, y in the others.
pub fn usual_up(path: &Path) -> DVec3 {
    let name = path.to_string_lossy().to_lowercase();
    let name =
        [".xz", ".gz", ".zst"].iter().fold(&name[..], |name, end| name.trim_end_matches(end));
    if name.ends_with(".stl") || name.ends_with(".3mf") { DVec3::Z } else { DVec3::Y }
}
