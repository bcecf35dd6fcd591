//! New vertices or instances in the shape of an old tree.

use raycastd_backend::{Error, Result};
use raycastd_gpu::{Location, Span};
use raycastd_kernels::{
    REFIT,
    constants::{GROUP_SIZE, WIDTH},
    layout::LEAF_BYTES,
    params::RefitParams,
};
use raycastd_model::require;

use super::{
    builder::{Builder, cost_of},
    faces::Faces,
};
use crate::{
    Geometry,
    geometry::{Kind, Tree},
    gpu::{Gpu, groups_of},
};

/// A refitted tree that costs this many times what it did when built is built again.
pub(crate) const MAX_DECAY: f64 = 1.5;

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
        base.0.tree.as_ref().map(|old| refitted(&mut builder, old, &faces)).transpose()?.flatten();
    if tree.is_none() {
        return faces.build(builder, preset);
    }
    Ok(Geometry::new(tree, Kind::Mesh { face_count, preset, refitted: true }, builder.nanos))
}

/// None if the tree has decayed, or lacks a face that had no area and now has some.
fn refitted(builder: &mut Builder, old: &Tree, faces: &Faces) -> Result<Option<Tree>> {
    let new = old.moved_to(builder.gpu.allocate(old.whole.size(), Location::Device)?);
    faces.survey(builder)?;
    reshape(builder, [old, &new], false, [&faces.vertices, &faces.indices])?;
    let survey = builder.read_survey()?;
    let is_whole = survey.live_faces > 0 && survey.refitted_faces == survey.live_faces;
    Ok((is_whole && cost_of(&survey) <= MAX_DECAY * old.built_cost).then_some(new))
}

/// Adds the passes that write the `new` tree, from a mesh's vertices and faces or from a scene's
/// instances and their leaves. They write its cost and its live faces to the survey, which must
/// hold the items' bounds or zeros.
pub(crate) fn reshape(
    builder: &mut Builder,
    [old, new]: [&Tree; 2],
    is_scene: bool,
    [items, faces]: [&Span; 2],
) -> Result<()> {
    let subtrees = builder.gpu.array(old.node_count(), LEAF_BYTES)?;
    let pipeline = builder.gpu.pipelines.get(&REFIT, &[is_scene.into()])?;
    if is_scene {
        builder.list.copy(&old.tail(), &new.tail());
    }
    for level in old.levels.iter().rev() {
        let node_count = level.end - level.start;
        let groups = groups_of((node_count * WIDTH).into(), GROUP_SIZE);
        builder.list.dispatch(&pipeline, groups, |access| {
            access.write(&new.bounds());
            RefitParams {
                // Only the root has a use for it, so the first level need not wait for the survey.
                survey: if level.start == 0 { access.write(&builder.survey) } else { 0 },
                items: access.read(items),
                faces: access.read(faces),
                old_tree: access.read(&old.memory),
                tree: access.write(&new.memory),
                subtrees: access.write(&subtrees),
                first_node: level.start,
                node_count,
            }
        });
    }
    Ok(())
}
