//! Walks a glTF file's node tree.

use std::collections::{HashMap, HashSet};

use glam::{DAffine3, DMat4, DQuat, DVec3, DVec4};

use super::accessor::Accessors;
use super::document::{Copies, Document, Instancing, Node, item};
use crate::error::{Error, Result, cause};
use crate::model;
use crate::placement::Placement;

/// One of the file's meshes as some nodes deform it. Each becomes a mesh of the model.
pub(super) struct Shape<'a> {
    pub mesh: usize,
    /// The node's morph weights, which replace the mesh's.
    pub weights: Option<&'a [f64]>,
    /// The node's skin and its transform.
    pub skin: Option<(usize, DAffine3)>,
}

struct Visit<'a> {
    index: usize,
    node: &'a Node,
    world: DAffine3,
    /// The name of the nearest node above that has one.
    inherited: &'a str,
}

/// The meshes of the default scene, depth first. Without scenes every tree counts, and without
/// nodes every mesh.
pub(super) fn placements<'a>(
    accessors: &Accessors<'a>,
) -> Result<(Vec<Shape<'a>>, Vec<Placement<'a>>)> {
    let document = accessors.document;
    if document.nodes.is_empty() {
        let in_place = |mesh| {
            let (transform, name) = (DAffine3::IDENTITY, mesh_name(document, mesh));
            (Shape { mesh, weights: None, skin: None }, Placement { mesh, transform, name })
        };
        return Ok((0..document.meshes.len()).map(in_place).unzip());
    }
    let mut visits = Vec::new();
    for visit in walk(document, tops(document)?)? {
        let Some(mesh) = visit.node.mesh else { continue };
        let names = [visit.node.name(), mesh_name(document, mesh), visit.inherited];
        let name = names.into_iter().find(|name| !name.is_empty()).unwrap_or_default();
        let paid =
            accessors.budget.spend(visit.node.copy_count(accessors), Placement::BYTES + name.len());
        paid.map_err(in_node(visit.index))?;
        visits.push((visit, mesh, name));
    }

    let (mut shapes, mut placements, mut numbers) = (Vec::new(), Vec::new(), HashMap::new());
    for (Visit { index, node, world, .. }, mesh, name) in visits {
        let weights = node.weights.as_deref();
        let bits = weights.map(|weights| weights.iter().map(|w| w.to_bits()).collect::<Vec<_>>());
        let number = *numbers.entry((mesh, bits, node.skin.map(|_| index))).or_insert_with(|| {
            shapes.push(Shape { mesh, weights, skin: node.skin.map(|skin| (skin, world)) });
            shapes.len() - 1
        });
        // Joints put a skinned mesh in world space, whatever the transform of its own node.
        let world = if node.skin.is_some() { DAffine3::IDENTITY } else { world };
        for copy in node.copies(accessors).map_err(in_node(index))? {
            let transform = world * copy;
            if !transform.is_finite() {
                return Err(in_node(index)(cause!("its transform is not finite")));
            }
            placements.push(Placement { mesh: number, transform, name });
        }
    }
    Ok((shapes, placements))
}

/// Each node's transform to world space, in a scene or not. A node that has no root has none.
pub(super) fn worlds(document: &Document) -> Result<Vec<Option<DAffine3>>> {
    let mut worlds = vec![None; document.nodes.len()];
    for Visit { index, world, .. } in walk(document, roots(&document.nodes))? {
        worlds[index] = Some(world);
    }
    Ok(worlds)
}

fn walk(document: &Document, tops: Vec<usize>) -> Result<Vec<Visit<'_>>> {
    let mut pending: Vec<_> =
        tops.into_iter().rev().map(|top| (top, DAffine3::IDENTITY, "")).collect();
    let mut seen = vec![false; document.nodes.len()];
    let mut visits = Vec::new();
    while let Some((index, parent, inherited)) = pending.pop() {
        let node = item(&document.nodes, index, "node")?;
        if std::mem::replace(&mut seen[index], true) {
            return Err(in_node(index)(cause!("it has two parents or is its own ancestor")));
        }
        let world = parent * node.transform().map_err(in_node(index))?;
        let name = if node.name().is_empty() { inherited } else { node.name() };
        pending.extend(node.children.iter().rev().map(|&child| (child, world, name)));
        visits.push(Visit { index, node, world, inherited });
    }
    Ok(visits)
}

fn roots(nodes: &[Node]) -> Vec<usize> {
    let children: HashSet<_> = nodes.iter().flat_map(|node| &node.children).collect();
    (0..nodes.len()).filter(|node| !children.contains(node)).collect()
}

fn tops(Document { scene, scenes, nodes, .. }: &Document) -> Result<Vec<usize>> {
    if scenes.is_empty() {
        return Ok(roots(nodes));
    }
    let index = scene.unwrap_or(0);
    match &item(scenes, index, "scene")?.nodes[..] {
        [] => Err(cause!("the default scene is empty").at(format_args!("scene {index}"))),
        tops => Ok(tops.to_vec()),
    }
}

fn mesh_name(document: &Document, mesh: usize) -> &str {
    let name = document.meshes.get(mesh).and_then(|mesh| mesh.name.as_deref());
    model::short_name(name.unwrap_or_default())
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
