//! A worker's life with one device.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    convert::Infallible,
    io, mem, thread,
    time::{Duration, Instant},
};

use raycastd_backend::{self as backend, Backend, Error, Faces, Key, Options, Summary};

use crate::{
    link::Link,
    message::{ARENA, Item, Load, Outcome, Reply, Request},
    trees::Trees,
};

/// For this long after a request or a result, a worker polls without sleeping if it may: waking
/// from sleep would take as long as a small batch does.
const SPIN: Duration = Duration::from_millis(2);
/// The same while a round is in flight: as long as a lone client's slice may take.
const BUSY_SPIN: Duration = Duration::from_millis(5);
/// After that, how often it looks at the fence.
const NAP: Duration = Duration::from_micros(100);

/// Why a worker stops.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error(transparent)]
    Device(#[from] Error),
    #[error(transparent)]
    Link(#[from] io::Error),
}

/// Whether a worker frees everything even after a failure, to see that nothing is left.
pub fn checks_leaks(options: &Options) -> bool {
    options.validate || options.poison
}

/// The outer error ends the worker; the inner one only an item.
type Attempt<T> = Result<Result<T, Outcome>, Stop>;

/// Fields drop in order, the backend last.
pub struct Session<'a, B: Backend> {
    link: &'a mut Link,
    in_flight: VecDeque<PendingRound<B>>,
    unfinished: HashMap<Key, B::Job>,
    trees: Trees<B::Geometry>,
    regions: HashSet<Key>,
    /// Trees that the next round needs.
    keep: HashSet<Key>,
    /// Set if a load for the next round failed.
    failed_load: Option<Outcome>,
    reported_memory: u64,
    backend: B,
}

/// A round that is yet to be answered.
struct PendingRound<B: Backend> {
    /// `None` if no item needed the device.
    round: Option<B::Round>,
    /// Each item's job and geometry, and its outcome unless that comes from the round.
    items: Vec<(Key, Option<B::Geometry>, Option<Outcome>)>,
}

impl<'a, B: Backend> Session<'a, B> {
    pub fn serve(
        opened: Result<B, Error>,
        options: &Options,
        link: &'a mut Link,
    ) -> Result<Infallible, Stop> {
        let mut backend = opened?;
        backend.attach(ARENA, &link.descriptor()?, None)?;
        link.send(&Reply::Ready(Box::new(backend.capabilities().clone())));
        let mut session = Self {
            link,
            in_flight: VecDeque::new(),
            unfinished: HashMap::new(),
            trees: Trees::new(),
            regions: HashSet::new(),
            keep: HashSet::new(),
            failed_load: None,
            reported_memory: u64::MAX,
            backend,
        };
        let Err(stop) = session.run();
        match &stop {
            // Tearing down a failed device can block for ever, so the report goes first, except
            // where the teardown is what is being checked.
            Stop::Device(error) if !checks_leaks(options) || matches!(error, Error::Timeout(_)) => {
                session.link.report(error.clone())?;
            }
            Stop::Device(_) => {}
            Stop::Link(_) => {
                for round in mem::take(&mut session.in_flight).into_iter().filter_map(|f| f.round) {
                    session.backend.wait(round)?;
                }
            }
        }
        Err(stop)
    }

    fn run(&mut self) -> Result<Infallible, Stop> {
        let polls = self.backend.capabilities().allows_polling;
        let mut active = Instant::now();
        loop {
            while let Some(pending) = self.in_flight.front()
                && pending.round.as_ref().map_or(Ok(true), |round| self.backend.is_done(round))?
            {
                self.answer_oldest()?;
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
                self.answer_oldest()?;
            }
        }
    }

    fn flush(&mut self) -> Result<(), Stop> {
        let used = self.backend.memory_used();
        if mem::replace(&mut self.reported_memory, used) != used {
            self.link.send(&Reply::MemoryUsed(used));
        }
        Ok(self.link.flush()?)
    }

    fn handle(&mut self, request: Request) -> Result<(), Stop> {
        match request {
            Request::Start(_) => {}
            Request::Keep(keys) => self.keep.extend(keys),
            Request::Load(key, load) => {
                // A build queues behind the rounds in flight, so their answers need not wait.
                self.answer_all()?;
                if let Err(outcome) = self.load(key, load)? {
                    self.link.send(&Reply::Unloaded { key, evicted: false });
                    self.failed_load = Some(outcome);
                }
            }
            Request::Round(items) => {
                self.keep.extend(items.iter().map(|item| item.geometry));
                let pending = self.submit(&items)?;
                self.in_flight.push_back(pending);
                self.keep.clear();
                self.failed_load = None;
            }
            Request::Free(key) => {
                self.trees.remove(key);
                self.unfinished.remove(&key);
                if self.regions.remove(&key) {
                    self.backend.detach(key);
                }
            }
            Request::Inject(fault) => self.backend.inject(fault)?,
        }
        Ok(())
    }

