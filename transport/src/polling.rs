//! Busy polling through a run of brief calls.
//!
//! A call passes five threads. Waking one can take longer than the GPU does over a whole small
//! call, above all in a virtual machine, so each polls for a moment instead of sleeping.

use std::{
    cell::Cell,
    future::poll_fn,
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

/// How long a thread polls for the smallest call.
pub const MOMENT: Duration = Duration::from_millis(1);
/// Beyond either of these, waking is a small part of a call. The bytes are 2^14 rays and records.
const MOST_RAYS: u64 = 1 << 23;
const MOST_COPIED_BYTES: u64 = 769 << 10;
/// With more calls at once or fewer cores, polling would take processors from work.
const MOST_CALLS: usize = 2;
const LEAST_CORES: usize = 8;
/// The scheduler's, and one for each call.
const MOST_RUNTIMES: usize = 1 + MOST_CALLS;

/// How long to poll for a call: a nanosecond for each ray and a moment more, or not at all.
pub fn time_for(rays: u64, copied_bytes: u64) -> Duration {
    let is_worth_it = rays <= MOST_RAYS && copied_bytes <= MOST_COPIED_BYTES;
    if is_worth_it { MOMENT + Duration::from_nanos(rays) } else { Duration::ZERO }
}

/// Whether there are cores to poll with, while `calls` are under way.
pub fn has_cores(calls: usize) -> bool {
    calls <= MOST_CALLS && cores() >= LEAST_CORES
}

/// Takes no lock, which a fork could leave held.
fn cores() -> usize {
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(thread::available_parallelism().map_or(1, usize::from), Relaxed);
    }
    CORES.load(Relaxed)
}

/// Keeps this runtime, which has one thread, polling for `time` from now, unless enough are. In a
/// run of calls it polls twice as long, to be awake for the next.
pub fn poll_runtime(time: Duration) {
    static POLLING: AtomicUsize = AtomicUsize::new(0);
    thread_local! {
        static LAST: Cell<Option<Instant>> = const { Cell::new(None) };
        static UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
    }
    if time.is_zero() {
        return;
    }
    let now = Instant::now();
    let is_in_a_run = LAST.replace(Some(now)).is_some_and(|last| now - last < 2 * time);
    if UNTIL.get().is_none() {
        let one_more = |count| (count < MOST_RUNTIMES).then_some(count + 1);
        if POLLING.fetch_update(Relaxed, Relaxed, one_more).is_err() {
            return;
        }
        tokio::spawn(async {
            while UNTIL.get().is_some_and(|until| Instant::now() < until) {
                thread::yield_now();
                tokio::task::yield_now().await;
            }
            UNTIL.set(None);
            POLLING.fetch_sub(1, Relaxed);
        });
    }
    UNTIL.set(UNTIL.get().max(Some(now + if is_in_a_run { 2 * time } else { time })));
}

/// Waits for `future`, and keeps whatever executor polls it from sleeping before `until`.
pub async fn poll_executor<T>(until: Instant, future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    poll_fn(|context| {
        let outcome = future.as_mut().poll(context);
        if outcome.is_pending() && Instant::now() < until {
            thread::yield_now();
            context.waker().wake_by_ref();
        }
        outcome
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::task::Poll;

    use tokio::runtime::Handle;

    use super::*;

    #[tokio::test]
    async fn one_task_keeps_a_runtime_polling_and_ends_by_itself() {
        let tasks = || Handle::current().metrics().num_alive_tasks();
        for _ in 0..2 {
            poll_runtime(Duration::ZERO);
            assert_eq!(tasks(), 0);
            poll_runtime(MOMENT);
            poll_runtime(MOMENT);
            assert_eq!(tasks(), 1);
            while tasks() > 0 {
                tokio::time::sleep(MOMENT).await;
            }
        }
    }

    #[tokio::test]
    async fn a_future_is_polled_unasked_only_until_the_time_is_up() {
        async fn polls(until: Instant) -> u32 {
            let mut polls = 0;
            let never_woken = poll_fn(|_| {
                polls += 1;
                if polls == 100 { Poll::Ready(()) } else { Poll::Pending }
            });
            let _ = tokio::time::timeout(Duration::from_secs(2), poll_executor(until, never_woken))
                .await;
            polls
        }
        assert_eq!(polls(Instant::now() + Duration::from_secs(60)).await, 100);
        assert!(polls(Instant::now()).await <= 2);
    }
}
