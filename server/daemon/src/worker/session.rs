//! A worker's life with one engine.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    convert::Infallible,
    mem, thread,
    time::{Duration, Instant},
};

use raycastd_engine::{self as engine, Engine, Error, Geometry, Job, Options, Report, Round};

use super::{
    Stop, checks_leaks,
    link::Link,
    message::{ARENA, Item, Key, Load, Outcome, Reply, Request},
    report,
    trees::Trees,
};

/// For this long after a request or a result, a worker with a GPU polls without sleeping: waking
/// from sleep would take as long as a small batch does.
const SPIN: Duration = Duration::from_millis(2);
/// The same while a round is in flight: as long as a lone client's slice may take.
const BUSY_SPIN: Duration = Duration::from_millis(5);
/// After that, how often it looks at the fence.
const NAP: Duration = Duration::from_micros(100);

/// The outer error ends the worker; the inner one only an item.
type Attempt<T> = Result<Result<T, Outcome>, Stop>;

/// Fields drop in order, the engine last.
pub struct Session<'a> {
    link: &'a mut Link,
    in_flight: VecDeque<Flight>,
    unfinished: HashMap<Key, Job>,
    trees: Trees,
    regions: HashSet<Key>,
    /// Trees that the next round needs.
    keep: HashSet<Key>,
    /// Set if a load for the next round failed.
    failed_load: Option<Outcome>,
    reported_memory: u64,
    engine: Engine,
}

/// A round that is yet to be answered.
struct Flight {
    /// `None` if no item needed the device.
    round: Option<Round>,
    /// Each item's job, and its outcome unless that comes from the round.
    items: Vec<(Key, Option<Outcome>)>,
}

impl<'a> Session<'a> {
    pub fn serve(options: &Options, link: &'a mut Link) -> Result<Infallible, Stop> {
        let mut engine = Engine::new(options)?;
        engine.self_test()?;
        engine.attach(ARENA, link.descriptor()?)?;
        link.send(&Reply::Ready(engine.info().clone()))?;
        let mut session = Self {
            link,
            in_flight: VecDeque::new(),
            unfinished: HashMap::new(),
            trees: Trees::default(),
            regions: HashSet::new(),
            keep: HashSet::new(),
            failed_load: None,
            reported_memory: u64::MAX,
            engine,
        };
        let Err(stop) = session.run();
        match &stop {
            // Tearing down a failed device can block for ever, so the report goes first, except
            // where the teardown is what is being checked.
            Stop::Device(error) if !checks_leaks(options) || matches!(error, Error::Timeout(_)) => {
                report(session.link, error.clone())?;
            }
            Stop::Device(_) => {}
            Stop::Link(_) => {
                for round in mem::take(&mut session.in_flight).into_iter().filter_map(|f| f.round) {
                    session.engine.wait(round)?;
                }
            }
        }
        Err(stop)
    }

    fn run(&mut self) -> Result<Infallible, Stop> {
        // Polling would take a software device's processor away from it.
        let polls = !self.engine.info().software;
        let mut active = Instant::now();
        loop {
            while let Some(flight) = self.in_flight.front()
                && flight.round.as_ref().map_or(Ok(true), |round| self.engine.is_done(round))?
            {
                self.land()?;
                active = Instant::now();
            }
            self.flush()?;
            let wait = match (polls, self.in_flight.is_empty()) {
                (true, _) if active.elapsed() < SPIN => Some(Duration::ZERO),
                (true, false) if active.elapsed() < BUSY_SPIN => Some(Duration::ZERO),
                (_, true) => None,
                (true, false) => Some(NAP),
                (false, false) => Some(Duration::ZERO),
            };
            if let Some(request) = self.link.request(wait)? {
                self.handle(request)?;
                active = Instant::now();
            } else if polls {
                thread::yield_now();
            } else {
                self.land()?;
            }
        }
    }

