//! Geometry as it travels, kept so that it can travel again.

use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;
use raycastd_model::{Instance, Preset, geometry::Bounds};
use raycastd_proto::wire::{
    self, BuildPreset, HoldRequest, MeshHeader, SceneHeader, UploadMeshRequest, UploadSceneRequest,
    Vector3,
};

use super::{Connection, Failure};
use crate::{Error, Result};

const PART_BYTES: u64 = 1 << 20;
/// More than an id takes in a message.
const ID_BYTES: usize = 128;
/// The missing ids come back in a header, which must stay under a few KiB.
const IDS_PER_HOLD: usize = 32;

/// Geometry that a daemon has accepted.
pub(crate) struct Content {
    pub id: String,
    pub triangle_count: u64,
    /// In world space.
    pub bounds: Option<Bounds>,
    pub origin: [f64; 3],
    pub shape: Shape,
}

pub(crate) enum Shape {
    Mesh(MeshData),
    Scene(SceneData),
}

#[derive(Clone)]
pub(crate) struct MeshData {
    pub vertices: Arc<Vec<[f32; 3]>>,
    pub faces: Arc<Vec<[u32; 3]>>,
    pub preset: Preset,
}

pub(crate) struct SceneData {
    pub meshes: Vec<Arc<Content>>,
    pub instances: Arc<Vec<Instance>>,
}

impl Content {
    /// Gives the daemon at the end of `connection` whatever it lacks of this geometry. Of a scene
    /// that is still being uploaded, that is its meshes.
    pub(super) async fn restore(&self, connection: &Connection) -> Result<(), Failure> {
        if !self.id.is_empty() && missing(connection, vec![self.id.clone()]).await?.is_empty() {
            return Ok(());
        }
        if let Shape::Scene(scene) = &self.shape {
            for meshes in scene.meshes.chunks(IDS_PER_HOLD) {
                let ids = meshes.iter().map(|mesh| mesh.id.clone()).collect();
                let missing = missing(connection, ids).await?;
                for mesh in meshes.iter().filter(|mesh| missing.contains(&mesh.id)) {
                    mesh.send_again(connection).await?;
                }
            }
        }
        if self.id.is_empty() { Ok(()) } else { self.send_again(connection).await }
    }

    async fn send_again(&self, connection: &Connection) -> Result<(), Failure> {
        if self.send(connection, None).await?.id == self.id {
            Ok(())
        } else {
            Err(Failure::Fatal(Error::malformed("the same geometry got another id")))
        }
    }

    pub(super) async fn send(
        &self,
        connection: &Connection,
        refit_of: Option<&str>,
    ) -> Result<wire::Geometry, Failure> {
        let [x, y, z] = self.origin;
        let origin = Some(Vector3 { x, y, z });
        let part_bytes = (connection.daemon.limits.unwrap_or_default().request_bytes / 2)
            .clamp(ID_BYTES as u64, PART_BYTES) as usize;
        match &self.shape {
            Shape::Mesh(mesh) => {
                connection.unary("UploadMesh", mesh.messages(origin, refit_of, part_bytes)).await
            }
            Shape::Scene(scene) => {
                connection.unary("UploadScene", scene.messages(origin, part_bytes)).await
            }
        }
    }
}

impl MeshData {
    fn messages(
        &self,
        origin: Option<Vector3>,
        refit_of: Option<&str>,
        part_bytes: usize,
    ) -> Vec<UploadMeshRequest> {
        let faces = if refit_of.is_some() { &Arc::default() } else { &self.faces };
        let header = Some(MeshHeader {
            vertex_count: self.vertices.len() as u64,
            face_count: faces.len() as u64,
            origin,
            preset: if self.preset == Preset::Fast {
                BuildPreset::Fast
            } else {
                BuildPreset::Default
            }
            .into(),
            refit_of: refit_of.unwrap_or_default().to_owned(),
        });
        let empty = UploadMeshRequest::default;
        let mut messages = vec![UploadMeshRequest { header, ..empty() }];
        let vertices = parts(&self.vertices, part_bytes);
        messages.extend(vertices.map(|vertices| UploadMeshRequest { vertices, ..empty() }));
        messages
            .extend(parts(faces, part_bytes).map(|faces| UploadMeshRequest { faces, ..empty() }));
        messages
    }
}

impl SceneData {
    fn messages(&self, origin: Option<Vector3>, part_bytes: usize) -> Vec<UploadSceneRequest> {
        let header = Some(SceneHeader { instance_count: self.instances.len() as u64, origin });
        let empty = UploadSceneRequest::default;
        let mut messages = vec![UploadSceneRequest { header, ..empty() }];
        messages.extend(self.meshes.chunks(part_bytes / ID_BYTES).map(|meshes| {
            UploadSceneRequest {
                mesh_ids: meshes.iter().map(|mesh| mesh.id.clone()).collect(),
                ..empty()
            }
        }));
        let instances = parts(&self.instances, part_bytes);
        messages.extend(instances.map(|instances| UploadSceneRequest { instances, ..empty() }));
        messages
    }
}

/// Takes a hold on those of `ids` that the daemon has, and returns the others.
async fn missing(connection: &Connection, asked: Vec<String>) -> Result<Vec<String>, Failure> {
    match connection.unary("Hold", [HoldRequest { ids: asked.clone() }]).await {
        Err(Failure::Missing { ids, .. }) => Ok(if ids.is_empty() { asked } else { ids }),
        held => held.map(|()| Vec::new()),
    }
}

/// An array's bytes in parts, without a copy.
fn parts<T: Pod + Send + Sync>(
    array: &Arc<Vec<T>>,
    part_bytes: usize,
) -> impl Iterator<Item = Bytes> {
    struct Owner<T>(Arc<Vec<T>>);
    impl<T: Pod> AsRef<[u8]> for Owner<T> {
        fn as_ref(&self) -> &[u8] {
            bytemuck::cast_slice(&self.0)
        }
    }
    let mut rest = Bytes::from_owner(Owner(array.clone()));
    std::iter::from_fn(move || {
        (!rest.is_empty()).then(|| rest.split_to(part_bytes.min(rest.len())))
    })
}
