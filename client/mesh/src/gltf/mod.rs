//! glTF 2.0 and GLB: each node with a mesh becomes an instance.
//!
//! The `gltf` crate supplies the container and the schema of accessors and buffers. Its readers
//! and its validator panic on damaged files, its transforms are f32, and its whole schema refuses
//! some valid scenes and animations, so those parts are ours.

mod accessor;
mod buffer;
mod document;
mod draco;
mod integers;
mod meshopt;
mod node;
mod pose;
mod primitive;
mod skin;
mod view;

use std::collections::HashMap;

use crate::budget::Budget;
use crate::error::{Error, Result, cause};
use crate::material::Materials;
use crate::source::Source;
use crate::{Model, placement, text};
use accessor::Accessors;
use buffer::Buffers;
use document::{Document, item};
use node::Shape;
use pose::Pose;
use skin::Joints;
use view::Views;

pub(crate) fn read(Source { bytes, stored_bytes, folder, .. }: &Source) -> Result<Model> {
    let glb = bytes.starts_with(b"glTF").then(|| open_glb(bytes)).transpose()?;
    let text = text::decode(glb.as_ref().map_or(&bytes[..], |glb| &glb.json));
    // Some exporters pad a GLB file's JSON with zeros.
    let json = if glb.is_some() { text.trim_end_matches('\0') } else { text::whole(&text)? };
    let document = &Document::parse(&integers::respell(json))?;
    let buffers = Buffers::load(document, glb.as_ref().and_then(|glb| glb.bin.as_deref()), folder);
    let budget = &Budget::new(stored_bytes + buffers.file_bytes);
    let views = Views::new(&document.buffer_views, buffers, budget);
    let accessors = &Accessors { document, views, budget };
    let (shapes, placements) = node::placements(accessors)?;
    let skins = skins(&shapes, accessors)?;

    let mut posed = Vec::new();
    for shape in shapes {
        let source = item(&document.meshes, shape.mesh, "mesh")?;
        let weights = shape.weights.or(source.weights.as_deref()).unwrap_or_default();
        let pose = Pose { weights, skin: shape.skin.map(|(skin, own)| (&skins[&skin], own)) };
        primitive::pay(source, pose, accessors).map_err(in_mesh(shape.mesh))?;
        posed.push((shape.mesh, source, pose));
    }
    let mut materials = Materials::default();
    let read = |(index, source, pose)| {
        primitive::read_mesh(source, pose, accessors, &mut materials).map_err(in_mesh(index))
    };
    let meshes = posed.into_iter().map(read).collect::<Result<_>>()?;
    placement::assemble(meshes, &placements, materials, budget)
}

/// The skins that are used, by number.
fn skins(shapes: &[Shape], accessors: &Accessors) -> Result<HashMap<usize, Joints>> {
    let mut used: Vec<_> = shapes.iter().filter_map(|shape| Some(shape.skin?.0)).collect();
    used.sort_unstable();
    used.dedup();
    let worlds = if used.is_empty() { Vec::new() } else { node::worlds(accessors.document)? };
    let read = |index| {
        let skin = item(&accessors.document.skins, index, "skin")?;
        let joints = Joints::new(skin, &worlds, accessors);
        Ok((index, joints.map_err(|error| error.at(format_args!("skin {index}")))?))
    };
    used.into_iter().map(read).collect()
}

fn in_mesh(index: usize) -> impl Fn(Error) -> Error {
    move |error| error.at(format_args!("mesh {index}"))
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
