//! Walks a glTF file's node tree.

use std::collections::HashSet;

use glam::{DAffine3, DMat4, DQuat, DVec3, DVec4};

use super::accessor::Accessors;
use super::document::{Copies, Document, Instancing, Node, item};
use crate::budget::Budget;
use crate::error::{Error, Result, cause};
use crate::{Instance, model};

/// One of the file's meshes, in world space.
pub(super) struct Placement<'a> {
    pub mesh: usize,
    pub transform: DAffine3,
    pub name: &'a str,
}

/// The meshes of the default scene, depth first. Without scenes every tree counts, and without
/// nodes every mesh.
pub(super) fn placements<'a>(
    document: &'a Document,
    accessors: &Accessors,
    budget: &mut Budget,
) -> Result<Vec<Placement<'a>>> {
    if document.nodes.is_empty() {
        let in_place = |mesh| Placement { mesh, transform: DAffine3::IDENTITY, name: "" };
        return Ok((0..document.meshes.len()).map(in_place).collect());
    }
    let visited = walk(document)?;
    for &(index, node, _) in &visited {
        let size = size_of::<Placement>() + size_of::<Instance>() + node.name().len();
        budget.spend(node.copy_count(accessors), size).map_err(in_node(index))?;
    }
    let mut placements = Vec::new();
    for (index, node, world) in visited {
        let Some(mesh) = node.mesh else { continue };
        for copy in node.copies(accessors).map_err(in_node(index))? {
            let transform = world * copy;
            if !transform.is_finite() {
                return Err(in_node(index)(cause!("its transform is not finite")));
            }
            placements.push(Placement { mesh, transform, name: node.name() });
        }
    }
    Ok(placements)
}

/// Each node, with its number and its transform to world space.
fn walk(document: &Document) -> Result<Vec<(usize, &Node, DAffine3)>> {
    let mut pending: Vec<_> =
        tops(document)?.into_iter().rev().map(|top| (top, DAffine3::IDENTITY)).collect();
    let mut seen = vec![false; document.nodes.len()];
    let mut visited = Vec::new();
    while let Some((index, parent)) = pending.pop() {
        let node = item(&document.nodes, index, "node")?;
        if std::mem::replace(&mut seen[index], true) {
            return Err(in_node(index)(cause!("it has two parents or is its own ancestor")));
        }
        let world = parent * node.transform().map_err(in_node(index))?;
        pending.extend(node.children.iter().rev().map(|&child| (child, world)));
        visited.push((index, node, world));
    }
    Ok(visited)
}

fn tops(Document { scene, scenes, nodes, .. }: &Document) -> Result<Vec<usize>> {
    if scenes.is_empty() {
        let children: HashSet<_> = nodes.iter().flat_map(|node| &node.children).collect();
        return Ok((0..nodes.len()).filter(|node| !children.contains(node)).collect());
    }
    let index = scene.unwrap_or(0);
    match &item(scenes, index, "scene")?.nodes[..] {
        [] => Err(cause!("the default scene is empty").at(format_args!("scene {index}"))),
        tops => Ok(tops.to_vec()),
    }
}

fn in_node(index: usize) -> impl Fn(Error) -> Error {
    move |error| error.at(format_args!("node {index}"))
}

impl Node {
    fn name(&self) -> &str {
        model::short_name(self.name.as_deref().unwrap_or_default())
    }

    fn transform(&self) -> Result<DAffine3> {
        let Some(matrix) = self.matrix.as_ref().map(DMat4::from_cols_array) else {
            return Ok(compose(self.translation, self.rotation, self.scale));
        };
        if !matrix.row(3).abs_diff_eq(DVec4::W, 1e-4) {
            return Err(cause!(
                "its matrix's last row is not 0 0 0 1; glTF lists columns, not rows"
            ));
        }
        Ok(DAffine3::from_mat4(matrix))
    }

    fn copy_count(&self, accessors: &Accessors) -> u64 {
        let Some(Instancing { attributes }) = &self.extensions.instancing else { return 1 };
        let Copies { translation, rotation, scale } = *attributes;
        let given = [translation, rotation, scale].into_iter().flatten();
        given.map(|accessor| accessors.count(accessor)).max().unwrap_or(1)
    }

    fn copies(&self, accessors: &Accessors) -> Result<Vec<DAffine3>> {
        let Some(Instancing { attributes }) = &self.extensions.instancing else {
            return Ok(vec![DAffine3::IDENTITY]);
        };
        let translations = attributes.translation.map_or(Ok(Vec::new()), |i| accessors.read(i))?;
        let rotations = attributes.rotation.map_or(Ok(Vec::new()), |i| accessors.read(i))?;
        let scales = attributes.scale.map_or(Ok(Vec::new()), |i| accessors.read(i))?;
        let count = self.copy_count(accessors) as usize;
        let lengths = [translations.len(), rotations.len(), scales.len()];
        if let Some(length) = lengths.into_iter().find(|length| ![0, count].contains(length)) {
            return Err(cause!("it has {count} copies, but an attribute for only {length}"));
        }
        let copy = |i| {
            compose(translations.get(i).copied(), rotations.get(i).copied(), scales.get(i).copied())
        };
        Ok((0..count).map(copy).collect())
    }
}

fn compose(
    translation: Option<[f64; 3]>,
    rotation: Option<[f64; 4]>,
    scale: Option<[f64; 3]>,
) -> DAffine3 {
    DAffine3::from_scale_rotation_translation(
        scale.map_or(DVec3::ONE, DVec3::from),
        rotation.map_or(DQuat::IDENTITY, |rotation| DQuat::from_array(rotation).normalize()),
        translation.map_or(DVec3::ZERO, DVec3::from),
    )
}
