//! How bytes move between clients, the daemon and its worker. Nothing here is stable.

pub mod cache;
pub mod descriptors;
pub mod framing;
pub mod memory;
pub mod polling;
mod rope;
pub mod tuning;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex whose data stays valid if a holder panics.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
