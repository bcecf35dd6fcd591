//! Work that waits for large geometry, which the worker builds in the background, part by part.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use raycastd_backend::Key;
use raycastd_model::Instance;
use raycastd_worker::message::{Readiness, Request};

use super::{
    link::Link,
    loads::{parts_of, send_geometry},
    queue::Queue,
    watchdog::RoundDeadline,
    work::Work,
};
use crate::store::{Geometry, Shape};

/// A build's fixed cost is taken to be a large build's over this.
const BUILDS_IN_LARGE: u64 = 4;

#[derive(Default)]
pub struct Builds {
    /// From how many faces and instances a build is large; `None` if the worker takes none.
    large_items: Option<u64>,
    waiting: Queue<Work>,
    current: Option<Current>,
}

/// The work whose turn it is.
struct Current {
    work: Work,
    parts: VecDeque<Arc<Geometry>>,
    /// The part that the worker is building.
    running: Option<(Key, RoundDeadline)>,
}

impl Builds {
    /// A build is large once it has more faces than the smallest slice has rays.
    pub fn new(worker: &Readiness) -> Self {
        let items = worker.capabilities.least_slice_rays.into();
        Self { large_items: worker.builds_in_background.then_some(items), ..Self::default() }
    }

    /// Whether the work has to come here before it can go in a round.
    pub fn wants(&self, work: &Work, loaded: &HashSet<Key>) -> bool {
        let Some(large) = self.large_items else { return false };
        if work.suspect || loaded.contains(&work.job) {
            return false;
        }
        let running = self.current.as_ref().and_then(|current| current.running.as_ref());
        let mut items = 0;
        for part in missing_parts(work, loaded) {
            if running.is_some_and(|&(key, _)| key == part.key.get()) {
                return true;
            }
            items += item_count(part).map_or(0, |count| count.max(large / BUILDS_IN_LARGE));
        }
        items > large && !work.has_had_builds
    }

    pub fn push(&mut self, work: Work) {
        self.waiting.push(work.client.clone(), work);
    }

    pub fn is_running(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.running.is_some())
    }

    /// Whether [`advance`](Self::advance) has anything to do.
    pub fn can_advance(&self) -> bool {
        !self.is_running() && (self.current.is_some() || self.waiting.peek().is_some())
    }

    /// Starts the next build, or gives back work that needs no more.
    pub fn advance(
        &mut self,
        loaded: &HashSet<Key>,
        link: &mut Link,
        timeout: Duration,
    ) -> Option<Work> {
        let mut current = self.current.take().or_else(|| {
            let work = self.waiting.take(|_| true)?;
            let parts = missing_parts(&work, loaded).into_iter();
            let parts = parts.filter(|part| item_count(part).is_some()).cloned().collect();
            Some(Current { work, parts, running: None })
        })?;
        let mut parts = std::iter::from_fn(|| current.parts.pop_front());
        let next = parts.find(|part| !loaded.contains(&part.key.get()));
        let Some(part) = next.filter(|_| !current.work.is_abandoned()) else {
            current.work.has_had_builds = true;
            return Some(current.work);
        };
        let loading = Duration::from_secs(send_geometry(&part, Request::Build, link));
        current.running = Some((part.key.get(), RoundDeadline::new(timeout, loading)));
        self.current = Some(current);
        None
    }

    /// Takes in the end of the running build, and gives the waiting work that lacks nothing more.
    pub fn end(&mut self, is_loaded: bool, loaded: &mut HashSet<Key>) -> Vec<Work> {
        let Some(current) = &mut self.current else { return Vec::new() };
        let key = current.running.take().map(|(key, _)| key);
        match is_loaded {
            true => loaded.extend(key),
            false => current.parts.clear(),
        }
        self.waiting.extract(|work| Some(work.geometry.key.get()) == key)
    }

    /// Counts a look at the running build, and says whether it is overdue.
    pub fn runs_out(&mut self) -> bool {
        let running = self.current.as_mut().and_then(|current| current.running.as_mut());
        running.is_some_and(|(_, deadline)| deadline.runs_out())
    }

    /// Gives up all work: that whose build is running, and the rest.
    pub fn drain(&mut self) -> (Option<Work>, Vec<Work>) {
        let (was_running, mut rest) = (self.is_running(), Vec::from_iter(self.waiting.drain()));
        let mut current = self.current.take().map(|current| current.work);
        rest.extend(current.take_if(|_| !was_running));
        (current, rest)
    }
}

fn missing_parts<'a>(work: &'a Work, loaded: &HashSet<Key>) -> Vec<&'a Arc<Geometry>> {
    if loaded.contains(&work.geometry.key.get()) {
        return Vec::new();
    }
    let mut parts = parts_of(&work.geometry);
    parts.retain(|part| !loaded.contains(&part.key.get()));
    parts
}

/// `None` for geometry from shared memory, which only the worker's own thread can reach.
fn item_count(geometry: &Geometry) -> Option<u64> {
    match &geometry.shape {
        Shape::Mesh { .. } => Some(geometry.triangle_count),
        Shape::Scene { instances, .. } => Some(instances.elements::<Instance>().len() as u64),
        _ => None,
    }
}
