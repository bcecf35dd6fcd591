//! The threads that serve connections.
//!
//! A connection and its calls stay on one. Threads that shared their tasks would wake each other at
//! every step, which doubles the time of a small call.

use std::{
    io,
    num::NonZero,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use tokio::runtime::{Builder, Runtime};

/// More than it takes to fill the bus.
const MAX_THREADS: usize = 16;
/// For each thread's large copies.
const MAX_HELPERS: usize = 32;

pub fn one_thread(name: &str) -> io::Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    builder
        .worker_threads(1)
        .max_blocking_threads(MAX_HELPERS)
        .thread_name(name)
        .enable_all()
        .build()
}

pub struct Threads {
    runtimes: Vec<Runtime>,
    turn: AtomicUsize,
}

impl Threads {
    pub fn new() -> io::Result<Self> {
        let count = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
        let runtimes = (0..count).map(|_| one_thread("connections")).collect::<Result<_, _>>()?;
        Ok(Self { runtimes, turn: AtomicUsize::new(0) })
    }

    /// Takes the threads in turn, so that the connections of one client get one each.
    pub fn spawn(&self, connection: impl Future<Output = io::Result<()>> + Send + 'static) {
        self.runtimes[self.turn.fetch_add(1, Relaxed) % self.runtimes.len()].spawn(async {
            if let Err(error) = connection.await {
                tracing::debug!(%error, "a connection did not start");
            }
        });
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.runtimes.drain(..).for_each(Runtime::shutdown_background);
    }
}
