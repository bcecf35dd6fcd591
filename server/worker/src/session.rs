//! A worker's life with one device.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    convert::Infallible,
    fs, mem, thread,
    time::{Duration, Instant},
};

use raycastd_backend::{self as backend, Backend, Error, Faces, Key, Options, Summary};
use raycastd_model::Preset;

use crate::{
    build::{Build, with_materials},
    build_thread::BuildThread,
    link::Link,
    message::{ARENA, Item, Load, Outcome, Readiness, Reply, Request},
    stop::Stop,
    trees::Trees,
};

/// For this long after a request or a result, a worker polls without sleeping if it may: waking
/// from sleep would take as long as a small batch does.
const SPIN: Duration = Duration::from_millis(2);
/// The same while a round is in flight: as long as a lone client's slice may take.
const BUSY_SPIN: Duration = Duration::from_millis(5);
/// After that, how often it looks at the fence, and at a build in the background.
const NAP: Duration = Duration::from_micros(100);

/// Whether a worker frees everything even after a failure, to see that nothing is left.
pub fn checks_leaks(options: &Options) -> bool {
    options.validate || options.poison
}

/// The outer error ends the worker; the inner one only an item.
type Attempt<T> = Result<Result<T, Outcome>, Stop>;

type BuildWithParts<B> = (Build<B>, Vec<Key>);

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
    building: Option<PendingBuild>,
    build_thread: Option<BuildThread<B>>,
    backend: B,
}

