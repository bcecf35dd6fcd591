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
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use raycastd_backend::Key;
use raycastd_transport::polling;
use raycastd_worker::message::{ARENA, Item, Outcome, Readiness, Reply, Request};
use rustix::process::Signal;
use tokio::{
    sync::{mpsc, oneshot},
    time::interval,
};
use tracing::warn;

use super::{
    builds::Builds,
    launcher::Launcher,
    link::Link,
    loads::{can_share_round, is_loaded, load},
    process::Worker,
    queue::Queue,
    reaper::{Quarantine, Reaper},
    watchdog::{RoundDeadline, WATCH_INTERVAL},
    work::{Command, Done, Failure, Verdict, Work},
};
use crate::{
    error::{Error, Result},
    fault::{Fault, Injected, LOST},
    loss::{Cause, Loss},
    metrics::Metrics,
    sync::lock,
};

/// One runs while the next waits on the device, so it never idles and a newcomer waits little.
const ROUNDS_IN_FLIGHT: usize = 2;
const MAX_ROUND_ITEMS: usize = 64;

pub struct Scheduler {
    inbox: mpsc::UnboundedReceiver<Command>,
    epoch: Arc<AtomicU64>,
    metrics: Arc<Metrics>,
    timeout: Duration,
    reaper: Reaper,
    queue: Queue<Box<Work>>,
    builds: Builds,
    /// Oldest first.
    rounds: VecDeque<Round>,
    /// What the worker was told to load and has not said is gone, and its unfinished jobs.
    loaded: HashSet<Key>,
    /// Faults wait while there are suspects, which would otherwise take the blame for them.
    faults: VecDeque<(Fault, oneshot::Sender<Result<()>>)>,
    /// The geometry on which every slice is made to lose the device.
    lost_on: Option<String>,
    injected: Arc<Mutex<Injected>>,
}

struct Round {
    works: Vec<Work>,
    deadline: RoundDeadline,
    /// When it left, a lost worker had yet to give back its device memory.
    was_crowded: bool,
}

impl Scheduler {
    pub fn new(
        inbox: mpsc::UnboundedReceiver<Command>,
        epoch: Arc<AtomicU64>,
        metrics: Arc<Metrics>,
        launcher: &Launcher,
    ) -> Self {
        Self {
            inbox,
            epoch,
            metrics,
            timeout: launcher.options.timeout,
            reaper: launcher.reaper.clone(),
            queue: Queue::default(),
            builds: Builds::default(),
            rounds: VecDeque::new(),
            loaded: HashSet::new(),
            faults: VecDeque::new(),
            lost_on: None,
            injected: launcher.injected.clone(),
        }
    }

