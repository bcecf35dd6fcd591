//! Receiving and checking a mesh.

use std::sync::Arc;

use bytemuck::bytes_of;
use raycastd_backend::Key;
use raycastd_model::{
    Preset,
    geometry::{Bounds, check_mesh},
};
use raycastd_proto::wire::{BuildPreset, MeshHeader, UploadMeshRequest};
use tonic::{Status, Streaming};

use super::{
    Array, Content, Shape, Store,
    array::PartialArray,
    geometry::{check_count, checked_origin, content_id},
};
use crate::{
    error::{Error, Result, require},
    sync::offload,
};

/// Of a vertex, and of a face.
const ELEMENT_BYTES: u64 = 12;

/// What a refit takes from the mesh that it deforms.
struct Base {
    key: Key,
    faces: Arc<Array>,
    preset: Preset,
}

pub async fn receive_mesh(
    store: &Store,
    client: &str,
    mut stream: Streaming<UploadMeshRequest>,
) -> Result<Content, Status> {
    let mut next = stream.message().await?;
    let header = next.as_mut().and_then(|first| first.header.take());
    let header =
        header.ok_or_else(|| Error::invalid("header", "missing from the first message"))?;
    check_count("header.vertex_count", header.vertex_count, None)?;
    let limit = ("max-triangles", store.limits.mesh_triangles);
    check_count("header.face_count", header.face_count, Some(limit))?;
    let origin = checked_origin(header.origin)?;
    let preset = match BuildPreset::try_from(header.preset) {
        Ok(BuildPreset::Default) => Preset::Default,
        Ok(BuildPreset::Fast) => Preset::Fast,
        Err(unknown) => return Err(Error::invalid("header.preset", unknown).into()),
    };
    let base = find_base(store, client, &header)?;

    let sizes = [header.vertex_count, header.face_count].map(|count| count * ELEMENT_BYTES);
    let mut charge = store.reserve(client, sizes.iter().sum())?;
    let host_bytes = charge.bytes();
    let mut vertices = PartialArray::new("vertices", charge.split(sizes[0]))?;
    let mut faces = PartialArray::new("faces", charge.split(sizes[1]))?;
    while let Some(part) = next {
        require(part.header.is_none(), "header", "only the first message may have one")?;
        (vertices, faces) = offload((part.vertices.len() + part.faces.len()) as u64, move || {
            vertices.append(&part.vertices)?;
            faces.append(&part.faces)?;
            Ok((vertices, faces))
        })
        .await?;
        next = stream.message().await?;
    }
    let (vertices, faces) = (Arc::new(vertices.finish()?), Arc::new(faces.finish()?));
    let (faces, preset, base) = match base {
        Some(base) => (base.faces, base.preset, Some(base.key)),
        None => (faces, preset, None),
    };

    let bytes = (vertices.bytes().len() + faces.bytes().len()) as u64;
    let content = offload(bytes, move || {
        let fast = [u8::from(matches!(preset, Preset::Fast))];
        let parts = [bytes_of(&origin), &fast, vertices.bytes(), faces.bytes()];
        Ok(Content {
            bounds: checked_bounds(vertices.elements(), faces.elements())?,
            id: content_id("raycastd.v1 mesh", parts),
            triangle_count: faces.bytes().len() as u64 / ELEMENT_BYTES,
            shape: Shape::Mesh { vertices, faces, preset, base },
            origin,
            host_bytes,
            _records: charge,
        })
    });
    Ok(content.await?)
}

fn find_base(store: &Store, client: &str, header: &MeshHeader) -> Result<Option<Base>> {
    if header.refit_of.is_empty() {
        return Ok(None);
    }
    require(header.face_count == 0, "header.face_count", "must be zero in a refit")?;
    let base = store.get(client, &header.refit_of)?;
    let Shape::Mesh { vertices, faces, preset, .. } = &base.shape else {
        return Err(Error::invalid("header.refit_of", "names a scene, not a mesh"));
    };
    let (sent, count) = (header.vertex_count, vertices.bytes().len() as u64 / ELEMENT_BYTES);
    let problem = format_args!("{sent} vertices cannot refit a mesh of {count}");
    require(sent == count, "header.vertex_count", problem)?;
    Ok(Some(Base { key: base.key.get(), faces: faces.clone(), preset: *preset }))
}

/// Checks every element, and gives the bounds of the vertices that faces use.
fn checked_bounds(vertices: &[[f32; 3]], faces: &[[u32; 3]]) -> Result<Option<Bounds>> {
    check_mesh(vertices, faces)?;
    let mut used = vec![false; vertices.len()];
    faces.as_flattened().iter().for_each(|&index| used[index as usize] = true);
    Ok(Bounds::of(
        vertices.iter().zip(used).filter(|(_, used)| *used).map(|(v, _)| v.map(f64::from)),
    ))
}
