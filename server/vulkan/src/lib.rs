//! The backend that builds, refits and queries BVHs with Vulkan compute.

mod attached;
mod backend;
mod build;
mod capabilities;
mod geometry;
mod gpu;
mod inspect;
mod pipelines;
mod query;
mod self_test;
mod vulkan;

pub use build::Faces;
pub use geometry::Geometry;
pub use inspect::TreeStats;
pub use query::Visits;
pub use raycastd_gpu::validation_messages;
pub use vulkan::Vulkan;