    fn load(&mut self, key: Key, load: Load) -> Attempt<()> {
        let mut parts = Vec::new();
        let is_shared = matches!(load, Load::MeshTemplate { .. } | Load::SceneTemplate { .. });
        if is_shared && !self.backend.capabilities().imports_device_memory {
            let problem = "header.id: shared geometry needs a device that imports device memory";
            self.failed_load = Some(Outcome::Invalid(problem.into()));
        }
        let built = match load {
            Load::Region(device) => {
                let file = self.link.descriptor()?;
                let attached = self.load_with(|backend| backend.attach(key, &file, device))?;
                return Ok(attached.map(|()| _ = self.regions.insert(key)));
            }
            Load::Mesh { vertices, faces, materials, preset, base } => {
                let (vertices, faces) = (self.link.array(vertices)?, self.link.array(faces)?);
                let materials = self.link.array(materials)?;
                let (vertices, faces) = (vertices.elements(), faces.elements());
                // If there is no room for both, the base can go and the mesh be built afresh.
                let mut base = base.and_then(|base| self.trees.get(base));
                self.load_with(|backend| {
                    let mesh = match base.take() {
                        Some(base) => backend.refit_mesh(&base, vertices, faces),
                        None => backend.build_mesh(vertices, faces, preset),
                    };
                    with_materials(backend, mesh?, materials.elements())
                })?
            }
            Load::Scene { meshes, instances, worlds, frame } => {
                let (instances, worlds) = (self.link.array(instances)?, self.link.array(worlds)?);
                parts = meshes;
                self.load_from(&parts, |backend, meshes| {
                    backend.build_scene(
                        meshes,
                        &frame.place_all(instances.elements())?,
                        worlds.elements(),
                    )
                })?
            }
            Load::MeshTemplate { faces, materials, view, vertex_count, preset } => {
                let (faces, materials) = (self.link.array(faces)?, self.link.array(materials)?);
                let faces = || view.as_ref().map_or(Faces::Host(faces.elements()), Faces::Shared);
                self.load_with(|backend| {
                    let template = backend.mesh_template(faces(), vertex_count, preset)?;
                    with_materials(backend, template, materials.elements())
                })?
            }
            Load::SceneTemplate { instances, worlds } => {
                let (instances, worlds) = (self.link.array(instances)?, self.link.array(worlds)?);
                self.load_with(|backend| {
                    backend.scene_template(instances.elements(), worlds.elements())
                })?
            }
            Load::Filled { parts: keys, filling } => {
                parts = keys;
                self.load_from(&parts, |backend, parts| {
                    backend.fill(&parts[0], &parts[1..], &filling)
                })?
            }
        };
        if let Ok(geometry) = &built {
            self.link.send(&Reply::Built { gpu_nanos: B::build_nanos(geometry) });
        }
        Ok(built.map(|geometry| self.trees.insert(key, geometry, parts)))
    }

    /// Runs a load that is made from other geometry.
    fn load_from<T>(
        &mut self,
        parts: &[Key],
        load: impl Fn(&mut B, &[B::Geometry]) -> Result<T, Error>,
    ) -> Attempt<T> {
        match parts.iter().map(|&part| self.trees.get(part)).collect::<Option<Vec<_>>>() {
            Some(parts) => self.load_with(|backend| load(backend, &parts)),
            None => Ok(Err(self.failed_load.take().unwrap_or(Outcome::Missing))),
        }
    }

    /// Runs one load of a round, unless an earlier one failed.
    fn load_with<T>(&mut self, load: impl FnMut(&mut B) -> Result<T, Error>) -> Attempt<T> {
        match self.failed_load.take() {
            Some(outcome) => Ok(Err(outcome)),
            None => self.with_room(Outcome::LoadTooLarge, load),
        }
    }

