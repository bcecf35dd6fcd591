//! glTF 2.0 and GLB: each node with a mesh becomes an instance.
//!
//! The `gltf` crate supplies the container and the schema of accessors and buffers. Its readers
//! and its validator panic on damaged files, its transforms are f32, and its whole schema refuses
//! some valid scenes and animations, so those parts are ours.

mod accessor;
mod buffer;
mod document;
mod node;
mod primitive;

use std::collections::HashMap;

use glam::DAffine3;

use crate::budget::Budget;
use crate::error::{Error, Result, cause};
use crate::source::Source;
use crate::{Instance, Mesh, Model, text};
use accessor::Accessors;
use buffer::Buffers;
use document::{Document, item};

pub(crate) fn read(Source { bytes, stored_bytes, folder, .. }: &Source) -> Result<Model> {
    let glb = bytes.starts_with(b"glTF").then(|| open_glb(bytes)).transpose()?;
    let text = text::decode(glb.as_ref().map_or(&bytes[..], |glb| &glb.json));
    // Some exporters pad a GLB file's JSON with zeros.
    let json = if glb.is_some() { text.trim_end_matches('\0') } else { text::whole(&text)? };
    let document = Document::parse(json)?;
    let buffers = Buffers::load(&document, glb.as_ref().and_then(|glb| glb.bin.as_deref()), folder);
    let mut budget = Budget::new(stored_bytes + buffers.file_bytes);
    let accessors = Accessors { document: &document, buffers };
    let placements = node::placements(&document, &accessors, &mut budget)?;

    let mut used = Vec::new();
    let mut numbers = HashMap::new();
    for placed in &placements {
        if numbers.insert(placed.mesh, None).is_none() {
            let source = item(&document.meshes, placed.mesh, "mesh")?;
            primitive::pay(source, &accessors, &mut budget).map_err(in_mesh(placed.mesh))?;
            used.push((placed.mesh, source));
        }
    }
    let mut model = Model::default();
    for (index, source) in used {
        let mesh = primitive::read_mesh(source, &accessors).map_err(in_mesh(index))?;
        if !mesh.faces.is_empty() {
            numbers.insert(index, Some(model.meshes.len()));
            model.meshes.push(mesh);
        }
    }

    let mut collapsed = Vec::new();
    for placed in placements {
        let Some(number) = numbers[&placed.mesh] else { continue };
        if is_singular(placed.transform) {
            budget.spend(1, model.meshes[number].bytes()).map_err(in_mesh(placed.mesh))?;
            collapsed.push((model.instances.len(), placed.transform));
        }
        model.instances.push(Instance::new(number, placed.transform, placed.name.to_owned()));
    }
    // An instance must be invertible, so a node that squashes its mesh flat gets a flat copy.
    for (index, transform) in collapsed {
        let Instance { mesh, name, .. } = model.instances[index].clone();
        let mut copy = Mesh::default();
        copy.append(&model.meshes[mesh], transform);
        model.instances[index] = Instance::new(model.meshes.len(), DAffine3::IDENTITY, name);
        model.meshes.push(copy);
    }
    Ok(model)
}

fn in_mesh(index: usize) -> impl Fn(Error) -> Error {
    move |error| error.at(format_args!("mesh {index}"))
}

/// Whether the axes span no volume, to within the f32 rounding of a typical exporter.
fn is_singular(transform: DAffine3) -> bool {
    let [x, y, z] = [0, 1, 2].map(|axis| transform.matrix3.col(axis).normalize_or_zero());
    x.cross(y).dot(z).abs() < 1e-6
}

fn open_glb(bytes: &[u8]) -> Result<gltf::Glb<'_>> {
    const HEADER_BYTES: usize = 12;
    let Some(&[.., a, b, c, d]) = bytes.first_chunk::<HEADER_BYTES>() else {
        return Err(cause!("truncated in the GLB header"));
    };
    let (claimed, length) = (u32::from_le_bytes([a, b, c, d]) as usize, bytes.len());
    if !(HEADER_BYTES..=length).contains(&claimed) {
        return Err(cause!(
            "truncated: the header claims {claimed} bytes, but the file has {length}"
        ));
    }
    gltf::Glb::from_slice(&bytes[..claimed]).map_err(|error| Error::new(error).at("GLB container"))
}
