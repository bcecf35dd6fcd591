//! A mesh with new vertices in the shape of an old tree.

use raycastd_gpu::{Error, Location, Result};
use raycastd_kernels::{REFIT, constants::WIDTH, layout::QUAD_BYTES, params::RefitParams};

use super::{
    mesh::Faces,
    site::{Site, cost_of},
};
use crate::{
    Geometry,
    geometry::{Kind, Tree},
    require,
    workshop::Workshop,
};

/// A refitted tree that costs this many times what it did when built is built again.
const MAX_DECAY: f64 = 1.5;
const BOX_BYTES: u64 = 24;

pub(crate) fn refit(
    shop: &mut Workshop,
    base: &Geometry,
    vertices: &[[f32; 3]],
    faces: &[[u32; 3]],
) -> Result<Geometry> {
    let Kind::Mesh { face_count, preset, .. } = base.0.kind else {
        return Err(Error::Invalid("only a mesh can be refitted".into()));
    };
    require(faces.len() == face_count, || {
        format!("a refit has {} faces, but its base has {face_count}", faces.len())
    })?;
    let (mut site, faces) = Faces::upload(shop, vertices, faces)?;
    let tree =
        base.0.tree.as_ref().map(|old| reshape(&mut site, old, &faces)).transpose()?.flatten();
    if tree.is_none() {
        return faces.build(site, preset);
    }
    Ok(Geometry::new(tree, Kind::Mesh { face_count, preset, refitted: true }, site.nanos))
}

/// None if the tree has decayed, or lacks a face that had no area and now has some.
fn reshape(site: &mut Site, old: &Tree, faces: &Faces) -> Result<Option<Tree>> {
    let memory = site.shop.allocate(old.memory.size(), Location::Device)?;
    let boxes = site.array(old.node_count(), BOX_BYTES)?;
    let first_cell = u64::from(old.first_cell) * QUAD_BYTES;
    let cell_bytes = memory.size() - first_cell;
    faces.survey(site)?;
    site.list.copy(&old.memory.part(first_cell, cell_bytes), &memory.part(first_cell, cell_bytes));
    for level in old.levels.iter().rev() {
        let node_count = level.end - level.start;
        site.pass(&REFIT, node_count * WIDTH, |access, survey| RefitParams {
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
    let survey = site.read_survey()?;
    let is_whole = survey.live_faces > 0 && survey.refitted_faces == survey.live_faces;
    let is_sound = is_whole && cost_of(&survey) <= MAX_DECAY * old.built_cost;
    Ok(is_sound.then(|| Tree { memory, ..old.clone() }))
}
