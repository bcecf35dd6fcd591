//! State that must not cross a `fork`: threads, connections, and locks that a thread may hold.

use std::{num::NonZero, process, sync::OnceLock, thread};

use once_cell::race::OnceBox;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::{Builder, Runtime};

/// One value for each process that asks for it. A forked child never uses or drops its parent's.
///
/// The values form a chain down the generations. Neither finding nor adding a link takes a lock,
/// so a child can be forked while another thread is making the parent's value.
pub(crate) struct PerProcess<T>(OnceBox<Generation<T>>);

struct Generation<T> {
    pid: u32,
    value: OnceLock<T>,
    child: PerProcess<T>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    /// This process's value, if it has made one.
    pub fn get(&self) -> Option<&T> {
        self.of(process::id()).get()
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.of(process::id()).get_or_init(make)
    }

    fn of(&self, pid: u32) -> &OnceLock<T> {
        let link = || Box::new(Generation { pid, value: OnceLock::new(), child: Self::new() });
        let generation = self.0.get_or_init(link);
        if generation.pid == pid { &generation.value } else { generation.child.of(pid) }
    }
}

impl<T> Drop for Generation<T> {
    fn drop(&mut self) {
        if self.pid != process::id() {
            std::mem::forget(std::mem::take(&mut self.value));
        }
    }
}

/// Enough threads to fill a loopback interface, and the memory bus.
const MAX_NETWORK_THREADS: usize = 16;
const MAX_COPIERS: usize = 16;

pub(crate) fn cores() -> usize {
    static CORES: PerProcess<usize> = PerProcess::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, NonZero::get))
}

/// Each of them starts when it is first needed.
fn runtimes() -> &'static [OnceLock<Runtime>] {
    static RUNTIMES: PerProcess<Vec<OnceLock<Runtime>>> = PerProcess::new();
    RUNTIMES
        .get_or_init(|| (0..cores().min(MAX_NETWORK_THREADS)).map(|_| OnceLock::new()).collect())
}

/// Runs the network side of clients, so that callers need no particular executor. Numbers go round.
///
/// Each runtime has one thread. Several that shared their tasks would wake each other at every
/// step, which doubles the time of a small call.
pub(crate) fn runtime(number: usize) -> &'static Runtime {
    let all = runtimes();
    let own = &all[number % all.len()];
    own.get().unwrap_or_else(|| {
        let mut builder = Builder::new_multi_thread();
        match builder.worker_threads(1).thread_name("raycastd-net").enable_all().build() {
            Ok(new) => {
                // Another thread may have been first, and this may be a task of a runtime.
                own.set(new).unwrap_or_else(Runtime::shutdown_background);
                own.wait()
            }
            Err(_) => all
                .iter()
                .find_map(OnceLock::get)
                .expect("the system should allow a few more descriptors"),
        }
    })
}

/// Share large copies, which would hold up a network thread.
pub(crate) fn copiers() -> &'static ThreadPool {
    static COPIERS: PerProcess<ThreadPool> = PerProcess::new();
    COPIERS.get_or_init(|| {
        // The network threads, and a daemon on the same host, need a few cores too.
        let cores = cores();
        ThreadPoolBuilder::new()
            .num_threads((cores - cores / 8).min(MAX_COPIERS))
            .thread_name(|_| "raycastd-copy".into())
            .build()
            .expect("the system should allow a few more threads")
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_child_neither_uses_nor_drops_its_parents_value() {
        let (parents, own) = (Arc::new("parent's"), Arc::new("own"));
        let values = PerProcess::new();
        values.of(0).get_or_init(|| parents.clone());
        assert_eq!(values.get(), None);
        assert_eq!(values.get_or_init(|| own.clone()), &own);
        assert_eq!(values.get(), Some(&own));
        drop(values);
        assert_eq!([&parents, &own].map(Arc::strong_count), [2, 1]);
    }

    #[test]
    fn a_child_does_not_wait_for_a_value_that_its_parent_was_making() {
        let values = PerProcess::new();
        assert_eq!(*values.of(0).get_or_init(|| values.get_or_init(|| 1) + 1), 2);
    }
}
