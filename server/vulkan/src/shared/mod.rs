//! Geometry from a client's memory (see [`raycastd_backend::Filling`]).
//!
//! The client may write that memory at any time. So its numbers are gathered into the worker's own,
//! with any that are invalid replaced by harmless ones, before a kernel follows them. Whether there
//! were such is known only when the device has finished, so a refit need not be waited for.

mod mesh;
mod scene;
mod shape;
mod verdict;

pub(crate) use self::{mesh::template as mesh_template, scene::template as scene_template};
