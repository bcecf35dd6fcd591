//! The host's copies of geometry, named by content and kept by holds, and clients' shared memory.
//!
//! A geometry lives while something owns it: a hold, a scene, or a running call.

mod array;
mod carried;
mod geometry;
mod holds;
mod key;
mod mesh;
mod regions;
mod scene;
mod shared;
mod slice_size;
mod uploader;

pub use array::Array;
pub use carried::receive_carried;
pub use geometry::{Content, Geometry, Shape};
pub use holds::Store;
pub use key::{Keys, OwnedKey};
pub use mesh::receive_mesh;
pub use regions::{Regions, SharedRegion};
pub use scene::receive_scene;
pub use uploader::Uploader;
