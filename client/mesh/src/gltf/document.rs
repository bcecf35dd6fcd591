//! The parts of a glTF file's JSON that decide its shape. The rest may hold anything.

use gltf::json::mesh::Mode;
use gltf::json::validation::Checked;
use gltf::json::{Accessor, Buffer, buffer::View};
use serde::Deserialize;

use crate::error::{Result, cause};

/// The beginnings of the names of extensions that are read, or that do not change the shape.
const HARMLESS_EXTENSIONS: [&str; 10] = [
    "KHR_mesh_quantization",
    "EXT_mesh_gpu_instancing",
    "KHR_animation_",
    "KHR_materials_",
    "KHR_texture_",
    "EXT_texture_",
    "MSFT_texture_",
    "KHR_lights_",
    "EXT_lights_",
    "KHR_techniques_",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Document {
    pub scene: Option<usize>,
    pub scenes: Vec<Scene>,
    pub nodes: Vec<Node>,
    pub meshes: Vec<Mesh>,
    pub accessors: Vec<Accessor>,
    pub buffer_views: Vec<View>,
    pub buffers: Vec<Buffer>,
}

#[derive(Deserialize)]
pub(super) struct Scene {
    #[serde(default)]
    pub nodes: Vec<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    pub name: Option<String>,
    pub mesh: Option<usize>,
    pub children: Vec<usize>,
    /// In f64, which keeps map coordinates exact.
    pub matrix: Option<[f64; 16]>,
    pub translation: Option<[f64; 3]>,
    pub rotation: Option<[f64; 4]>,
    pub scale: Option<[f64; 3]>,
    pub extensions: Extensions,
}

#[derive(Default, Deserialize)]
pub(super) struct Extensions {
    #[serde(rename = "EXT_mesh_gpu_instancing")]
    pub instancing: Option<Instancing>,
}

#[derive(Deserialize)]
pub(super) struct Instancing {
    pub attributes: Copies,
}

/// Accessors with an element for each copy of a node's mesh.
#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) struct Copies {
    pub translation: Option<usize>,
    pub rotation: Option<usize>,
    pub scale: Option<usize>,
}

#[derive(Deserialize)]
pub(super) struct Mesh {
    pub name: Option<String>,
    #[serde(default)]
    pub primitives: Vec<Primitive>,
}

#[derive(Deserialize)]
pub(super) struct Primitive {
    pub attributes: Attributes,
    pub indices: Option<usize>,
    #[serde(default)]
    pub mode: Checked<Mode>,
}

#[derive(Deserialize)]
pub(super) struct Attributes {
    #[serde(rename = "POSITION")]
    pub position: Option<usize>,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self> {
        check_support(text)?;
        parse(text)
    }
}

/// Follows one of the file's references.
pub(super) fn item<'a, T>(list: &'a [T], index: usize, kind: &str) -> Result<&'a T> {
    list.get(index).ok_or_else(|| cause!("there is no {kind} {index} among {}", list.len()))
}

fn parse<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| cause!("not valid glTF: {error}"))
}

/// Runs before the whole schema is parsed, which an unsupported file may not follow.
fn check_support(text: &str) -> Result<()> {
    #[derive(Deserialize)]
    struct Asset {
        version: String,
    }
    #[derive(Deserialize)]
    struct Preamble {
        asset: Asset,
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
