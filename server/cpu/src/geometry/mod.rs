//! Meshes and scenes.

mod boundary;
mod face;
mod instance;
mod leaf;
mod mesh;
mod refit;
mod scene;
mod shape;
mod split;

pub use face::{Face, Hit};
pub use instance::Instance;
pub use leaf::Leaf;
pub use mesh::{Faces, Mesh};
pub use refit::refit;
pub use scene::Scene;
pub use shape::{Geometry, Shape};