    /// Submits the items as one round.
    fn submit(&mut self, items: &[Item]) -> Result<PendingRound<B>, Stop> {
        let mut failures = 0;
        loop {
            let (mut jobs, mut pending) =
                (Vec::new(), PendingRound { round: None, items: Vec::new() });
            for item in items {
                let outcome = match self.job(item)?.map(|job| jobs.push(job)) {
                    Ok(()) => None,
                    Err(Outcome::SliceTooLarge(_)) if !jobs.is_empty() => Some(Outcome::Crowded),
                    Err(outcome) => Some(outcome),
                };
                pending.items.push((item.job, self.trees.get(item.geometry), outcome));
            }
            let job_count = jobs.len();
            if job_count == 0 {
                return Ok(pending);
            }
            let outcome = match self.backend.submit(jobs) {
                Ok(round) => return Ok(PendingRound { round: Some(round), ..pending }),
                Err(Error::OutOfMemory(_)) if self.make_room(&mut failures)? => continue,
                Err(Error::OutOfMemory(_)) if job_count > 1 => Outcome::Crowded,
                Err(error) => self.refusal(Outcome::SliceTooLarge, error)?,
            };
            for (.., open) in &mut pending.items {
                open.get_or_insert_with(|| outcome.clone());
            }
            return Ok(pending);
        }
    }

    /// The item's job, or its outcome if it needs none or can have none.
    fn job(&mut self, item: &Item) -> Attempt<B::Job> {
        let geometry = self.trees.get(item.geometry);
        if let Some(job) = self.unfinished.remove(&item.job) {
            return Ok(Ok(job));
        }
        let attached = item.regions.iter().all(|region| self.regions.contains(region));
        match (geometry.filter(|_| attached), &item.slice) {
            (None, _) => Ok(Err(self.failed_load.clone().unwrap_or(Outcome::Missing))),
            (Some(_), None) => Ok(Err(Outcome::Built(Summary::default()))),
            (Some(geometry), Some(slice)) => {
                self.with_room(Outcome::SliceTooLarge, |backend| backend.prepare(&geometry, slice))
            }
        }
    }

    /// Tries `action` until it has the device memory that it needs, or no more can be freed.
    fn with_room<T>(
        &mut self,
        too_large: fn(String) -> Outcome,
        mut action: impl FnMut(&mut B) -> Result<T, Error>,
    ) -> Attempt<T> {
        let mut failures = 0;
        loop {
            match action(&mut self.backend) {
                Ok(value) => return Ok(Ok(value)),
                Err(Error::OutOfMemory(_)) if self.make_room(&mut failures)? => {}
                Err(error) => return self.refusal(too_large, error).map(Err),
            }
        }
    }

    /// Frees something: first the scratch of finished rounds, then trees, more of them each time
    /// so that a large build is not tried once for each small tree. False if nothing is left.
    fn make_room(&mut self, failures: &mut u32) -> Result<bool, Stop> {
        self.answer_all()?;
        let mut freed = *failures == 0;
        let count = if freed { 0 } else { 1u64 << (*failures / 4).min(32) };
        *failures += 1;
        for key in (0..count).map_while(|_| self.trees.evict(&self.keep)) {
            self.link.send(&Reply::Unloaded { key, evicted: true });
            freed = true;
        }
        self.backend.trim();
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
    fn answer_oldest(&mut self) -> Result<(), Stop> {
        let Some(PendingRound { round, items }) = self.in_flight.pop_front() else { return Ok(()) };
        let results = round.map(|round| self.backend.wait(round)).transpose()?;
        let mut results = results.into_iter().flatten();
        let mut outcomes = Vec::new();
        for (key, geometry, outcome) in items {
            let result = if outcome.is_none() { results.next() } else { None };
            let summary = match geometry.as_ref().map_or(Ok(Summary::default()), B::settle) {
                Ok(summary) => summary,
                Err(error) => {
                    outcomes.push(self.refusal(Outcome::LoadTooLarge, error)?);
                    continue;
                }
            };
            if summary.gpu_nanos > 0 {
                self.link.send(&Reply::Built { gpu_nanos: summary.gpu_nanos });
            }
            outcomes.push(match (result, outcome) {
                (Some(backend::Outcome::Done(report)), _) => Outcome::Done(report),
                (Some(backend::Outcome::Invalid(why)), _) => Outcome::Invalid(why),
                (Some(backend::Outcome::Unfinished(job)), _) => {
                    self.unfinished.insert(key, job);
                    Outcome::Unfinished
                }
                (None, Some(Outcome::Built(_)) | None) => Outcome::Built(summary),
                (None, Some(outcome)) => outcome,
            });
        }
        self.link.send(&Reply::Round(outcomes));
        Ok(())
    }

    fn answer_all(&mut self) -> Result<(), Stop> {
        while !self.in_flight.is_empty() {
            self.answer_oldest()?;
            self.flush()?;
        }
        Ok(())
    }
}

fn with_materials<B: Backend>(
    backend: &mut B,
    mesh: B::Geometry,
    materials: &[u32],
) -> Result<B::Geometry, Error> {
    if materials.is_empty() { Ok(mesh) } else { backend.with_materials(mesh, materials) }
}
