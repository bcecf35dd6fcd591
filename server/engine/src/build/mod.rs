//! Building trees. A mesh or a scene gives leaves, which are sorted by Morton code, clustered into
//! a binary tree, and collapsed into the wide one.

mod mesh;
mod refit;
mod scene;
mod site;
mod sort;
mod tree;

pub use mesh::{Faces, Preset};
pub(crate) use mesh::{mesh, upload, uploaded_mesh};
pub(crate) use refit::refit;
pub use scene::Instance;
pub(crate) use scene::scene;
