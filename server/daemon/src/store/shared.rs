//! Geometry that is made from a client's shared memory: a template, and what fills it.

use std::sync::Arc;

use raycastd_backend::Filling;
use raycastd_proto::SHARED_ID_PREFIX;

use super::{Content, Geometry, Shape, SharedRegion, Store};
use crate::{
    budget::Charge,
    error::{Result, require},
};

const MAX_ID_BYTES: usize = 64;

impl Store {
    /// A template, which no id names.
    pub(super) fn template(
        &self,
        shape: Shape,
        triangle_count: u64,
        regions: Vec<Arc<SharedRegion>>,
        charge: Charge,
    ) -> Arc<Geometry> {
        self.unlisted(Content {
            triangle_count,
            regions,
            ..Content::new(String::new(), shape, charge)
        })
    }

    /// The template that refits of `base` share.
    pub(super) fn template_of(&self, client: &str, base: &Geometry) -> Result<Arc<Geometry>> {
        let shape = match &base.shape {
            Shape::Filled { parts, .. } => return Ok(parts[0].clone()),
            Shape::Mesh { vertices, faces, materials, preset, .. } => {
                let vertex_count = vertices.elements::<[f32; 3]>().len() as u32;
                Shape::MeshTemplate {
                    faces: faces.clone(),
                    materials: materials.clone(),
                    view: None,
                    vertex_count,
                    preset: *preset,
                }
            }
            Shape::Scene { instances, worlds, .. } => {
                Shape::scene_template(instances.clone(), worlds.clone())
            }
            Shape::MeshTemplate { .. } | Shape::SceneTemplate { .. } => {
                unreachable!("no id names a template")
            }
        };
        let charge = self.reserve(client, 0)?;
        Ok(base
            .template
            .get_or_init(|| self.template(shape, base.triangle_count, Vec::new(), charge))
            .clone())
    }
}

/// `parts` are a template and then a scene's meshes. The filling reads `regions`.
pub(super) fn filled(
    id: String,
    parts: Vec<Arc<Geometry>>,
    filling: Filling,
    mut regions: Vec<Arc<SharedRegion>>,
    charge: Charge,
) -> Result<Content> {
    let problem =
        format_args!("expected {SHARED_ID_PREFIX:?} and more, in up to {MAX_ID_BYTES} bytes");
    require(id.starts_with(SHARED_ID_PREFIX) && id.len() <= MAX_ID_BYTES, "header.id", problem)?;
    regions.extend(parts.iter().flat_map(|part| part.regions.iter().cloned()));
    regions.sort_unstable_by_key(|region| region.key.get());
    regions.dedup_by_key(|region| region.key.get());
    let (origin, triangle_count) = match (&filling, &parts[0].shape) {
        (Filling::Scene { frame, .. }, Shape::SceneTemplate { uses, .. }) => {
            let count = parts.len() - 1;
            let last = uses.last_key_value().map(|(&mesh, _)| mesh as usize);
            let problem = format_args!("an instance's mesh is out of range for {count} ids");
            require(last.is_none_or(|last| last < count), "mesh_ids", problem)?;
            let triangles =
                uses.iter().map(|(&mesh, uses)| uses * parts[1 + mesh as usize].triangle_count);
            (frame.origin, triangles.sum())
        }
        (&Filling::Mesh { origin, .. }, _) => (origin, parts[0].triangle_count),
        _ => unreachable!("a scene's filling has a scene's template"),
    };
    let slice_sizes = parts[0].slice_sizes.clone();
    Ok(Content {
        origin,
        triangle_count,
        regions,
        slice_sizes,
        ..Content::new(id, Shape::Filled { parts, filling }, charge)
    })
}
