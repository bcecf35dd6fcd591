//! glTF 2.0 and GLB: each node with a mesh becomes an instance.
//!
//! The `gltf` crate supplies the container and the schema. Its accessor readers and its validator
//! panic on damaged files and its transforms are f32, so those parts are ours.

mod accessor;
mod buffer;
mod node;

use std::collections::HashMap;
use std::path::Path;

use glam::DAffine3;
use gltf::json::mesh::{Mode, Primitive, Semantic};
use gltf::json::validation::Checked;
use gltf::json::{self, Root};

use crate::error::{Error, Result, cause};
use crate::{Instance, Mesh, Model, model, text};
use accessor::Accessors;

/// The beginnings of the names of extensions that are read, or that do not change the shape.
const HARMLESS_EXTENSIONS: [&str; 7] = [
    "KHR_mesh_quantization",
    "EXT_mesh_gpu_instancing",
    "KHR_materials_",
    "KHR_texture_",
    "EXT_texture_",
    "KHR_lights_",
    "KHR_techniques_",
];

pub(crate) fn read(bytes: &[u8], folder: &Path) -> Result<Model> {
    let glb = bytes.starts_with(b"glTF").then(|| open_glb(bytes)).transpose()?;
    let text = text::decode(glb.as_ref().map_or(bytes, |glb| &glb.json));
    let text = text.trim_end_matches('\0');
    check_support(text)?;
    let root: Root = parse(text)?;
    let embedded = glb.as_ref().and_then(|glb| glb.bin.as_deref());
    let accessors = Accessors::new(&root, buffer::load_all(&root, embedded, folder)?);

    let mut model = Model::default();
    let mut numbers = HashMap::new();
    let mut collapsed = Vec::new();
    for placed in node::placements(text, &root, &accessors)? {
        let number = match numbers.get(&placed.mesh) {
            Some(&number) => number,
            None => {
                let mesh = read_mesh(item(&root.meshes, placed.mesh, "mesh")?, &accessors)
                    .map_err(|error| error.at(format_args!("mesh {}", placed.mesh)))?;
                let number = (!mesh.faces.is_empty()).then_some(model.meshes.len());
                model.meshes.extend(number.map(|_| mesh));
                numbers.insert(placed.mesh, number);
                number
            }
        };
        let Some(number) = number else { continue };
        if is_singular(placed.transform) {
            collapsed.push((model.instances.len(), placed.transform));
        }
        model.instances.push(Instance::new(number, placed.transform, placed.name));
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

fn parse<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| cause!("not valid glTF: {error}"))
}

/// Runs before the whole schema is parsed, which an unsupported file may not follow.
fn check_support(text: &str) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct Preamble {
        asset: json::Asset,
        #[serde(default, rename = "extensionsRequired")]
        required: Vec<String>,
    }
    let Preamble { asset, required } = parse(text)?;
    if !asset.version.starts_with('2') {
        return Err(cause!("glTF {} is not supported, only 2.0", asset.version).at("asset"));
    }
    let is_harmless =
        |name: &String| HARMLESS_EXTENSIONS.iter().any(|known| name.starts_with(known));
    let Some(name) = required.iter().find(|name| !is_harmless(name)) else { return Ok(()) };
    let what = if name.contains("draco") { "Draco compression" } else { "this extension" };
    Err(cause!("{name}: {what} is not supported; export the model without it")
        .at("extensionsRequired"))
}

/// Follows one of the file's references.
fn item<'a, T>(list: &'a [T], index: usize, kind: &str) -> Result<&'a T> {
    list.get(index).ok_or_else(|| cause!("there is no {kind} {index} among {}", list.len()))
}

fn read_mesh(source: &json::Mesh, accessors: &Accessors) -> Result<Mesh> {
    let mut reader =
        MeshReader { accessors, vertices: Vec::new(), faces: Vec::new(), read: HashMap::new() };
    for (index, primitive) in source.primitives.iter().enumerate() {
        reader.push(primitive).map_err(|error| error.at(format_args!("primitive {index}")))?;
    }
    let mut mesh = Mesh::new(reader.vertices, reader.faces);
    mesh.name_faces(0, source.name.as_deref().unwrap_or_default());
    Ok(mesh)
}

/// Joins the primitives of a mesh.
struct MeshReader<'a> {
    accessors: &'a Accessors<'a>,
    vertices: Vec<[f64; 3]>,
    faces: Vec<[u32; 3]>,
    /// The first vertex and the vertex count of each position accessor, which primitives may share.
    read: HashMap<usize, (u32, u32)>,
}

impl MeshReader<'_> {
    fn push(&mut self, primitive: &Primitive) -> Result<()> {
        let Checked::Valid(mode) = primitive.mode else { return Err(cause!("unknown mode")) };
        let positions = primitive.attributes.get(&Checked::Valid(Semantic::Positions));
        let (Mode::Triangles | Mode::TriangleStrip | Mode::TriangleFan, Some(positions)) =
            (mode, positions)
        else {
            return Ok(());
        };
        let (first, count) = self.positions(positions.value())?;
        let corner = |[index]: [f64; 1]| {
            if f64::from(index as u32) == index && (index as u32) < count {
                return Ok(first + index as u32);
            }
            Err(cause!("there is no vertex {index} among {count}, which count from 0"))
        };
        let corners: Vec<u32> = match primitive.indices {
            Some(indices) => self
                .accessors
                .read(indices.value())?
                .into_iter()
                .map(corner)
                .collect::<Result<_>>()?,
            None => (first..first + count).collect(),
        };
        let steps = 0..corners.len().saturating_sub(2);
        let face = |order: [usize; 3]| order.map(|i| corners[i]);
        match mode {
            Mode::TriangleStrip => {
                self.faces.extend(steps.map(|i| face([i, i + 1 + i % 2, i + 2 - i % 2])))
            }
            Mode::TriangleFan => self.faces.extend(steps.map(|i| face([i + 1, i + 2, 0]))),
            _ if corners.len().is_multiple_of(3) => self.faces.extend(corners.as_chunks::<3>().0),
            _ => return Err(cause!("{} corners do not make whole triangles", corners.len())),
        }
        Ok(())
    }

    fn positions(&mut self, accessor: usize) -> Result<(u32, u32)> {
        if let Some(&range) = self.read.get(&accessor) {
            return Ok(range);
        }
        let first = self.vertices.len();
        for (index, vertex) in self.accessors.read(accessor)?.into_iter().enumerate() {
            let vertex =
                model::finite(vertex).map_err(|error| error.at(format_args!("vertex {index}")));
            self.vertices.push(vertex?);
        }
        let range = (first as u32, (self.vertices.len() - first) as u32);
        self.read.insert(accessor, range);
        Ok(range)
    }
}
