//! Walks a glTF file's node tree in f64, which keeps map coordinates exact.

use glam::{DAffine3, DMat4, DQuat, DVec3};
use gltf::json::Root;
use serde::Deserialize;

use super::accessor::Accessors;
use super::{item, parse};
use crate::error::{Result, cause};

/// One of the file's meshes, in world space.
pub(super) struct Placement {
    pub mesh: usize,
    pub transform: DAffine3,
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tree {
    nodes: Vec<Node>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    name: Option<String>,
    mesh: Option<usize>,
    children: Vec<usize>,
    matrix: Option<[f64; 16]>,
    translation: Option<[f64; 3]>,
    rotation: Option<[f64; 4]>,
    scale: Option<[f64; 3]>,
    extensions: Extensions,
}

#[derive(Default, Deserialize)]
struct Extensions {
    #[serde(rename = "EXT_mesh_gpu_instancing")]
    instancing: Option<Instancing>,
}

#[derive(Deserialize)]
struct Instancing {
    attributes: Attributes,
}

/// Accessors with an element for each copy of a node's mesh.
#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct Attributes {
    translation: Option<usize>,
    rotation: Option<usize>,
    scale: Option<usize>,
}

/// The meshes of the default scene, depth first. Without scenes every tree counts, and without
/// nodes every mesh.
pub(super) fn placements(text: &str, root: &Root, accessors: &Accessors) -> Result<Vec<Placement>> {
    let Tree { nodes } = parse(text)?;
    if nodes.is_empty() {
        let in_place =
            |mesh| Placement { mesh, transform: DAffine3::IDENTITY, name: String::new() };
        return Ok((0..root.meshes.len()).map(in_place).collect());
    }
    let mut pending: Vec<_> =
        tops(root, &nodes)?.into_iter().rev().map(|top| (top, DAffine3::IDENTITY)).collect();
    let mut seen = vec![false; nodes.len()];
    let mut placements = Vec::new();
    while let Some((index, parent)) = pending.pop() {
        let node = item(&nodes, index, "node")?;
        let here = |error: crate::Error| error.at(format_args!("node {index}"));
        if std::mem::replace(&mut seen[index], true) {
            return Err(here(cause!("it has two parents or is its own ancestor")));
        }
        let world = parent * node.transform();
        pending.extend(node.children.iter().rev().map(|&child| (child, world)));
        let Some(mesh) = node.mesh else { continue };
        for copy in node.copies(accessors).map_err(here)? {
            let transform = world * copy;
            if !transform.is_finite() {
                return Err(here(cause!("its transform is not finite")));
            }
            placements.push(Placement {
                mesh,
                transform,
                name: node.name.clone().unwrap_or_default(),
            });
        }
    }
    Ok(placements)
}

fn tops(root: &Root, nodes: &[Node]) -> Result<Vec<usize>> {
    if root.scenes.is_empty() {
        let children: std::collections::HashSet<_> =
            nodes.iter().flat_map(|node| &node.children).collect();
        return Ok((0..nodes.len()).filter(|node| !children.contains(node)).collect());
    }
    let scene = item(&root.scenes, root.scene.map_or(0, |scene| scene.value()), "scene")?;
    Ok(scene.nodes.iter().map(|node| node.value()).collect())
}

impl Node {
    fn transform(&self) -> DAffine3 {
        match &self.matrix {
            Some(matrix) => DAffine3::from_mat4(DMat4::from_cols_array(matrix)),
            None => compose(self.translation, self.rotation, self.scale),
        }
    }

    fn copies(&self, accessors: &Accessors) -> Result<Vec<DAffine3>> {
        let Some(Instancing { attributes }) = &self.extensions.instancing else {
            return Ok(vec![DAffine3::IDENTITY]);
        };
        let translations = attributes.translation.map_or(Ok(Vec::new()), |i| accessors.read(i))?;
        let rotations = attributes.rotation.map_or(Ok(Vec::new()), |i| accessors.read(i))?;
        let scales = attributes.scale.map_or(Ok(Vec::new()), |i| accessors.read(i))?;
        let copy = |i| {
            compose(translations.get(i).copied(), rotations.get(i).copied(), scales.get(i).copied())
        };
        Ok((0..translations.len().max(rotations.len()).max(scales.len())).map(copy).collect())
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
