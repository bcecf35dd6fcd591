//! The parts of a glTF file's JSON that decide its shape and its names. The rest may hold anything.

use std::borrow::Cow;
use std::collections::BTreeMap;

use gltf::json::mesh::Mode;
use gltf::json::validation::Checked;
use gltf::json::{Accessor, Buffer};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::error::{Result, cause};

/// The beginnings of the names of extensions that are read, or that do not change the shape.
const HARMLESS_EXTENSIONS: [&str; 13] = [
    "KHR_draco_mesh_compression",
    "EXT_meshopt_compression",
    "KHR_meshopt_compression",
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
    pub skins: Vec<Skin>,
    pub materials: Vec<Material>,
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
    #[serde(deserialize_with = "reference")]
    pub skin: Option<usize>,
    pub weights: Option<Vec<f64>>,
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
    pub weights: Option<Vec<f64>>,
}

#[derive(Deserialize)]
pub(super) struct Primitive {
    pub attributes: Attributes,
    pub indices: Option<usize>,
    #[serde(default)]
    pub mode: Checked<Mode>,
    #[serde(default, deserialize_with = "reference")]
    pub material: Option<usize>,
    #[serde(default)]
    pub targets: Vec<Target>,
    #[serde(default)]
    pub extensions: PrimitiveExtensions,
}

#[derive(Deserialize)]
pub(super) struct Attributes {
    #[serde(rename = "POSITION")]
    pub position: Option<usize>,
    #[serde(flatten)]
    pub others: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
pub(super) struct Target {
    #[serde(rename = "POSITION")]
    pub position: Option<usize>,
}

#[derive(Default, Deserialize)]
pub(super) struct PrimitiveExtensions {
    #[serde(rename = "KHR_draco_mesh_compression")]
    pub draco: Option<Draco>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Draco {
    pub buffer_view: usize,
    /// Each attribute's id in the compressed data.
    pub attributes: BTreeMap<String, u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Skin {
    pub joints: Vec<usize>,
    pub inverse_bind_matrices: Option<usize>,
}

#[derive(Deserialize)]
pub(super) struct Material {
    #[serde(default)]
    name: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct View {
    pub buffer: usize,
    #[serde(default)]
    pub byte_offset: usize,
    pub byte_length: usize,
    pub byte_stride: Option<usize>,
    #[serde(default)]
    pub extensions: ViewExtensions,
}

#[derive(Default, Deserialize)]
pub(super) struct ViewExtensions {
    #[serde(rename = "EXT_meshopt_compression", alias = "KHR_meshopt_compression")]
    pub meshopt: Option<Meshopt>,
}

/// Where a view's compressed bytes lie, and what they decode to.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Meshopt {
    pub buffer: usize,
    #[serde(default)]
    pub byte_offset: usize,
    pub byte_length: usize,
    pub byte_stride: usize,
    pub count: usize,
    pub mode: String,
    pub filter: Option<String>,
}

impl Attributes {
    pub fn get(&self, name: String) -> Option<usize> {
        Some(self.others.get(&name)?.as_u64()? as usize)
    }
}

impl Document {
    /// Materials that have no name are kept apart by their numbers.
    pub fn material_name(&self, primitive: &Primitive) -> Cow<'_, str> {
        let Some(index) = primitive.material else { return "".into() };
        let name = self.materials.get(index).and_then(|material| material.name.as_str());
        let name = name.filter(|name| !name.is_empty());
        name.map_or_else(|| format!("material_{index}").into(), Cow::from)
    }

    pub fn parse(text: &str) -> Result<Self> {
        check_support(text)?;
        parse(text)
    }
}

/// Follows one of the file's references.
pub(super) fn item<'a, T>(list: &'a [T], index: usize, kind: &str) -> Result<&'a T> {
    list.get(index).ok_or_else(|| cause!("there is no {kind} {index} among {}", list.len()))
}

/// Some exporters write -1 for no reference.
fn reference<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Option<usize>, D::Error> {
    Ok(Option::<i64>::deserialize(from)?.and_then(|index| index.try_into().ok()))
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
    Err(cause!("{name} is not supported; export the model without it").at("extensionsRequired"))
}
