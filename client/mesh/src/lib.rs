//! Reads models (OBJ, PLY, STL, OFF, glTF, GLB, 3MF) and tables of rays or points (NPY, CSV).
//!
//! The extension, in any case, picks the format, and a further `.gz`, `.xz` or `.zst` decompresses
//! the file first.
//!
//! ```no_run
//! let mesh = raycastd_mesh::read_mesh("part.stl")?;
//! println!("{} triangles, closed: {}", mesh.faces.len(), mesh.summary().closed);
//! # Ok::<(), raycastd_mesh::Error>(())
//! ```

mod budget;
mod compression;
mod error;
mod gltf;
mod material;
mod model;
mod obj;
mod off;
mod placement;
mod ply;
mod polygon;
mod source;
mod stl;
mod summary;
mod table;
mod text;
mod threemf;

use std::path::Path;

pub use error::Error;
pub use model::{Instance, Mesh, Model, Object};
pub use summary::Summary;
pub use table::Ray;

use error::Result;
use source::Source;

/// Reads a model that has at least one triangle.
pub fn read_model(path: impl AsRef<Path>) -> Result<Model> {
    Source::read(path.as_ref(), |source| {
        let model = match source.extension.as_str() {
            "obj" => obj::read(&source.bytes)?,
            "off" => Model::of(off::read(&source.bytes)?),
            "ply" => Model::of(ply::read(&source.bytes)?),
            "stl" => Model::of(stl::read(&source.bytes)?),
            "gltf" | "glb" => gltf::read(source)?,
            "3mf" => threemf::read(source)?,
            _ => return Err(source.unsupported(".obj, .ply, .stl, .off, .gltf, .glb or .3mf")),
        };
        if model.meshes.iter().all(|mesh| mesh.faces.is_empty()) {
            return Err(Error::new("no faces: rays cannot hit points, lines or curves"));
        }
        Ok(model)
    })
}

/// Reads a model and [flattens](Model::flatten) it.
pub fn read_mesh(path: impl AsRef<Path>) -> Result<Mesh> {
    read_model(&path)?.flatten().map_err(|error| error.in_file(path.as_ref()))
}

/// Reads rays from 6 columns (origin, direction), from 8 (origin, t_min, direction, t_max), or
/// from the CSV columns named `ox oy oz dx dy dz` and optionally `t_min` and `t_max`.
pub fn read_rays(path: impl AsRef<Path>) -> Result<Vec<Ray>> {
    Source::read(path.as_ref(), table::rays)
}

/// Reads points from 3 columns, or from the CSV columns named `x y z`.
pub fn read_points(path: impl AsRef<Path>) -> Result<Vec<[f64; 3]>> {
    Source::read(path.as_ref(), table::points)
}
