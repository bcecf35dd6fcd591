//! The way to the device: a handle that takes work, and behind it one task that owns the worker.

mod arena;
mod contention;
mod handle;
mod link;
mod loads;
mod process;
mod queue;
mod scheduler;
mod supervisor;
mod watchdog;
mod work;

pub use arena::{Arena, Slot, SlotShare};
pub use contention::Contention;
pub use handle::Device;
pub use work::{Done, Failure, Payload};
