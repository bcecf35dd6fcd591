//! The threads that serve connections.
//!
//! A connection and its calls stay on one. Threads that shared their tasks would wake each other at
//! every step, which doubles the time of a small call.

use std::{
    io, mem,
    num::NonZero,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use tokio::runtime::{Builder, Runtime};

/// More than it takes to fill the bus.
const MAX_THREADS: usize = 16;
/// For each thread's large copies.
const MAX_HELPERS: usize = 32;
/// The shortest that Linux allows.
const TURN_NANOS: u64 = 100_000;

pub fn one_thread(name: &str) -> io::Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    builder
        .worker_threads(1)
        .max_blocking_threads(MAX_HELPERS)
        .thread_name(name)
        .on_thread_start(take_short_turns)
        .enable_all()
        .build()
}

/// Where copies keep every core busy, a thread that wakes would wait up to 3 ms for one, and the
/// device with it. From Linux 6.12 it can ask for shorter turns, and so sooner ones, with the same
/// share of the time. The worker inherits this.
#[expect(unsafe_code, reason = "no library wraps these calls")]
fn take_short_turns() {
    const SIZE: usize = size_of::<libc::sched_attr>();
    // SAFETY: zeros are valid for its integers, and each call touches only the size that it is told.
    unsafe {
        let mut own: libc::sched_attr = mem::zeroed();
        let is_known = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut own, SIZE, 0) == 0;
        if is_known && own.sched_policy == libc::SCHED_OTHER as u32 {
            own.sched_runtime = TURN_NANOS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const own, 0);
        }
    }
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
