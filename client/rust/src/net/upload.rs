//! Geometry as it travels, kept so that it can travel again.

use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;
use futures_util::stream;
use raycastd_proto::{
    Instance,
    v1::{
        self, BuildPreset, HoldRequest, MeshHeader, SceneHeader, UploadMeshRequest,
        UploadSceneRequest, Vector3,
    },
};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::{Connection, Failure, Session};
use crate::{Error, Result, origin::absolute};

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
    pub bounds: Option<[[f64; 3]; 2]>,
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
    pub preset: BuildPreset,
}

pub(crate) struct SceneData {
    pub meshes: Vec<Arc<Content>>,
    pub instances: Arc<Vec<Instance>>,
}

/// Uploads new geometry. A mesh with the faces of `refit_of` goes without them if it can.
pub(crate) async fn upload(
    session: Arc<Session>,
    shape: Shape,
    origin: [f64; 3],
    mut refit_of: Option<String>,
) -> Result<Content> {
    let unnamed = Content { id: String::new(), triangle_count: 0, bounds: None, origin, shape };
    let mut attempts = session.attempts(Some(&unnamed));
    let geometry = loop {
        let connection = attempts.connection().await?;
        match unnamed.send(&connection, refit_of.as_deref()).await {
            Ok(geometry) => break geometry,
            Err(status) if status.code() == Code::NotFound && refit_of.is_some() => refit_of = None,
            Err(status) => attempts.recover(connection, status.into()).await?,
        }
    };
    drop(attempts);
    let corner = |Vector3 { x, y, z }| absolute([x, y, z], origin);
    let bounds = geometry.bounds_min.zip(geometry.bounds_max);
    Ok(Content {
        id: geometry.id,
        triangle_count: geometry.triangle_count,
        bounds: bounds.map(|(low, high)| [corner(low), corner(high)]),
        ..unnamed
    })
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

    async fn send(
        &self,
        connection: &Connection,
        refit_of: Option<&str>,
    ) -> Result<v1::Geometry, Status> {
        let [x, y, z] = self.origin;
        let origin = Some(Vector3 { x, y, z });
        let part_bytes = part_bytes(connection);
        let mut rpc = connection.rpc();
        let response = match &self.shape {
            Shape::Mesh(mesh) => {
                rpc.upload_mesh(stream::iter(mesh.messages(origin, refit_of, part_bytes))).await
            }
            Shape::Scene(scene) => {
                rpc.upload_scene(stream::iter(scene.messages(origin, part_bytes))).await
            }
        };
        Ok(response?.into_inner())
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
            preset: self.preset.into(),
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
async fn missing(connection: &Connection, ids: Vec<String>) -> Result<Vec<String>, Status> {
    match connection.rpc().hold(HoldRequest { ids: ids.clone() }).await {
        Ok(_) => Ok(Vec::new()),
        Err(status) if status.code() == Code::NotFound => {
            Ok(status.get_details_precondition_failure().map_or(ids, |details| {
                details.violations.into_iter().map(|violation| violation.subject).collect()
            }))
        }
        Err(status) => Err(status),
    }
}

fn part_bytes(connection: &Connection) -> usize {
    (connection.daemon.request_bytes / 2).clamp(ID_BYTES as u64, PART_BYTES) as usize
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