    fn flush(&mut self) -> Result<(), Stop> {
        let used = self.engine.memory_used();
        if mem::replace(&mut self.reported_memory, used) != used {
            self.link.send(&Reply::MemoryUsed(used))?;
        }
        Ok(self.link.flush()?)
    }

    fn handle(&mut self, request: Request) -> Result<(), Stop> {
        match request {
            Request::Start(_) => {}
            Request::Keep(keys) => self.keep.extend(keys),
            Request::Load(key, load) => {
                // A build queues behind the rounds in flight, so their answers need not wait.
                self.land_all()?;
                if let Err(outcome) = self.load(key, load)? {
                    self.link.send(&Reply::Unloaded { key, evicted: false })?;
                    self.failed_load = Some(outcome);
                }
            }
            Request::Round(items) => {
                self.keep.extend(items.iter().map(|item| item.geometry));
                let flight = self.launch(&items)?;
                self.in_flight.push_back(flight);
                self.keep.clear();
                self.failed_load = None;
            }
            Request::Free(key) => {
                self.trees.remove(key);
                self.unfinished.remove(&key);
                if self.regions.remove(&key) {
                    self.engine.detach(key);
                }
            }
            Request::Inject(fault) => self.engine.inject(fault)?,
        }
        Ok(())
    }

    fn load(&mut self, key: Key, load: Load) -> Attempt<()> {
        let (built, meshes) = match load {
            Load::Region => {
                let file = self.link.descriptor()?;
                let attached = self.load_with(|engine| {
                    let file =
                        file.try_clone().map_err(|why| Error::OutOfMemory(why.to_string()))?;
                    engine.attach(key, file)
                })?;
                return Ok(attached.map(|()| _ = self.regions.insert(key)));
            }
            Load::Mesh { vertices, faces, preset, base } => {
                let (vertices, faces) = (self.link.array(vertices)?, self.link.array(faces)?);
                let (vertices, faces) = (vertices.elements(), faces.elements());
                // If there is no room for both, the base can go and the mesh be built afresh.
                let mut base = base.and_then(|base| self.trees.get(base));
                let built = self.load_with(|engine| match base.take() {
                    Some(base) => engine.refit_mesh(&base, vertices, faces),
                    None => engine.build_mesh(vertices, faces, preset),
                })?;
                (built, Vec::new())
            }
            Load::Scene { meshes, instances } => {
                let instances = self.link.array(instances)?;
                let trees: Option<Vec<Geometry>> =
                    meshes.iter().map(|&mesh| self.trees.get(mesh)).collect();
                let Some(trees) = trees else {
                    return Ok(Err(self.failed_load.take().unwrap_or(Outcome::Missing)));
                };
                (self.load_with(|engine| engine.build_scene(&trees, instances.elements()))?, meshes)
            }
        };
        if let Ok(geometry) = &built {
            self.link.send(&Reply::Built { gpu_nanos: geometry.build_nanos() })?;
        }
        Ok(built.map(|geometry| self.trees.insert(key, geometry, meshes)))
    }

    /// Runs one load of a round, unless an earlier one failed.
    fn load_with<T>(&mut self, load: impl FnMut(&mut Engine) -> Result<T, Error>) -> Attempt<T> {
        match self.failed_load.take() {
            Some(outcome) => Ok(Err(outcome)),
            None => self.with_room(Outcome::LoadTooLarge, load),
        }
    }

    /// Submits the items as one round.
    fn launch(&mut self, items: &[Item]) -> Result<Flight, Stop> {
        let mut failures = 0;
        loop {
            let (mut jobs, mut flight) = (Vec::new(), Flight { round: None, items: Vec::new() });
            for item in items {
                let outcome = match self.job(item)?.map(|job| jobs.push(job)) {
                    Ok(()) => None,
                    Err(Outcome::SliceTooLarge(_)) if !jobs.is_empty() => Some(Outcome::Crowded),
                    Err(outcome) => Some(outcome),
                };
                flight.items.push((item.job, outcome));
            }
            let job_count = jobs.len();
            if job_count == 0 {
                return Ok(flight);
            }
            let outcome = match self.engine.submit(jobs) {
                Ok(round) => return Ok(Flight { round: Some(round), ..flight }),
                Err(Error::OutOfMemory(_)) if self.make_room(&mut failures)? => continue,
                Err(Error::OutOfMemory(_)) if job_count > 1 => Outcome::Crowded,
                Err(error) => self.refusal(Outcome::SliceTooLarge, error)?,
            };
            for (_, open) in &mut flight.items {
                open.get_or_insert_with(|| outcome.clone());
            }
            return Ok(flight);
        }
    }

