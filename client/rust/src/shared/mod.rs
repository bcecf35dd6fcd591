//! Memory that this process shares with a daemon on the same host.

mod buffer;
mod device;
mod memory;
mod region;

pub use buffer::SharedBuffer;
pub use device::{DeviceArray, DeviceMemory, Exported};
pub(crate) use memory::{Memory, SLOT_BYTES, Slot};
pub(crate) use region::{Region, Span};
