//! Building trees. A mesh or a scene gives leaves, which are sorted by Morton code, clustered into
//! a binary tree, and collapsed into the wide one.

mod builder;
mod cluster;
mod faces;
mod mesh;
mod refit;
mod scene;
mod sort;
mod tree;

pub(crate) use builder::{Builder, check_count, cost_of};
pub use faces::Faces;
pub(crate) use mesh::{mesh, upload, uploaded_mesh};
pub(crate) use refit::{MAX_DECAY, refit, reshape};
pub(crate) use scene::{Instances, Worlds, scene, scene_kind};
