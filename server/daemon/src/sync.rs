//! Small tools for state that tasks share.

use std::{
    collections::HashMap,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    task::{Context, Poll},
};

use tokio::task::{self, JoinError, JoinHandle};
use tracing::Instrument;

use crate::error::Result;

/// Locks a mutex whose data stays valid if a holder panics.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs work on `bytes` of memory: in place if that takes less time than waking a thread.
pub async fn offload<T: Send + 'static>(
    bytes: u64,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= 256 << 10 { work() } else { task::spawn_blocking(work).await? }
}

/// A task that ends when its handle is dropped.
pub struct Task<T>(JoinHandle<T>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(future: impl Future<Output = T> + Send + 'static) -> Self {
        Self(tokio::spawn(future.in_current_span()))
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Finds values by name for as long as something else owns them.
pub struct Index<T> {
    entries: HashMap<String, Weak<T>>,
    /// Dead entries are swept when the map reaches this size, at a constant cost per insertion.
    sweep_at: usize,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { entries: HashMap::new(), sweep_at: 0 }
    }
}

impl<T> Index<T> {
    pub fn get(&self, name: &str) -> Option<Arc<T>> {
        self.entries.get(name)?.upgrade()
    }

    pub fn get_or_insert(&mut self, name: &str, make: impl FnOnce() -> T) -> Arc<T> {
        if let Some(value) = self.get(name) {
            return value;
        }
        if self.entries.len() >= self.sweep_at {
            self.entries.retain(|_, value| value.strong_count() > 0);
            self.sweep_at = 2 * self.entries.len() + 64;
        }
        let value = Arc::new(make());
        self.entries.insert(name.into(), Arc::downgrade(&value));
        value
    }
}
