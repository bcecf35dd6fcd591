//! The timed part of a load run.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use raycastd_client::{Client, Options};
use rayon::prelude::*;

use super::{
    caller::Caller,
    flags::{Load, Query, Transport, name},
    summary::{Score, Summary},
    workload::Workload,
};
use crate::report::bar;

/// How often a waiting thread looks whether the run is over.
const TICK: Duration = Duration::from_millis(50);
/// The rays of the request that shows a recovery.
const PROBE_RAYS: usize = 1024;

pub struct Run<'a> {
    load: &'a Load,
    workload: &'a Workload,
    queries: Vec<Query>,
    stop: &'a AtomicBool,
    next_request: AtomicUsize,
    /// What went wrong first.
    trouble: OnceLock<String>,
}

impl<'a> Run<'a> {
    pub fn new(load: &'a Load, workload: &'a Workload, stop: &'a AtomicBool) -> Self {
        Self {
            load,
            workload,
            queries: load.queries(),
            stop,
            next_request: AtomicUsize::new(0),
            trouble: OnceLock::new(),
        }
    }

    pub fn measure(self, client: &Client, options: &Options) -> Result<Summary> {
        let mut callers =
            in_threads(0..self.load.clients, |_| self.warm_caller(client.address(), options))?;
        let before = client.status().wait()?;
        let start = Instant::now();
        let (scores, end, faults) = thread::scope(|scope| {
            scope.spawn(|| self.show_progress(start));
            let faults = scope.spawn(|| {
                self.inject_faults(client).inspect_err(|_| self.stop.store(true, Relaxed))
            });
            let scores = in_threads(&mut callers, |caller| Ok(self.send(caller, start)));
            self.stop.store(true, Relaxed);
            (scores, Instant::now(), joined(faults))
        });
        let (mut score, (probes, recoveries)) = (Score::default(), faults?);
        scores?.iter().for_each(|other| score.add(other));
        let unsent = self.count_unsent(start, end, &mut score);
        let after = client.status().timeout(self.load.timeout).wait();
        callers.into_iter().try_for_each(Caller::close)?;
        Ok(Summary {
            load: self.load.clone(),
            time: end - start,
            score,
            unsent,
            probes,
            recoveries,
            first_calls: Vec::new(),
            before,
            after: after.ok(),
            trouble: self.trouble.into_inner(),
        })
    }

