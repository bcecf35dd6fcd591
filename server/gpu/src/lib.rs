//! Owned Vulkan objects, command lists and the fence pool. This crate knows nothing of rays.
//!
//! Each object has one owner that frees it on drop, and each keeps its [`Device`] alive. Kernels
//! reach memory only through addresses that a [`CommandList`] hands out, so the list knows what
//! they touch, and a [`Submission`] keeps that alive until its fence signals.

#![expect(unsafe_code, reason = "this crate is the boundary to Vulkan")]

mod adapter;
mod buffer;
mod command_list;
mod context;
mod device;
mod device_nodes;
mod encode;
mod external;
mod fault;
mod heap;
mod instance;
mod mapping;
mod object;
mod parts;
mod pipeline;
mod queue;
mod submission;

pub use adapter::devices;
pub use buffer::{Buffer, Span};
pub use command_list::{Access, CommandList, GRID_WIDTH, Groups};
pub use device::{Device, Properties};
pub use heap::{Location, SPARE_BYTES};
pub use instance::validation_messages;
pub use mapping::Mapping;
pub use object::live_objects;
pub use parts::Extent;
pub use pipeline::{Pipeline, PipelineCache};
use raycastd_backend::{DeviceChoice, DeviceListing, Error, Fault, Options, Result};
pub use submission::Submission;
