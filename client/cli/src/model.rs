//! A model file, read and uploaded.

use std::path::Path;

use anyhow::{Context, Result};
use glam::DVec3;
use raycastd_client::{Geometry, Instance, Mesh, Scene};
use raycastd_mesh::Model;
use tokio::task::spawn_blocking;

use crate::server::Server;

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
        let (file, client) = tokio::join!(read(path, raycastd_mesh::read_model), server.connect());
        let (file, client) = (file?, client?);
        let failure = || format!("cannot upload {}", path.display());
        let mut meshes = Vec::new();
        for mesh in &file.meshes {
            meshes.push(client.mesh(&mesh.vertices, &mesh.faces).await.with_context(failure)?);
        }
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

    /// Releases the model now; a release in the background would end with this process.
    pub async fn close(self) -> Result<()> {
        let close = match self.handle {
            Handle::Mesh(mesh) => mesh.close(),
            Handle::Scene(scene) => scene.close(),
        };
        Ok(close.await?)
    }
}

/// The lowest and highest corner of geometry that has triangles.
pub fn bounds(geometry: &Geometry) -> [DVec3; 2] {
    geometry.bounds().unwrap_or_default().map(DVec3::from)
}

/// Which way is usually up in files like this one: z in STL, y in the others.
pub fn usual_up(path: &Path) -> DVec3 {
    let name = path.to_string_lossy().to_lowercase();
    if name.trim_end_matches(".xz").ends_with(".stl") { DVec3::Z } else { DVec3::Y }
}
