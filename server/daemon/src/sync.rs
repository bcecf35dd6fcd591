//! Small tools for state that tasks share.

use std::sync::Weak;

pub use raycastd_transport::lock;
use tokio::task;

use crate::error::Result;

/// Finds values by name for as long as something else owns them.
pub type Index<T> = weak_table::WeakValueHashMap<String, Weak<T>>;

/// Runs work on `bytes` of memory: in place if that takes less time than waking a thread.
pub async fn offload<T: Send + 'static>(
    bytes: u64,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= 256 << 10 { work() } else { task::spawn_blocking(work).await? }
}
