//! What the worker asks of a device. Nothing above this crate knows what kind of device that is.

mod backend;
mod capabilities;
mod error;
mod fault;
mod options;
mod shared;
mod slice;

pub use backend::{Backend, Outcome};
pub use capabilities::{Capabilities, DeviceListing};
pub use error::{Error, Result};
pub use fault::{Fault, FaultResult};
pub use options::{DeviceChoice, Options};
pub use shared::{DeviceMemory, Faces, Filling, Summary};
pub use slice::{HitKey, Key, MemoryRange, Page, Report, SLICE_STEP, Slice};
