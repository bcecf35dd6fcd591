//! Receiving and checking a scene.

use std::sync::Arc;

use bytemuck::bytes_of;
use futures_util::{Stream, TryStreamExt};
use prost::Message;
use raycastd_backend::Filling;
use raycastd_model::{INSTANCES_A_TASK, Instance, SceneFrame, check_worlds, geometry::Bounds};
use raycastd_proto::{
    views::take_placement,
    wire::{SceneHeader, UploadSceneRequest},
};
use rayon::prelude::*;
use tonic::Status;

use super::{
    Array, Content, Geometry, Shape,
    array::PartialArray,
    geometry::{check_count, checked_origin, content_id},
    shared::filled,
    uploader::Uploader,
};
use crate::{
    budget::Charge,
    error::{Error, Result, require},
    sync::offload,
};

/// What an id in a list takes beside its characters.
const ID_OVERHEAD: usize = size_of::<String>() + size_of::<Arc<Geometry>>();
/// The most placements in a scene. Each is a dispatch or more.
const MAX_PLACEMENTS: usize = 4096;

/// What the stream brought.
struct Received {
    meshes: Vec<Arc<Geometry>>,
    instances: Arc<Array>,
    worlds: Arc<Array>,
    charge: Charge,
}

pub async fn receive_scene(
    uploader: Uploader<'_>,
    mut stream: impl Stream<Item = Result<UploadSceneRequest, Status>> + Unpin,
) -> Result<Content, Status> {
    let Uploader { store, client, .. } = uploader;
    let mut next = stream.try_next().await?;
    let header = next.as_mut().and_then(|first| first.header.take());
    let header =
        header.ok_or_else(|| Error::invalid("header", "missing from the first message"))?;
    let limit = ("max-instances", store.limits.scene_instances);
    check_count("header.instance_count", header.instance_count, Some(limit))?;
    let origin = checked_origin(header.origin)?;

    let sizes = [size_of::<Instance>() as u64, 4 * u64::from(header.has_worlds)]
        .map(|size| size * header.instance_count);
    let mut charge =
        store.reserve(client, sizes.iter().sum::<u64>() + header.encoded_len() as u64)?;
    let mut instances = PartialArray::new("instances", charge.split(sizes[0]))?;
    let mut worlds = PartialArray::new("worlds", charge.split(sizes[1]))?;
    let mut ids = Vec::new();
    while let Some(part) = next {
        require(part.header.is_none(), "header", "only the first message may have one")?;
        let id_bytes: usize = part.mesh_ids.iter().map(|id| id.len() + ID_OVERHEAD).sum();
        charge.grow_to(charge.bytes() + id_bytes as u64)?;
        ids.extend(part.mesh_ids);
        (instances, worlds) =
            offload((part.instances.len() + part.worlds.len()) as u64, move || {
                instances.append(&part.instances)?;
                worlds.append(&part.worlds)?;
                Ok((instances, worlds))
            })
            .await?;
        next = stream.try_next().await?;
    }
    let (instances, worlds) = (Arc::new(instances.finish()?), Arc::new(worlds.finish()?));
    let unchecked = worlds.clone();
    offload(sizes[1], move || Ok(check_worlds(unchecked.elements())?)).await?;
    let (meshes, missing) = store.get_all(client, ids);
    missing?;
    if let Some(index) = meshes.iter().position(|mesh| !mesh.shape.is_mesh()) {
        return Err(
            Error::invalid(format!("mesh_ids[{index}]"), "names a scene, not a mesh").into()
        );
    }

    let host_bytes = sizes.iter().sum::<u64>() + charge.bytes();
    let received = Received { meshes, instances, worlds, charge };
    if !header.id.is_empty() {
        return Ok(Content { host_bytes, ..shared(uploader, header, origin, received)? });
    }
    let needs_id = received.meshes.iter().any(|mesh| mesh.is_shared())
        || !header.placements.is_empty()
        || !header.refit_of.is_empty()
        || header.merged.is_some();
    require(!needs_id, "header.id", "shared meshes, placements, refit_of and merged need it")?;
    let slice_sizes =
        store.get(client, &header.like).map(|like| like.slice_sizes.clone()).unwrap_or_default();
    let frame = frame(&header, origin, &received.meshes);
    let content = offload(host_bytes, move || hashed(received, frame)).await?;
    Ok(Content { host_bytes, slice_sizes, ..content })
}

fn frame(header: &SceneHeader, origin: [f64; 3], meshes: &[Arc<Geometry>]) -> SceneFrame {
    let mesh_origins = meshes.iter().map(|mesh| mesh.origin).collect();
    SceneFrame { origin, mesh_origins, hides_invalid: header.hides_invalid }
}

