//! State that must not cross a `fork`: threads, connections, and locks that a thread may hold.

use std::{
    num::NonZero,
    process,
    sync::{LazyLock, OnceLock},
    thread,
};

use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::{Builder, Runtime};

/// One value for each process that asks for it. A forked child never uses or drops its parent's.
///
/// The values form a chain down the generations, so finding one takes no lock.
pub(crate) struct PerProcess<T>(OnceLock<Box<Generation<T>>>);

struct Generation<T> {
    pid: u32,
    value: Option<T>,
    child: PerProcess<T>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// This process's value, if it has made one.
    pub fn get(&self) -> Option<&T> {
        let generation = self.0.get()?;
        if generation.pid == process::id() {
            generation.value.as_ref()
        } else {
            generation.child.get()
        }
    }

    pub fn get_or_init(&self, make: impl Fn() -> T) -> &T {
        let pid = process::id();
        let generation = self
            .0
            .get_or_init(|| Box::new(Generation { pid, value: Some(make()), child: Self::new() }));
        match &generation.value {
            Some(value) if generation.pid == pid => value,
            _ => generation.child.get_or_init(make),
        }
    }
}

impl<T> Drop for Generation<T> {
    fn drop(&mut self) {
        if self.pid != process::id() {
            std::mem::forget(self.value.take());
        }
    }
}

/// Enough threads to fill a loopback interface or the memory bus.
const MAX_THREADS: usize = 8;

static THREAD_COUNT: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS));

/// Runs the network side of every client, so that callers need no particular executor.
pub(crate) fn runtime() -> &'static Runtime {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    RUNTIME.get_or_init(|| {
        Builder::new_multi_thread()
            .worker_threads(*THREAD_COUNT)
            .thread_name("raycastd-net")
            .enable_all()
            .build()
            .expect("the system should allow a few more threads")
    })
}

/// Copies to and from the caller's slices, which tasks on the runtime cannot borrow.
pub(crate) fn copiers() -> &'static ThreadPool {
    static COPIERS: PerProcess<ThreadPool> = PerProcess::new();
    COPIERS.get_or_init(|| {
        ThreadPoolBuilder::new()
            .num_threads(*THREAD_COUNT)
            .thread_name(|_| "raycastd-copy".into())
            .build()
            .expect("the system should allow a few more threads")
    })
}

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_child_neither_uses_nor_drops_its_parents_value() {
        let (parents, own) = (Arc::new("parent's"), Arc::new("own"));
        let inherited =
            Generation { pid: 0, value: Some(parents.clone()), child: PerProcess::new() };
        let values = PerProcess(Box::new(inherited).into());
        assert_eq!(values.get(), None);
        assert_eq!(values.get_or_init(|| own.clone()), &own);
        assert_eq!(values.get(), Some(&own));
        drop(values);
        assert_eq!([&parents, &own].map(Arc::strong_count), [2, 1]);
    }
}
