//! Receiving and checking a mesh.

use std::sync::Arc;

use bytemuck::bytes_of;
use futures_util::{Stream, TryStreamExt};
use raycastd_backend::Filling;
use raycastd_model::{
    Element, Preset, Role,
    geometry::{Bounds, check_mesh},
    paths::check_face_materials,
};
use raycastd_proto::{
    views,
    wire::{self, BuildPreset, MeshHeader, UploadMeshRequest},
};
use tonic::Status;

use super::{
    Array, Content, Geometry, Shape,
    array::PartialArray,
    geometry::{FaceMaterials, check_count, checked_origin, content_id},
    shared::filled,
    uploader::Uploader,
};
use crate::{
    budget::Charge,
    error::{Error, Result, require},
    sync::offload,
};

/// Of a vertex, and of a face.
const ELEMENT_BYTES: u64 = 12;

pub async fn receive_mesh(
    uploader: Uploader<'_>,
    mut stream: impl Stream<Item = Result<UploadMeshRequest, Status>> + Unpin,
) -> Result<Content, Status> {
    let Uploader { store, client, .. } = uploader;
    let mut next = stream.try_next().await?;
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
    let base = find_base(uploader, &header)?;
    let is_shared = header.vertex_view.is_some();
    require(is_shared != header.id.is_empty(), "header.id", "it and vertex_view need each other")?;
    require(is_shared || header.face_view.is_none(), "header.face_view", "needs vertex_view")?;

    let arrays =
        [(header.vertex_count, &header.vertex_view), (header.face_count, &header.face_view)];
    let sizes = arrays.map(|(count, view)| if view.is_some() { 0 } else { count * ELEMENT_BYTES });
    let material_bytes = if header.has_materials { 4 * header.face_count } else { 0 };
    let mut charge = store.reserve(client, sizes.iter().sum::<u64>() + material_bytes)?;
    let host_bytes = charge.bytes();
    let mut vertices = PartialArray::new("vertices", charge.split(sizes[0]))?;
    let mut faces = PartialArray::new("faces", charge.split(sizes[1]))?;
    let mut ids = PartialArray::new("materials", charge.split(material_bytes))?;
    while let Some(part) = next {
        require(part.header.is_none(), "header", "only the first message may have one")?;
        (vertices, faces, ids) = offload(
            (part.vertices.len() + part.faces.len() + part.materials.len()) as u64,
            move || {
                vertices.append(&part.vertices)?;
                faces.append(&part.faces)?;
                ids.append(&part.materials)?;
                Ok((vertices, faces, ids))
            },
        )
        .await?;
        next = stream.try_next().await?;
    }
    let (vertices, faces) = (Arc::new(vertices.finish()?), Arc::new(faces.finish()?));
    let ids = Arc::new(ids.finish()?);
    let materials = offload(material_bytes, move || {
        Ok(FaceMaterials { count: check_face_materials(ids.elements())?, ids })
    })
    .await?;
    if is_shared {
        let content = shared(uploader, header, base, (faces, materials, preset, origin), charge)?;
        return Ok(Content { host_bytes, ..content });
    }
    let slice_sizes = base.as_ref().map(|base| base.slice_sizes.clone()).unwrap_or_default();
    let (faces, materials, preset, base) =
        match base.as_ref().map(|base| (&base.shape, base.key.get())) {
            None => (faces, materials, preset, None),
            Some((Shape::Mesh { faces, materials, preset, .. }, key)) => {
                (faces.clone(), materials.clone(), *preset, Some(key))
            }
            Some(_) => {
                return Err(
                    Error::invalid("header.vertex_view", "a shared mesh's refits need it").into()
                );
            }
        };
    let bytes = (vertices.bytes().len() + faces.bytes().len()) as u64;
    let content = offload(bytes, move || {
        let fast = [u8::from(matches!(preset, Preset::Fast))];
        let parts = [bytes_of(&origin), &fast, vertices.bytes(), faces.bytes()];
        Ok(Content {
            bounds: checked_bounds(vertices.elements(), faces.elements())?,
            id: content_id(
                "raycastd.v1 mesh",
                parts.into_iter().chain((materials.count > 1).then(|| materials.ids.bytes())),
            ),
            triangle_count: faces.bytes().len() as u64 / ELEMENT_BYTES,
            shape: Shape::Mesh { vertices, faces, materials, preset, base },
            origin,
            regions: Vec::new(),
            slice_sizes,
            host_bytes,
            _records: charge,
        })
    });
    Ok(content.await?)
}

fn find_base(uploader: Uploader, header: &MeshHeader) -> Result<Option<Arc<Geometry>>> {
    if header.refit_of.is_empty() {
        return Ok(None);
    }
    require(
        header.face_count == 0 && header.face_view.is_none(),
        "header.face_count",
        "must be zero in a refit",
    )?;
    let base = uploader.store.get(uploader.client, &header.refit_of)?;
    let count = match &base.shape {
        Shape::Mesh { vertices, .. } => vertices.bytes().len() as u64 / ELEMENT_BYTES,
        Shape::Filled { filling: Filling::Mesh { vertices, .. }, .. } => {
            vertices.length(Element::Position)
        }
        _ => return Err(Error::invalid("header.refit_of", "names a scene, not a mesh")),
    };
    let sent = header.vertex_count;
    let problem = format_args!("{sent} vertices cannot refit a mesh of {count}");
    require(sent == count, "header.vertex_count", problem)?;
    Ok(Some(base))
}

fn shared(
    uploader: Uploader,
    header: MeshHeader,
    base: Option<Arc<Geometry>>,
    (faces, materials, preset, origin): (Arc<Array>, FaceMaterials, Preset, [f64; 3]),
    mut charge: Charge,
) -> Result<Content> {
    let resolve = |name, element, view: wire::View, count: u64, regions: &mut _| {
        let view = views::take(view, name)?;
        let length = view.check(Role { name, element }, view.memory.length)?;
        require(length == count, name, format_args!("{length} elements for a count of {count}"))?;
        Ok::<_, Error>(view.with(uploader.resolve(name, &view.memory, regions)?))
    };
    let MeshHeader { id, vertex_view, face_view, vertex_count, face_count, .. } = header;
    let (mut regions, mut face_regions) = (Vec::new(), Vec::new());
    let vertex_view = vertex_view.unwrap_or_default();
    let vertices =
        resolve("header.vertex_view", Element::Position, vertex_view, vertex_count, &mut regions)?;
    let template = match base {
        Some(base) => uploader.store.template_of(uploader.client, &base)?,
        None => {
            let view = face_view.map(|view| {
                resolve("header.face_view", Element::Corners, view, face_count, &mut face_regions)
            });
            let shape = Shape::MeshTemplate {
                faces,
                materials,
                view: view.transpose()?,
                vertex_count: vertex_count as u32,
                preset,
            };
            uploader.store.template(shape, face_count, face_regions, charge.split(0))
        }
    };
    filled(id, vec![template], Filling::Mesh { vertices, origin }, regions, charge)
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
