//! Decides what the worker runs next.
//!
//! Work goes out in rounds, one submission each, with few in flight. Nothing waits for
//! company: small batches merge only because they queued while the device was busy.

use std::{
    collections::{HashSet, VecDeque},
    convert::Infallible,
    mem,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use raycastd_backend::Key;
use raycastd_transport::polling;
use raycastd_worker::message::{Item, Outcome, Reply, Request};
use rustix::process::Signal;
use tokio::{
    sync::{mpsc, oneshot},
    time::interval,
};
use tracing::warn;

use super::{
    link::Link,
    loads::load,
    process::Worker,
    queue::Queue,
    watchdog::{RoundDeadline, WATCH_INTERVAL},
    work::{Command, Done, Failure, Verdict, Work},
};
use crate::{
    error::{Error, Result},
    fault::{Fault, LOST},
    loss::{Cause, Loss},
    metrics::Metrics,
};

/// One runs while the next waits on the device, so it never idles and a newcomer waits little.
const ROUNDS_IN_FLIGHT: usize = 2;
const MAX_ROUND_ITEMS: usize = 64;

pub struct Scheduler {
    inbox: mpsc::UnboundedReceiver<Command>,
    epoch: Arc<AtomicU64>,
    metrics: Arc<Metrics>,
    queue: Queue<Box<Work>>,
    /// Oldest first.
    rounds: VecDeque<Round>,
    /// What the worker was told to load and has not said is gone, and its unfinished jobs.
    loaded: HashSet<Key>,
    /// Faults wait while there are suspects, which would otherwise take the blame for them.
    faults: VecDeque<(Fault, oneshot::Sender<Result<()>>)>,
    pub injected: Injected,
}

/// Injected faults that outlast a worker.
#[derive(Default)]
pub struct Injected {
    lost_on: Option<String>,
    pub away_until: Option<Instant>,
    pub stuck_for: Option<Duration>,
}

struct Round {
    works: Vec<Work>,
    deadline: RoundDeadline,
}

impl Scheduler {
    pub fn new(
        inbox: mpsc::UnboundedReceiver<Command>,
        epoch: Arc<AtomicU64>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            inbox,
            epoch,
            metrics,
            queue: Queue::default(),
            rounds: VecDeque::new(),
            loaded: HashSet::new(),
            faults: VecDeque::new(),
            injected: Injected::default(),
        }
    }

    /// Keeps a worker busy until it is lost.
    pub async fn serve(
        &mut self,
        worker: &mut Worker,
        timeout: Duration,
    ) -> Result<Infallible, Loss> {
        self.metrics.worker_pid.store(worker.pid(), Relaxed);
        let mut watch = interval(WATCH_INTERVAL);
        watch.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            while let Ok(command) = self.inbox.try_recv() {
                self.accept(command, &mut worker.link);
            }
            self.dispatch(worker, timeout);
            tokio::select! {
                biased;
                _ = watch.tick() => self.check_progress()?,
                reply = worker.reply() => self.take_reply(reply?)?,
                Some(command) = self.inbox.recv() => self.accept(command, &mut worker.link),
            }
        }
    }

    /// After the worker has been reaped: sends all work back to be filled again.
    pub fn reset(&mut self, loss: &Loss) {
        self.epoch.fetch_add(1, Relaxed);
        self.loaded.clear();
        self.metrics.device_bytes.set(0);
        self.metrics.worker_pid.store(0, Relaxed);
        for mut work in self.rounds.drain(..).flat_map(|round| round.works) {
            work.answer(Verdict::Lost(loss.clone()));
        }
        self.queue.drain().for_each(|mut work| work.answer(Verdict::Stale));
    }

    /// Fails all work, present and arriving, until `wait` is over. Rounds in flight keep their
    /// memory, which a worker that has not ended may still touch.
    pub async fn refuse_during<T>(&mut self, error: &Error, wait: impl Future<Output = T>) -> T {
        let refuse = |work: &mut Work| work.answer(Verdict::Failed(error.clone().into()));
        self.rounds.iter_mut().flat_map(|round| &mut round.works).for_each(refuse);
        self.queue.drain().for_each(|mut work| refuse(&mut work));
        self.faults.drain(..).for_each(|(_, reply)| _ = reply.send(Err(error.clone())));
        let mut wait = pin!(wait);
        loop {
            tokio::select! {
                value = &mut wait => return value,
                Some(command) = self.inbox.recv() => match command {
                    Command::Run(mut work) => refuse(&mut work),
                    Command::Inject(_, reply) => _ = reply.send(Err(error.clone())),
                    Command::Free(_) => {}
                },
            }
        }
    }

    fn accept(&mut self, command: Command, link: &mut Link) {
        match command {
            Command::Run(mut work) if work.epoch != self.epoch.load(Relaxed) => {
                work.answer(Verdict::Stale);
            }
            Command::Run(work) => {
                polling::poll_runtime(work.payload.polling);
                self.queue.push(work.client.clone(), work);
            }
            Command::Free(key) => self.free(key, link),
            Command::Inject(fault, reply) => self.faults.push_back((fault, reply)),
        }
    }

    fn free(&mut self, key: Key, link: &mut Link) {
        if self.loaded.remove(&key) {
            link.send(&Request::Free(key));
        }
    }

    fn dispatch(&mut self, worker: &mut Worker, timeout: Duration) {
        if !self.faults.is_empty() && !self.has_suspects() {
            for (fault, reply) in mem::take(&mut self.faults) {
                self.inject(fault, worker);
                let _ = reply.send(Ok(()));
            }
        }
        while let Some(works) = self.next_round(&mut worker.link) {
            self.launch(works, &mut worker.link, timeout);
        }
    }

    fn has_suspects(&self) -> bool {
        self.queue.iter().any(|work| work.suspect) || self.suspect_in_flight()
    }

    fn suspect_in_flight(&self) -> bool {
        self.rounds.iter().any(|round| round.works.iter().any(|work| work.suspect))
    }

    pub fn inject(&mut self, fault: Fault, worker: &mut Worker) {
        warn!(?fault, "injecting a fault");
        match fault {
            Fault::Backend(fault) => worker.link.send(&Request::Inject(fault)),
            Fault::Kill => worker.signal(Signal::KILL),
            Fault::Stop => worker.signal(Signal::STOP),
            Fault::LostOn(id) => self.injected.lost_on = Some(id),
            Fault::Away(time) => {
                self.injected.away_until = Some(Instant::now() + time);
                worker.signal(Signal::KILL);
            }
            Fault::Stuck(time) => {
                self.injected.stuck_for = Some(time);
                worker.signal(Signal::STOP);
            }
        }
    }

    /// The work whose turn it is, with whatever else fits beside it, if it can go now.
    fn next_round(&mut self, link: &mut Link) -> Option<Vec<Work>> {
        while self.queue.peek()?.is_abandoned() {
            let mut work = self.queue.take(|_| true)?;
            self.free(work.job, link);
            // A caller that is still there finds out, as it fills again, which region has gone.
            work.answer(Verdict::Stale);
        }
        let room = if self.queue.peek()?.suspect { 1 } else { ROUNDS_IN_FLIGHT };
        if self.rounds.len() >= room || self.suspect_in_flight() {
            return None;
        }
        let loaded = &self.loaded;
        let mergeable = |work: &Work| !work.suspect && is_loaded(loaded, work);
        let first = *self.queue.take(|_| true)?;
        let (mut left, alone) = (1.0 - first.payload.cost, !mergeable(&first));
        let mut works = vec![first];
        while !alone
            && works.len() < MAX_ROUND_ITEMS
            && let Some(work) = self
                .queue
                .take(|work| work.payload.cost <= left && mergeable(work) && !work.is_abandoned())
        {
            left -= work.payload.cost;
            works.push(*work);
        }
        Some(works)
    }

    fn launch(&mut self, works: Vec<Work>, link: &mut Link, timeout: Duration) {
        let mut seconds = 0;
        let mut items = Vec::with_capacity(works.len());
        for work in &works {
            if !is_loaded(&self.loaded, work) {
                seconds += load(work, &mut self.loaded, link);
            }
            if work.payload.slice.is_some()
                && self.injected.lost_on.as_ref() == Some(&work.geometry.id)
            {
                link.send(&Request::Inject(LOST));
            }
            self.metrics.queued_seconds.inc_by(work.queued.elapsed().as_secs_f64());
            items.push(Item {
                job: work.job,
                geometry: work.geometry.key.get(),
                regions: work.payload.regions.iter().map(|region| region.key.get()).collect(),
                slice: work.payload.slice.clone(),
            });
        }
        link.send(&Request::Round(items));
        self.metrics.rounds.inc();
        self.rounds.push_back(Round {
            works,
            deadline: RoundDeadline::new(timeout, Duration::from_secs(seconds)),
        });
    }

    fn check_progress(&mut self) -> Result<(), Loss> {
        match self.rounds.front_mut().is_some_and(|oldest| oldest.deadline.runs_out()) {
            true => Err(Loss::new(Cause::Silence, "the worker is stuck in the driver")),
            false => Ok(()),
        }
    }

    fn take_reply(&mut self, reply: Reply) -> Result<(), Loss> {
        match reply {
            Reply::Round(outcomes) => {
                if self.rounds.front().is_none_or(|round| round.works.len() != outcomes.len()) {
                    return Err(Loss::new(Cause::Error, "the worker answered the wrong round"));
                }
                let works = self.rounds.pop_front().into_iter().flat_map(|round| round.works);
                works.zip(outcomes).for_each(|(work, outcome)| self.settle(work, outcome));
            }
            Reply::Unloaded { key, evicted } => {
                self.loaded.remove(&key);
                self.metrics.evictions.inc_by(evicted.into());
            }
            Reply::Built { gpu_nanos } => {
                _ = self.metrics.gpu_seconds.inc_by(gpu_nanos as f64 / 1e9)
            }
            Reply::MemoryUsed(bytes) => _ = self.metrics.device_bytes.set(bytes),
            Reply::Ready(_) | Reply::Heartbeat | Reply::Failed(_) => {}
        }
        Ok(())
    }

    fn settle(&mut self, mut work: Work, outcome: Outcome) {
        self.loaded.remove(&work.job);
        let too_large = |what, why| Error::too_large("device-memory", format!("{what}: {why}"));
        let verdict = match outcome {
            Outcome::Unfinished | Outcome::Missing => {
                if matches!(outcome, Outcome::Unfinished) {
                    self.loaded.insert(work.job);
                    // Its rays are long ones, whatever was expected.
                    work.payload.cost = 1.0;
                }
                work.queued = Instant::now();
                return self.queue.push(work.client.clone(), Box::new(work));
            }
            Outcome::Done(report) => {
                Verdict::Done(Done { report, slot: work.payload.slot.take(), ..Done::default() })
            }
            Outcome::Built(summary) => Verdict::Done(Done { summary, ..Done::default() }),
            Outcome::Crowded => Verdict::Crowded,
            Outcome::SliceTooLarge(why) => Verdict::Failed(Failure::TooLarge(too_large(
                "the query does not fit on the device beside its geometry",
                why,
            ))),
            Outcome::LoadTooLarge(why) => Verdict::Failed(
                too_large("the geometry or shared region does not fit on the device", why).into(),
            ),
            Outcome::Invalid(why) => {
                let (field, problem) = why.split_once(": ").unwrap_or(("request", &why));
                Verdict::Failed(Error::invalid(field, problem).into())
            }
        };
        // Let go of the geometry first: a caller that then releases it should find it freed.
        let reply = work.reply.take();
        drop(work);
        if let Some(reply) = reply {
            let _ = reply.send(verdict);
        }
    }
}

/// An unfinished job needs nothing loaded, since it keeps what it uses alive.
fn is_loaded(loaded: &HashSet<Key>, work: &Work) -> bool {
    loaded.contains(&work.job)
        || (loaded.contains(&work.geometry.key.get())
            && work.payload.regions.iter().all(|region| loaded.contains(&region.key.get())))
}
