//! Receiving and checking a scene.

use std::sync::Arc;

use bytemuck::bytes_of;
use raycastd_model::{
    Instance,
    geometry::{Bounds, invert},
};
use raycastd_proto::wire::UploadSceneRequest;
use tonic::{Status, Streaming};

use super::{
    Content, Geometry, Shape, Store,
    array::PartialArray,
    geometry::{check_count, checked_origin, content_id},
};
use crate::{
    error::{Error, Result, require},
    sync::offload,
};

/// What an id in a list takes beside its characters.
const ID_OVERHEAD: usize = size_of::<String>() + size_of::<Arc<Geometry>>();

pub async fn receive_scene(
    store: &Store,
    client: &str,
    mut stream: Streaming<UploadSceneRequest>,
) -> Result<Content, Status> {
    let mut next = stream.message().await?;
    let header = next.as_mut().and_then(|first| first.header.take());
    let header =
        header.ok_or_else(|| Error::invalid("header", "missing from the first message"))?;
    let limit = ("max-instances", store.limits.scene_instances);
    check_count("header.instance_count", header.instance_count, Some(limit))?;
    let origin = checked_origin(header.origin)?;

    let instance_bytes = header.instance_count * size_of::<Instance>() as u64;
    let mut charge = store.reserve(client, instance_bytes)?;
    let mut instances = PartialArray::new("instances", charge.split(instance_bytes))?;
    let mut ids = Vec::new();
    while let Some(part) = next {
        require(part.header.is_none(), "header", "only the first message may have one")?;
        let id_bytes: usize = part.mesh_ids.iter().map(|id| id.len() + ID_OVERHEAD).sum();
        charge.grow_to(charge.bytes() + id_bytes as u64)?;
        ids.extend(part.mesh_ids);
        instances = offload(part.instances.len() as u64, move || {
            instances.append(&part.instances).map(|()| instances)
        })
        .await?;
        next = stream.message().await?;
    }
    let mut instances = instances.finish()?;
    let (meshes, missing) = store.get_all(ids);
    missing?;
    if let Some(index) = meshes.iter().position(|mesh| matches!(mesh.shape, Shape::Scene { .. })) {
        return Err(
            Error::invalid(format!("mesh_ids[{index}]"), "names a scene, not a mesh").into()
        );
    }

    let host_bytes = instance_bytes + charge.bytes();
    let content = offload(host_bytes, move || {
        let ids = meshes.iter().map(|mesh| mesh.id.as_bytes());
        let parts = [bytes_of(&origin), instances.bytes()].into_iter().chain(ids);
        let id = content_id("raycastd.v1 scene", parts);
        let (triangle_count, bounds) = place(instances.elements_mut(), &meshes, origin)?;
        let shape = Shape::Scene { meshes, instances: Arc::new(instances) };
        Ok(Content { id, shape, origin, bounds, triangle_count, host_bytes, _records: charge })
    });
    Ok(content.await?)
}

/// Makes each transform map its mesh's stored coordinates to the scene's, and checks it. Gives
/// the scene's triangle count and bounds.
fn place(
    instances: &mut [Instance],
    meshes: &[Arc<Geometry>],
    origin: [f64; 3],
) -> Result<(u64, Option<Bounds>)> {
    let (mut triangle_count, mut bounds) = (0, None);
    for (index, instance) in instances.iter_mut().enumerate() {
        let refuse = |problem: &str| Error::invalid(format!("instances[{index}]"), problem);
        let mesh = meshes.get(instance.mesh as usize).ok_or_else(|| {
            refuse(&format!("mesh {} is out of range for {} ids", instance.mesh, meshes.len()))
        })?;
        // The large terms cancel here, in f64, before anything is rounded to f32.
        for (row, origin) in instance.transform.iter_mut().zip(origin) {
            row[3] = (0..3).fold(row[3] - origin, |sum, k| row[k].mul_add(mesh.origin[k], sum));
        }
        invert(&instance.transform).map_err(refuse)?;
        triangle_count += mesh.triangle_count;
        let placed = mesh.bounds.map(|bounds| bounds.transformed(&instance.transform));
        bounds = bounds.into_iter().chain(placed).reduce(Bounds::union);
    }
    Ok((triangle_count, bounds))
}