    /// A new client that has made each kind of request at least once.
    fn warm_caller(&self, address: &str, options: &Options) -> Result<Caller<'a>> {
        let client = Client::connect_with(address, options.clone()).wait()?;
        let mut caller = Caller::new(self.workload, &client, self.load.transport)?;
        let end = Instant::now() + self.load.warm_up.unwrap_or_default();
        loop {
            for &query in &self.queries {
                caller.ask(query, self.workload.window(query, usize::MAX))?;
            }
            if Instant::now() >= end || self.stop.load(Relaxed) {
                return Ok(caller);
            }
        }
    }

    /// When request `number` is due, in a run at a fixed rate.
    fn due(&self, number: usize, start: Instant) -> Option<Instant> {
        self.load.rate.map(|rate| start + Duration::from_secs_f64(number as f64 / rate))
    }

    fn is_part_of_run(&self, number: usize, at: Instant, start: Instant) -> bool {
        self.load.count.map_or(at - start < self.load.duration, |count| number < count)
    }

    /// Takes the next request, until the run is over.
    fn send(&self, caller: &mut Caller, start: Instant) -> Score {
        let mut score = Score::default();
        while self.is_part_of_run(0, Instant::now(), start) {
            let number = self.next_request.fetch_add(1, Relaxed);
            // A request that must wait for a free client is late, and that counts as latency.
            let due = self.due(number, start).unwrap_or_else(Instant::now);
            if !self.is_part_of_run(number, due, start) || !self.sleep_until(due) {
                break;
            }
            let query = self.queries[number % self.queries.len()];
            self.request(caller, query, self.workload.window(query, number), due, &mut score);
        }
        score
    }

    /// Makes a request and checks its answer. Returns when a right one came.
    fn request(
        &self,
        caller: &mut Caller,
        query: Query,
        window: std::ops::Range<usize>,
        due: Instant,
        score: &mut Score,
    ) -> Option<Instant> {
        let expected = self.workload.expected(query, window.clone());
        let trouble = match caller.ask(query, window) {
            Ok(answer) if same(&answer.words, expected) => {
                score.record(answer.at - due, self.workload.ray_count(query));
                return Some(answer.at);
            }
            Ok(answer) => {
                score.wrong += 1;
                let count =
                    answer.words.iter().zip(expected).filter(|(got, right)| got != right).count();
                format!("{count} of {} words differ", expected.len())
            }
            Err(error) => {
                score.failed += 1;
                error.to_string()
            }
        };
        self.trouble.get_or_init(|| format!("{}: {trouble}", name(query)));
        None
    }

    /// The requests that were due but found no free client. Their wait so far counts as latency.
    fn count_unsent(&self, start: Instant, end: Instant, score: &mut Score) -> u64 {
        let mut unsent = 0;
        for number in self.next_request.load(Relaxed).. {
            let due = self
                .due(number, start)
                .filter(|&due| due < end && self.is_part_of_run(number, due, start));
            let Some(due) = due else { break };
            score.record_latency(end - due);
            unsent += 1;
        }
        unsent
    }

    /// Injects faults until the run is over. Returns the score of the request that follows each,
    /// and the times from a fault to that request's right answer.
    fn inject_faults(&self, client: &Client) -> Result<(Score, Vec<Duration>)> {
        let (mut score, mut times) = (Score::default(), Vec::new());
        if self.load.fault.is_empty() {
            return Ok((score, times));
        }
        let mut caller = Caller::new(self.workload, client, Transport::Auto)?;
        for fault in
            self.load.fault.iter().cycle().take(self.load.fault_count.unwrap_or(usize::MAX))
        {
            if !self.sleep_until(Instant::now() + self.load.fault_every) {
                break;
            }
            let injected = Instant::now();
            let injection = client.inject_fault(fault).timeout(self.load.timeout).wait();
            injection.with_context(|| format!("cannot inject the fault {fault:?}"))?;
            let answered =
                self.request(&mut caller, Query::Closest, 0..PROBE_RAYS, injected, &mut score);
            times.extend(answered.map(|answered| answered - injected));
        }
        self.stop.store(true, Relaxed);
        // Dropped, it would release its hold only in the background, after the last status.
        caller.close()?;
        Ok((score, times))
    }

    fn show_progress(&self, start: Instant) {
        let (count, duration) = (self.load.count, self.load.duration);
        let bar = bar("load", count.map_or(duration.as_millis() as u64, |count| count as u64));
        while self.sleep_until(Instant::now() + 2 * TICK) {
            let sent = self.next_request.load(Relaxed) as u64;
            bar.set_position(count.map_or(start.elapsed().as_millis() as u64, |_| sent));
            let warning = if self.trouble.get().is_some() { ", NOT ALL RIGHT" } else { "" };
            bar.set_message(format!("{sent} requests{warning}"));
        }
    }

    /// Returns false, perhaps early, if the run has been stopped.
    fn sleep_until(&self, time: Instant) -> bool {
        while !self.stop.load(Relaxed) {
            match time.checked_duration_since(Instant::now()) {
                Some(left) => thread::sleep(left.min(TICK)),
                None => return true,
            }
        }
        false
    }
}

/// One thread would take longer over a large answer than the daemon did, and leave it idle.
fn same(got: &[u32], right: &[u32]) -> bool {
    const WORDS: usize = 1 << 18;
    if got.len() <= WORDS || got.len() != right.len() {
        return got == right;
    }
    got.par_chunks(WORDS).zip(right.par_chunks(WORDS)).all(|(got, right)| got == right)
}

/// Runs `work` on each item, all at once.
fn in_threads<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(joined).collect()
    })
}

fn joined<T>(thread: thread::ScopedJoinHandle<Result<T>>) -> Result<T> {
    thread.join().unwrap_or_else(|_| Err(anyhow!("a client's thread panicked")))
}
