//! A mesh with new vertices in the shape of an old tree.

use raycastd_backend::{Error, Result};
use raycastd_gpu::Location;
use raycastd_kernels::{REFIT, constants::WIDTH, layout::QUAD_BYTES, params::RefitParams};
use raycastd_model::require;

use super::{
    builder::{Builder, cost_of},
    faces::Faces,
};
use crate::{
    Geometry,
    geometry::{Kind, Tree},
    gpu::Gpu,
};

/// A refitted tree that costs this many times what it did when built is built again.
const MAX_DECAY: f64 = 1.5;
const BOX_BYTES: u64 = 24;

pub(crate) fn refit(
    gpu: &mut Gpu,
    base: &Geometry,
    vertices: &[[f32; 3]],
    faces: &[[u32; 3]],
) -> Result<Geometry> {
    let Kind::Mesh { face_count, preset, .. } = base.0.kind else {
        return Err(Error::Invalid("only a mesh can be refitted".into()));
    };
    require(faces.len() == face_count, "faces", "a refit has as many as its base")?;
    let (mut builder, faces) = Faces::upload(gpu, vertices, faces)?;
    let tree =
        base.0.tree.as_ref().map(|old| reshape(&mut builder, old, &faces)).transpose()?.flatten();
    if tree.is_none() {
        return faces.build(builder, preset);
    }
    Ok(Geometry::new(tree, Kind::Mesh { face_count, preset, refitted: true }, builder.nanos))
}

/// None if the tree has decayed, or lacks a face that had no area and now has some.
fn reshape(builder: &mut Builder, old: &Tree, faces: &Faces) -> Result<Option<Tree>> {
    let memory = builder.gpu.allocate(old.memory.size(), Location::Device)?;
    let boxes = builder.array(old.node_count(), BOX_BYTES)?;
    let first_cell = u64::from(old.first_cell) * QUAD_BYTES;
    let cell_bytes = memory.size() - first_cell;
    faces.survey(builder)?;
    builder
        .list
        .copy(&old.memory.part(first_cell, cell_bytes), &memory.part(first_cell, cell_bytes));
    for level in old.levels.iter().rev() {
        let node_count = level.end - level.start;
        builder.pass(&REFIT, node_count * WIDTH, |access, survey| RefitParams {
            survey: access.write(survey),
            vertices: access.read(&faces.vertices),
            faces: access.read(&faces.indices),
            old_tree: access.read(&old.memory),
            tree: access.write(&memory),
            boxes: access.write(&boxes),
            first_node: level.start,
            node_count,
        })?;
    }
    let survey = builder.read_survey()?;
    let is_whole = survey.live_faces > 0 && survey.refitted_faces == survey.live_faces;
    let is_sound = is_whole && cost_of(&survey) <= MAX_DECAY * old.built_cost;
    Ok(is_sound.then(|| Tree { memory, ..old.clone() }))
}