    /// Keeps a worker busy until it is lost.
    pub async fn serve(
        &mut self,
        worker: &mut Worker,
        readiness: &Readiness,
    ) -> Result<Infallible, Loss> {
        self.metrics.worker_pid.store(worker.pid(), Relaxed);
        (self.builds, self.loaded) = (Builds::new(readiness), HashSet::from([ARENA]));
        let mut watch = interval(WATCH_INTERVAL);
        watch.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            while let Ok(command) = self.inbox.try_recv() {
                self.accept(command, &mut worker.link);
            }
            self.dispatch(worker);
            tokio::select! {
                biased;
                _ = watch.tick() => self.check_progress()?,
                reply = worker.reply() => self.take_reply(reply?)?,
                Some(command) = self.inbox.recv() => self.accept(command, &mut worker.link),
            }
        }
    }

    /// After a loss, sends all work back to be filled again, but for what it gives: that must
    /// wait until the lost worker has ended.
    pub fn reset(&mut self, loss: &Loss) -> Quarantine {
        self.epoch.fetch_add(1, Relaxed);
        self.metrics.device_bytes.set(0);
        self.metrics.worker_pid.store(0, Relaxed);
        let (mut quarantine, may_write) =
            (Quarantine::default(), !loss.cause.leaves_device_still());
        for mut work in self.rounds.drain(..).flat_map(|round| round.works) {
            if may_write && work.writes_to_client() {
                quarantine.work.push((work, loss.clone()));
                continue;
            }
            work.answer(Verdict::Lost(loss.clone()));
            quarantine.memory.extend(may_write.then_some(work.payload));
        }
        let (building, waiting) = self.builds.drain();
        building.into_iter().for_each(|mut work| work.answer(Verdict::Lost(loss.clone())));
        self.queue
            .drain()
            .map(|work| *work)
            .chain(waiting)
            .for_each(|mut work| work.answer(Verdict::Stale));
        quarantine
    }

    /// While there is no worker, fails all work until `wait` is over.
    pub async fn refuse_during<T>(&mut self, error: &Error, wait: impl Future<Output = T>) -> T {
        let refuse = |work: &mut Work| work.answer(Verdict::Failed(error.clone().into()));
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
            Command::Run(mut work) if self.reaper.is_stuck() => {
                work.answer(Verdict::Failed(Reaper::refusal().into()));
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

    fn dispatch(&mut self, worker: &mut Worker) {
        if !self.faults.is_empty() && !self.has_suspects() {
            for (fault, reply) in mem::take(&mut self.faults) {
                self.inject(fault, worker);
                let _ = reply.send(Ok(()));
            }
        }
        let link = &mut worker.link;
        loop {
            while let Some(works) = self.next_round(link) {
                self.launch(works, link);
            }
            if !self.builds.can_advance() || self.has_suspects() {
                return;
            }
            if let Some(work) = self.builds.advance(&self.loaded, link, self.timeout) {
                self.requeue(work);
            }
        }
    }

    fn requeue(&mut self, mut work: Work) {
        work.queued = Instant::now();
        self.queue.push(work.client.clone(), Box::new(work));
    }

    fn has_suspects(&self) -> bool {
        self.queue.iter().any(|work| work.suspect) || self.suspect_in_flight()
    }

    fn suspect_in_flight(&self) -> bool {
        self.rounds.iter().any(|round| round.works.iter().any(|work| work.suspect))
    }

    pub fn inject(&mut self, fault: Fault, worker: &mut Worker) {
        warn!(?fault, "injecting a fault");
        let mut injected = lock(&self.injected);
        match fault {
            Fault::Backend(fault) => worker.link.send(&Request::Inject(fault)),
            Fault::Kill => worker.signal(Signal::KILL),
            Fault::Stop => worker.signal(Signal::STOP),
            Fault::LostOn(id) => self.lost_on = Some(id),
            Fault::Exclusive => injected.is_exclusive = true,
            Fault::LostAll => {
                injected.standbys_lost = true;
                worker.link.send(&Request::Inject(LOST));
            }
            Fault::Away(time) => {
                (injected.away_until, injected.standbys_lost) = (Some(Instant::now() + time), true);
                worker.signal(Signal::KILL);
            }
            Fault::Stuck(time) => {
                injected.stuck_for = Some(time);
                worker.signal(Signal::STOP);
            }
        }
    }

    /// The work whose turn it is, with whatever else fits beside it, if it can go now.
    fn next_round(&mut self, link: &mut Link) -> Option<Vec<Work>> {
        loop {
            let next = self.queue.peek()?;
            if next.is_abandoned() {
                let mut work = self.queue.take(|_| true)?;
                self.free(work.job, link);
                // A caller that is still there finds out, as it fills again, which region has gone.
                work.answer(Verdict::Stale);
            } else if self.builds.wants(next, &self.loaded) {
                self.builds.push(*self.queue.take(|_| true)?);
            } else {
                break;
            }
        }
        let has_room = match self.queue.peek()?.suspect {
            true => self.rounds.is_empty() && !self.builds.is_running(),
            false => self.rounds.len() < ROUNDS_IN_FLIGHT && !self.suspect_in_flight(),
        };
        if !has_room {
            return None;
        }
        let loaded = &self.loaded;
        let mergeable = |work: &Work| can_share_round(loaded, work);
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

    fn launch(&mut self, works: Vec<Work>, link: &mut Link) {
        let mut seconds = 0;
        let mut items = Vec::with_capacity(works.len());
        for work in &works {
            if !is_loaded(&self.loaded, work) {
                seconds += load(work, &mut self.loaded, link);
            }
            if work.payload.slice.is_some() && self.lost_on.as_ref() == Some(&work.geometry.id) {
                link.send(&Request::Inject(LOST));
            }
            self.metrics.queued_seconds.inc_by(work.queued.elapsed().as_secs_f64());
            items.push(Item {
                job: work.job,
                geometry: work.geometry.key.get(),
                regions: work.memories().map(|(key, ..)| key).collect(),
                slice: work.payload.slice.clone(),
            });
        }
        link.send(&Request::Round(items));
        self.metrics.rounds.inc();
        self.rounds.push_back(Round {
            works,
            deadline: RoundDeadline::new(self.timeout, Duration::from_secs(seconds)),
            was_crowded: self.reaper.is_busy(),
        });
    }

    fn check_progress(&mut self) -> Result<(), Loss> {
        let is_late = self.rounds.front_mut().is_some_and(|oldest| oldest.deadline.runs_out());
        match is_late || self.builds.runs_out() {
            true => Err(Loss::new(Cause::Silence, "the worker is stuck in the driver")),
            false => Ok(()),
        }
    }

    fn take_reply(&mut self, reply: Reply) -> Result<(), Loss> {
        match reply {
            Reply::Round(outcomes) => {
                let fits =
                    self.rounds.front().is_some_and(|next| next.works.len() == outcomes.len());
                let Some(round) = fits.then(|| self.rounds.pop_front()).flatten() else {
                    return Err(Loss::new(Cause::Error, "the worker answered the wrong round"));
                };
                for (work, outcome) in round.works.into_iter().zip(outcomes) {
                    self.settle(work, outcome, round.was_crowded);
                }
            }
            Reply::BuildEnded { is_loaded } => {
                let ready = self.builds.end(is_loaded, &mut self.loaded);
                ready.into_iter().for_each(|work| self.requeue(work));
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

    fn settle(&mut self, mut work: Work, outcome: Outcome, was_crowded: bool) {
        self.loaded.remove(&work.job);
        let too_large = |what, why| Error::too_large("device-memory", format!("{what}: {why}"));
        let verdict = match outcome {
            Outcome::Unfinished | Outcome::Missing => {
                if matches!(outcome, Outcome::Unfinished) {
                    self.loaded.insert(work.job);
                    // Its rays are long ones, whatever was expected.
                    work.payload.cost = 1.0;
                }
                return self.requeue(work);
            }
            Outcome::Done(report) => {
                Verdict::Done(Done { report, slot: work.payload.slot.take(), ..Done::default() })
            }
            Outcome::Built(summary) => Verdict::Done(Done { summary, ..Done::default() }),
            Outcome::Crowded => Verdict::Crowded,
            Outcome::SliceTooLarge(_) | Outcome::LoadTooLarge(_) if was_crowded => Verdict::Crowded,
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
