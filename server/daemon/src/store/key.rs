//! The names under which the worker keeps geometry, regions and jobs.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use raycastd_backend::Key;
use raycastd_worker::message::ARENA;

pub struct Keys {
    last: AtomicU64,
    /// Tells the worker to forget what has a key.
    free: Box<dyn Fn(Key) + Send + Sync>,
}

impl Keys {
    pub fn new(free: impl Fn(Key) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { last: ARENA.into(), free: Box::new(free) })
    }

    pub fn next(&self) -> Key {
        self.last.fetch_add(1, Relaxed) + 1
    }

    pub fn owned(self: &Arc<Self>) -> OwnedKey {
        OwnedKey(self.next(), self.clone())
    }
}

/// Dropping it frees whatever the worker keeps under the key.
pub struct OwnedKey(Key, Arc<Keys>);

impl OwnedKey {
    pub fn get(&self) -> Key {
        self.0
    }
}

impl Drop for OwnedKey {
    fn drop(&mut self) {
        (self.1.free)(self.0);
    }
}