    /// The item's job, or its outcome if it needs none or can have none.
    fn job(&mut self, item: &Item) -> Attempt<Job> {
        let geometry = self.trees.get(item.geometry);
        if let Some(job) = self.unfinished.remove(&item.job) {
            return Ok(Ok(job));
        }
        let attached = item.regions.iter().all(|region| self.regions.contains(region));
        match (geometry.filter(|_| attached), &item.slice) {
            (None, _) => Ok(Err(self.failed_load.clone().unwrap_or(Outcome::Missing))),
            (Some(_), None) => Ok(Err(Outcome::Done(Report::default()))),
            (Some(geometry), Some(slice)) => self.with_room(Outcome::SliceTooLarge, |engine| {
                engine.prepare(&geometry, slice.clone())
            }),
        }
    }

    /// Tries `action` until it has the device memory that it needs, or no more can be freed.
    fn with_room<T>(
        &mut self,
        too_large: fn(String) -> Outcome,
        mut action: impl FnMut(&mut Engine) -> Result<T, Error>,
    ) -> Attempt<T> {
        let mut failures = 0;
        loop {
            match action(&mut self.engine) {
                Ok(value) => return Ok(Ok(value)),
                Err(Error::OutOfMemory(_)) if self.make_room(&mut failures)? => {}
                Err(error) => return self.refusal(too_large, error).map(Err),
            }
        }
    }

    /// Frees something: first the scratch of finished rounds, then trees, more of them each time
    /// so that a large build is not tried once for each small tree. False if nothing is left.
    fn make_room(&mut self, failures: &mut u32) -> Result<bool, Stop> {
        self.land_all()?;
        let mut freed = *failures == 0;
        let count = if freed { 0 } else { 1u64 << (*failures / 4).min(32) };
        *failures += 1;
        for key in (0..count).map_while(|_| self.trees.evict(&self.keep)) {
            self.link.send(&Reply::Unloaded { key, evicted: true })?;
            freed = true;
        }
        self.engine.trim();
        Ok(freed)
    }

    fn refusal(&self, too_large: fn(String) -> Outcome, error: Error) -> Result<Outcome, Stop> {
        match error {
            Error::OutOfMemory(_) if !self.unfinished.is_empty() => Ok(Outcome::Crowded),
            Error::OutOfMemory(why) => Ok(too_large(why)),
            Error::Invalid(why) => Ok(Outcome::Invalid(why)),
            fatal => Err(fatal.into()),
        }
    }

    /// Waits for the oldest round and answers it.
    fn land(&mut self) -> Result<(), Stop> {
        let Some(Flight { round, items }) = self.in_flight.pop_front() else { return Ok(()) };
        let results = round.map(|round| self.engine.wait(round)).transpose()?;
        let mut results = results.into_iter().flatten();
        let outcomes = items.into_iter().filter_map(|(key, outcome)| {
            outcome.or_else(|| match results.next()? {
                engine::Outcome::Done(report) => Some(Outcome::Done(report)),
                engine::Outcome::Unfinished(job) => {
                    self.unfinished.insert(key, job);
                    Some(Outcome::Unfinished)
                }
            })
        });
        Ok(self.link.send(&Reply::Round(outcomes.collect()))?)
    }

    fn land_all(&mut self) -> Result<(), Stop> {
        while !self.in_flight.is_empty() {
            self.land()?;
            self.flush()?;
        }
        Ok(())
    }
}
