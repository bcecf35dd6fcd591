//! The backend that builds, refits and queries BVHs with Vulkan compute.

mod attached;
mod backend;
mod boundary;
mod build;
mod capabilities;
mod gather;
mod geometry;
mod gpu;
mod inspect;
mod materials;
mod pipelines;
mod query;
mod self_test;
mod shared;
mod vulkan;
mod warm_up;

pub use build::Faces;
pub use geometry::Geometry;
pub use inspect::TreeStats;
pub use query::Visits;
pub use raycastd_gpu::validation_messages;
pub use vulkan::Vulkan;
