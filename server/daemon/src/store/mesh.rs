//! Receiving and checking a mesh.

use std::sync::Arc;

use bytemuck::bytes_of;
use raycastd_engine::Preset;
use raycastd_proto::v1::{BuildPreset, MeshHeader, UploadMeshRequest};
use tonic::{Status, Streaming};

use super::{
    Array, Content, Shape,
    array::Arriving,
    geometry::{Bounds, check_count, checked_origin, content_id},
};
use crate::{
    clients::Client,
    error::{Error, Result, known, require},
    state::State,
    sync::offload,
    worker::Key,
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
    state: &State,
    client: &Client,
    mut stream: Streaming<UploadMeshRequest>,
) -> Result<Content, Status> {
    let mut next = stream.message().await?;
    let header = next.as_mut().and_then(|first| first.header.take());
    let header =
        header.ok_or_else(|| Error::invalid("header", "missing from the first message"))?;
    check_count("header.vertex_count", header.vertex_count, None)?;
    let limit = ("max-triangles", state.limits.mesh_triangles);
    check_count("header.face_count", header.face_count, Some(limit))?;
    let origin = checked_origin(header.origin)?;
    let preset = match known(header.preset, "header.preset")? {
        BuildPreset::Default => Preset::Default,
        BuildPreset::Fast => Preset::Fast,
    };
    let base = find_base(state, client, &header)?;

    let sizes = [header.vertex_count, header.face_count].map(|count| count * ELEMENT_BYTES);
    let mut charge = state.store.reserve(state, client, sizes.iter().sum())?;
    let host_bytes = charge.bytes();
    let mut vertices = Arriving::new("vertices", charge.split(sizes[0]))?;
    let mut faces = Arriving::new("faces", charge.split(sizes[1]))?;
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

fn find_base(state: &State, client: &Client, header: &MeshHeader) -> Result<Option<Base>> {
    if header.refit_of.is_empty() {
        return Ok(None);
    }
    require(header.face_count == 0, "header.face_count", "must be zero in a refit")?;
    let base = state.store.get(&client.id, &header.refit_of)?;
    let Shape::Mesh { vertices, faces, preset, .. } = &base.shape else {
        return Err(Error::invalid("header.refit_of", "names a scene, not a mesh"));
    };
    let (sent, count) = (header.vertex_count, vertices.bytes().len() as u64 / ELEMENT_BYTES);
    let problem = format_args!("{sent} vertices cannot refit a mesh of {count}");
    require(sent == count, "header.vertex_count", problem)?;
    Ok(Some(Base { key: base.tenancy.key, faces: faces.clone(), preset: *preset }))
}

/// Checks every element, and gives the bounds of the vertices that faces use.
fn checked_bounds(vertices: &[[f32; 3]], faces: &[[u32; 3]]) -> Result<Option<Bounds>> {
    if let Some(index) = vertices.as_flattened().iter().position(|value| !value.is_finite()) {
        let (vertex, value) = (index / 3, vertices[index / 3]);
        return Err(Error::invalid(
            format!("vertices[{vertex}]"),
            format!("{value:?} is not finite"),
        ));
    }
    let mut used = vec![false; vertices.len()];
    for (corner, &index) in faces.as_flattened().iter().enumerate() {
        *used.get_mut(index as usize).ok_or_else(|| {
            let problem = format!("index {index} is out of range for {} vertices", vertices.len());
            Error::invalid(format!("faces[{}]", corner / 3), problem)
        })? = true;
    }
    let points = vertices.iter().zip(used).filter(|(_, used)| *used).map(|(v, _)| v.map(f64::from));
    Ok(points.map(|point| Bounds { min: point, max: point }).reduce(Bounds::union))
}
