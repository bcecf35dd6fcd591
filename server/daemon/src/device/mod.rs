//! The way to the device: a handle that takes work, and behind it one task that owns the worker.

mod arena;
mod builds;
mod contention;
mod handle;
mod launcher;
mod link;
mod loads;
mod process;
mod queue;
mod reaper;
mod scheduler;
mod standby;
mod supervisor;
mod watchdog;
mod work;

pub use arena::{Arena, Slot, SlotShare};
pub use contention::Contention;
pub use handle::Device;
pub use work::{Done, Failure, Payload};