/// What some instances add up to.
#[derive(Default)]
struct Totals {
    triangle_count: u64,
    bounds: Option<Bounds>,
    hides: bool,
}

impl Totals {
    fn of(
        first: usize,
        instances: &[Instance],
        meshes: &[Arc<Geometry>],
        frame: &SceneFrame,
    ) -> Result<Self> {
        (first..).zip(instances).try_fold(Self::default(), |all, (index, &given)| {
            let placed = frame.place(index, given)?;
            let mesh = &meshes[given.mesh as usize];
            let bounds =
                mesh.bounds.zip(placed).map(|(own, placed)| own.transformed(&placed.transform));
            Ok(all.with(Self {
                triangle_count: mesh.triangle_count,
                bounds,
                hides: placed.is_none(),
            }))
        })
    }

    fn with(self, other: Self) -> Self {
        Self {
            triangle_count: self.triangle_count + other.triangle_count,
            bounds: self.bounds.into_iter().chain(other.bounds).reduce(Bounds::union),
            hides: self.hides || other.hides,
        }
    }
}

/// Checks every instance, and names the scene by its content.
fn hashed(
    Received { meshes, instances, worlds, charge }: Received,
    frame: SceneFrame,
) -> Result<Content> {
    let tasks = instances.elements::<Instance>().par_chunks(INSTANCES_A_TASK).enumerate();
    let totals =
        tasks.map(|(task, part)| Totals::of(task * INSTANCES_A_TASK, part, &meshes, &frame));
    // In order, so that the error names the first invalid instance.
    let mut totals = totals.collect::<Vec<_>>().into_iter();
    let Totals { triangle_count, bounds, hides } =
        totals.try_fold(Totals::default(), |all, part| part.map(|part| all.with(part)))?;
    // A scene with neither worlds nor hidden instances keeps the id that earlier releases gave it.
    let (kind, worlds_part) = match worlds.bytes() {
        [] if !hides => ("raycastd.v1 scene", None),
        worlds => ("raycastd.v1 scene with worlds", Some(worlds)),
    };
    let ids = meshes.iter().map(|mesh| mesh.id.as_bytes());
    let (origin, parts) = (frame.origin, [bytes_of(&frame.origin), instances.bytes()]);
    let id = content_id(kind, parts.into_iter().chain(worlds_part).chain(ids));
    let shape = Shape::Scene { meshes, instances, worlds, frame };
    Ok(Content { origin, bounds, triangle_count, ..Content::new(id, shape, charge) })
}

fn shared(
    uploader: Uploader,
    header: SceneHeader,
    origin: [f64; 3],
    received: Received,
) -> Result<Content> {
    let (Uploader { store, client, .. }, Received { mut meshes, instances, worlds, mut charge }) =
        (uploader, received);
    let template = if header.refit_of.is_empty() {
        store.template(Shape::scene_template(instances, worlds), 0, Vec::new(), charge.split(0))
    } else {
        require(header.instance_count == 0, "header.instance_count", "must be zero in a refit")?;
        let base = store.get(client, &header.refit_of)?;
        require(!base.shape.is_mesh(), "header.refit_of", "names a mesh, not a scene")?;
        if meshes.is_empty() {
            meshes = base.shape.parts()[usize::from(base.is_shared())..].to_vec();
        }
        store.template_of(client, &base)?
    };
    let Shape::SceneTemplate { instances, .. } = &template.shape else {
        unreachable!("a scene has a scene's template")
    };
    let (count, frame) =
        (instances.elements::<Instance>().len() as u32, frame(&header, origin, &meshes));
    let problem = format_args!("more than {MAX_PLACEMENTS}");
    require(header.placements.len() <= MAX_PLACEMENTS, "header.placements", problem)?;
    let (mut placements, mut regions, mut placed) = (Vec::new(), Vec::new(), 0);
    for placement in header.placements {
        let placement = take_placement(placement)?;
        placed += u64::from(placement.check(count, |range| range.length)?);
        placements.push(
            placement
                .try_map(|range| uploader.resolve("header.placements", range, &mut regions))?,
        );
    }
    let problem = "they place each instance over 64 times on average; merge them";
    require(placed <= 64 * u64::from(count), "header.placements", problem)?;
    let merged = header.merged.map(|range| uploader.resolve("header.merged", &range, &mut regions));
    let filling = Filling::Scene { placements, frame, merged: merged.transpose()? };
    meshes.insert(0, template);
    filled(header.id, meshes, filling, regions, charge)
}