/// A build in the background.
struct PendingBuild {
    key: Key,
    /// A scene's meshes, which stay until it ends.
    parts: HashSet<Key>,
    /// How often it has run out of memory.
    failures: u32,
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
        let mut session = Self {
            link,
            in_flight: VecDeque::new(),
            unfinished: HashMap::new(),
            trees: Trees::new(),
            regions: HashSet::from([ARENA]),
            keep: HashSet::new(),
            failed_load: None,
            reported_memory: backend.memory_used(),
            building: None,
            build_thread: backend.builder().map(BuildThread::start).transpose()?,
            backend,
        };
        session.send_ready();
        let Err(mut stop) = session.run();
        if matches!(stop, Stop::Device(Error::DeviceLost(_)))
            && let Err(error) = session.await_stillness()
        {
            stop = error.into();
        }
        match &stop {
            // Tearing down a failed device can block for ever, so the report goes first, except
            // where the teardown is what is being checked.
            Stop::Device(error) if !checks_leaks(options) || matches!(error, Error::Timeout(_)) => {
                session.link.report(error.clone())?;
                // The daemon picks the time for a teardown, which would slow the successor.
                session.link.await_close();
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

    fn send_ready(&mut self) {
        self.link.send(&Reply::Ready(Box::new(Readiness {
            capabilities: self.backend.capabilities().clone(),
            builds_in_background: self.build_thread.is_some(),
            device_bytes: self.backend.memory_held(),
        })));
    }

    /// Waits until no work that could write to attached memory is running.
    fn await_stillness(&mut self) -> Result<(), Error> {
        for PendingRound { round, items } in mem::take(&mut self.in_flight) {
            let waited = round.and_then(|round| self.backend.wait(round).err());
            let geometry = items.iter().filter_map(|(_, geometry, _)| geometry.as_ref());
            let settled = geometry.filter_map(|geometry| B::settle(geometry).err());
            let may_run = |error: &_| !matches!(error, Error::DeviceLost(_) | Error::Invalid(_));
            waited.into_iter().chain(settled).find(may_run).map_or(Ok(()), Err)?;
        }
        Ok(())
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
            self.check_build()?;
            self.flush()?;
            let wait = match (polls, self.in_flight.is_empty()) {
                (true, _) if active.elapsed() < SPIN => Some(Duration::ZERO),
                (true, false) if active.elapsed() < BUSY_SPIN => Some(Duration::ZERO),
                (_, true) => self.is_busy_in_background().then_some(NAP),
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
            Request::TakeOver => {
                // Whatever took the last worker's device may have taken this one's too.
                let triangle = [[0.0; 3], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]];
                self.backend.build_mesh(&triangle, &[[0, 1, 2]], Preset::Default)?;
                let _ = fs::write("/proc/self/comm", "raycastd-worker");
                self.send_ready();
                self.reported_memory = u64::MAX;
            }
            Request::Build(key, load) => {
                match (self.receive_build(load)?, &mut self.build_thread) {
                    (Some((build, parts)), Some(thread)) => {
                        thread.build(build);
                        let parts = parts.into_iter().collect();
                        self.building = Some(PendingBuild { key, parts, failures: 0 });
                    }
                    _ => self.link.send(&Reply::BuildEnded { is_loaded: false }),
                }
            }
            Request::Keep(keys) => self.keep.extend(keys),
            Request::Load(key, load) => {
                // A build queues behind the rounds in flight, so their answers need not wait.
                if !matches!(load, Load::Region(_)) {
                    self.answer_all()?;
                }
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
                if let Some((tree, thread)) = self.trees.remove(key).zip(self.build_thread.as_mut())
                {
                    thread.free(tree);
                }
                self.unfinished.remove(&key);
                if self.regions.remove(&key) {
                    self.backend.detach(key);
                }
            }
            Request::Inject(fault) => self.backend.inject(fault)?,
        }
        Ok(())
    }

    fn is_busy_in_background(&self) -> bool {
        self.build_thread.as_ref().is_some_and(BuildThread::is_busy)
    }

    /// Takes in a build that has ended in the background, or makes room and has it tried again.
    fn check_build(&mut self) -> Result<(), Stop> {
        let attempted = self.build_thread.as_mut().map(BuildThread::poll).transpose()?.flatten();
        let Some(attempted) = attempted else { return Ok(()) };
        let built = match attempted {
            Ok(geometry) => Some(geometry),
            Err((Stop::Device(Error::OutOfMemory(_)), build)) => {
                let mut failures = self.building.as_ref().map_or(0, |pending| pending.failures);
                if self.make_room(&mut failures)?
                    && let Some((pending, thread)) =
                        self.building.as_mut().zip(self.build_thread.as_mut())
                {
                    pending.failures = failures;
                    thread.build(build);
                    return Ok(());
                }
                None
            }
            Err((Stop::Device(Error::Invalid(_)), _)) => None,
            Err((stop, _)) => return Err(stop),
        };
        let is_loaded = built.is_some();
        if let Some((PendingBuild { key, parts, .. }, geometry)) = self.building.take().zip(built) {
            self.insert(key, geometry, Vec::from_iter(parts), true);
        }
        self.link.send(&Reply::BuildEnded { is_loaded });
        Ok(())
    }

    /// The build of a mesh or a scene, and the scene's meshes. `None` if one of those is missing.
    fn receive_build(&mut self, load: Load) -> Result<Option<BuildWithParts<B>>, Stop> {
        Ok(match load {
            Load::Mesh { vertices, faces, materials, preset, base } => {
                let (vertices, faces) = (self.link.array(vertices)?, self.link.array(faces)?);
                let materials = self.link.array(materials)?;
                let base = base.and_then(|base| self.trees.get(base));
                Some((Build::Mesh { vertices, faces, materials, preset, base }, Vec::new()))
            }
            Load::Scene { meshes: keys, instances, worlds, frame } => {
                let (instances, worlds) = (self.link.array(instances)?, self.link.array(worlds)?);
                let meshes = self.parts(&keys);
                meshes.map(|meshes| (Build::Scene { meshes, instances, worlds, frame }, keys))
            }
            _ => None,
        })
    }

    fn parts(&mut self, keys: &[Key]) -> Option<Vec<B::Geometry>> {
        keys.iter().map(|&key| self.trees.get(key)).collect()
    }

    fn insert(&mut self, key: Key, geometry: B::Geometry, parts: Vec<Key>, is_large: bool) {
        self.link.send(&Reply::Built { gpu_nanos: B::build_nanos(&geometry) });
        self.trees.insert(key, geometry, parts, is_large);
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
                let attached = self.load_with(|backend| Ok(backend.attach(key, &file, device)?))?;
                return Ok(attached.map(|()| _ = self.regions.insert(key)));
            }
            Load::Mesh { .. } | Load::Scene { .. } => match self.receive_build(load)? {
                Some((mut build, meshes)) => {
                    parts = meshes;
                    self.load_with(|backend| build.attempt(backend))?
                }
                None => Err(self.lack_of_parts()),
            },
            Load::MeshTemplate { faces, materials, view, vertex_count, preset } => {
                let faces = self.link.array(faces)?.open()?;
                let materials = self.link.array(materials)?.open()?;
                let faces = || view.as_ref().map_or(Faces::Host(faces.elements()), Faces::Shared);
                self.load_with(|backend| {
                    let template = backend.mesh_template(faces(), vertex_count, preset)?;
                    Ok(with_materials(backend, template, materials.elements())?)
                })?
            }
            Load::SceneTemplate { instances, worlds } => {
                let instances = self.link.array(instances)?.open()?;
                let worlds = self.link.array(worlds)?.open()?;
                self.load_with(|backend| {
                    Ok(backend.scene_template(instances.elements(), worlds.elements())?)
                })?
            }
            Load::Filled { parts: keys, filling } => {
                parts = keys;
                match self.parts(&parts) {
                    Some(parts) => self.load_with(|backend| {
                        Ok(backend.fill(&parts[0], &parts[1..], &filling)?)
                    })?,
                    None => Err(self.lack_of_parts()),
                }
            }
        };
        Ok(built.map(|geometry| self.insert(key, geometry, parts, false)))
    }

    /// The outcome of a load that is made from geometry which is not there.
    fn lack_of_parts(&mut self) -> Outcome {
        self.failed_load.take().unwrap_or(Outcome::Missing)
    }

    /// Runs one load of a round, unless an earlier one failed.
    fn load_with<T>(&mut self, load: impl FnMut(&mut B) -> Result<T, Stop>) -> Attempt<T> {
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
            (Some(geometry), Some(slice)) => self.with_room(Outcome::SliceTooLarge, |backend| {
                Ok(backend.prepare(&geometry, slice)?)
            }),
        }
    }

    /// Tries `action` until it has the device memory that it needs, or no more can be freed.
    fn with_room<T>(
        &mut self,
        too_large: fn(String) -> Outcome,
        mut action: impl FnMut(&mut B) -> Result<T, Stop>,
    ) -> Attempt<T> {
        let mut failures = 0;
        loop {
            match action(&mut self.backend) {
                Ok(value) => return Ok(Ok(value)),
                Err(Stop::Device(Error::OutOfMemory(_))) if self.make_room(&mut failures)? => {}
                Err(Stop::Device(error)) => return self.refusal(too_large, error).map(Err),
                Err(stop) => return Err(stop),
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
        let is_kept = |key: &Key| {
            self.keep.contains(key)
                || self.building.as_ref().is_some_and(|build| build.parts.contains(key))
        };
        for key in (0..count).map_while(|_| self.trees.evict(is_kept)) {
            self.link.send(&Reply::Unloaded { key, evicted: true });
            freed = true;
        }
        self.backend.trim();
        Ok(freed)
    }

    fn refusal(&self, too_large: fn(String) -> Outcome, error: Error) -> Result<Outcome, Stop> {
        match error {
            Error::OutOfMemory(_)
                if !self.unfinished.is_empty() || self.is_busy_in_background() =>
            {
                Ok(Outcome::Crowded)
            }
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
