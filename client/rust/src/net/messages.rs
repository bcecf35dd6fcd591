//! Geometry as the messages of an upload.

use std::{convert::Infallible, sync::Arc};

use bytemuck::Pod;
use bytes::Bytes;
use raycastd_model::{Preset, View};
use raycastd_proto::wire::{
    self, BuildPreset, MeshHeader, SceneHeader, UploadMeshRequest, UploadSceneRequest,
};

use super::content::{Content, MeshData, SceneData, Shape};
use crate::shared::Span;

/// More than an id takes in a message.
pub(super) const ID_BYTES: usize = 128;

pub(super) enum Messages {
    Mesh(Vec<UploadMeshRequest>),
    Scene(Vec<UploadSceneRequest>),
}

impl Content {
    /// A mesh goes without its faces if it is a refit of a root, or of the mesh `refit_of`.
    pub(super) fn messages(&self, refit_of: Option<&str>, part_bytes: usize) -> Messages {
        let id = if self.is_shared { self.id.clone() } else { String::new() };
        let refit_of =
            self.root.as_ref().map(|root| root.id.as_str()).or(refit_of).unwrap_or_default().into();
        let origin = Some(self.origin.into());
        match &self.shape {
            Shape::Mesh(mesh) => Messages::Mesh(mesh.messages(
                MeshHeader { id, refit_of, origin, ..MeshHeader::default() },
                part_bytes,
            )),
            Shape::Scene(scene) => Messages::Scene(scene.messages(
                SceneHeader { id, refit_of, origin, ..SceneHeader::default() },
                part_bytes,
            )),
        }
    }

    /// A refit of a root, for a query to carry. It has no arrays, and so is one message.
    pub fn carried(&self) -> wire::Upload {
        let geometry = match self.messages(None, usize::MAX) {
            Messages::Mesh(all) => all.into_iter().next().map(wire::upload::Geometry::Mesh),
            Messages::Scene(all) => all.into_iter().next().map(wire::upload::Geometry::Scene),
        };
        wire::Upload { geometry }
    }
}

fn named(view: &View<Span>) -> wire::View {
    view.with(view.memory.range()).into()
}

impl MeshData {
    fn messages(&self, header: MeshHeader, part_bytes: usize) -> Vec<UploadMeshRequest> {
        let has_faces = header.refit_of.is_empty();
        let preset =
            if self.preset == Preset::Fast { BuildPreset::Fast } else { BuildPreset::Default };
        let header = Some(MeshHeader {
            vertex_count: self.vertex_count(),
            face_count: if has_faces { self.face_count() } else { 0 },
            preset: preset.into(),
            has_materials: has_faces && !self.materials.is_empty(),
            vertex_view: self.vertex_view.as_ref().map(named),
            face_view: self.face_view.as_ref().filter(|_| has_faces).map(named),
            ..header
        });
        let empty = UploadMeshRequest::default;
        let mut messages = vec![UploadMeshRequest { header, ..empty() }];
        let vertices = parts(&self.vertices, part_bytes);
        messages.extend(vertices.map(|vertices| UploadMeshRequest { vertices, ..empty() }));
        let faces = parts(&self.faces, part_bytes).take_while(|_| has_faces);
        messages.extend(faces.map(|faces| UploadMeshRequest { faces, ..empty() }));
        let materials = parts(&self.materials, part_bytes).take_while(|_| has_faces);
        messages.extend(materials.map(|materials| UploadMeshRequest { materials, ..empty() }));
        messages
    }
}

impl SceneData {
    fn messages(&self, header: SceneHeader, part_bytes: usize) -> Vec<UploadSceneRequest> {
        let has_instances = header.refit_of.is_empty();
        let placements = self.placements.iter().map(|placement| {
            let Ok(placement) = placement.try_map(|span| Ok::<_, Infallible>(span.range()));
            placement.into()
        });
        let header = Some(SceneHeader {
            instance_count: if has_instances { self.instances.len() as u64 } else { 0 },
            has_worlds: has_instances && !self.worlds.is_empty(),
            hides_invalid: self.hides_invalid,
            like: self.like.clone(),
            placements: placements.collect(),
            merged: self.merged.as_ref().map(Span::range),
            ..header
        });
        let empty = UploadSceneRequest::default;
        let mut ids = self
            .meshes
            .chunks(part_bytes / ID_BYTES)
            .map(|all| all.iter().map(|mesh| mesh.id.clone()).collect());
        let mut messages = vec![UploadSceneRequest {
            header,
            mesh_ids: ids.next().unwrap_or_default(),
            ..empty()
        }];
        messages.extend(ids.map(|mesh_ids| UploadSceneRequest { mesh_ids, ..empty() }));
        if has_instances {
            let instances = parts(&self.instances, part_bytes);
            messages.extend(instances.map(|instances| UploadSceneRequest { instances, ..empty() }));
            messages.extend(
                parts(&self.worlds, part_bytes)
                    .map(|worlds| UploadSceneRequest { worlds, ..empty() }),
            );
        }
        messages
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
