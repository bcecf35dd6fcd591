//! The thread that builds and frees large geometry, so that rounds need not wait for that.

use std::{
    io,
    sync::mpsc::{Receiver, Sender, TryRecvError, channel},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use raycastd_backend::{Backend, Error};

use crate::{build::Build, stop::Stop};

/// Builds that are less than this apart use each other's memory.
const LINGER: Duration = Duration::from_secs(5);

/// What an attempt gave, or why it failed and the build to try again.
pub type Attempted<B> = Result<<B as Backend>::Geometry, (Stop, Build<B>)>;

enum Task<B: Backend> {
    Build(Build<B>),
    Free(B::Geometry),
}

/// Dropping it waits for its tasks.
pub struct BuildThread<B: Backend> {
    /// `None` only while dropping, like the thread.
    tasks: Option<Sender<Task<B>>>,
    thread: Option<JoinHandle<()>>,
    /// One for each task.
    ended: Receiver<Option<Attempted<B>>>,
    open_tasks: usize,
}

impl<B: Backend> BuildThread<B> {
    pub fn start(mut backend: B) -> io::Result<Self> {
        let ((tasks, inbox), (outbox, ended)) = (channel(), channel());
        let work = move || serve(&mut backend, &inbox, &outbox);
        let thread = thread::Builder::new().name("builds".into()).spawn(work)?;
        Ok(Self { tasks: Some(tasks), thread: Some(thread), ended, open_tasks: 0 })
    }

    pub fn build(&mut self, build: Build<B>) {
        self.send(Task::Build(build));
    }

    pub fn free(&mut self, geometry: B::Geometry) {
        self.send(Task::Free(geometry));
    }

    /// Whether it may hold memory that it is going to give back.
    pub fn is_busy(&self) -> bool {
        self.open_tasks > 0
    }

    /// The attempt that has ended, if one has. Never blocks.
    pub fn poll(&mut self) -> Result<Option<Attempted<B>>, Error> {
        while self.is_busy() {
            let attempted = match self.ended.try_recv() {
                Ok(attempted) => attempted,
                Err(TryRecvError::Empty) => break,
                Err(_) => return Err(Error::Driver("the thread that builds has ended".into())),
            };
            self.open_tasks -= 1;
            if attempted.is_some() {
                return Ok(attempted);
            }
        }
        Ok(None)
    }

    fn send(&mut self, task: Task<B>) {
        self.open_tasks += 1;
        // If the thread has ended, `poll` says so.
        if let Some(tasks) = &self.tasks {
            let _ = tasks.send(task);
        }
    }
}

/// A build begins a spell of tasks, which ends once [`LINGER`] has passed without another.
fn serve<B: Backend>(
    backend: &mut B,
    inbox: &Receiver<Task<B>>,
    outbox: &Sender<Option<Attempted<B>>>,
) {
    for first in inbox {
        backend.expect_builds(matches!(first, Task::Build(_)));
        let (mut next, mut end) = (Some(first), None);
        while let Some(task) = next {
            let attempted = run(task, backend);
            if attempted.is_some() {
                end = Some(Instant::now() + LINGER);
            }
            backend.trim();
            let _ = outbox.send(attempted);
            let left = end.and_then(|end| end.checked_duration_since(Instant::now()));
            next = left.and_then(|left| inbox.recv_timeout(left).ok());
        }
        backend.expect_builds(false);
    }
}

fn run<B: Backend>(task: Task<B>, backend: &mut B) -> Option<Attempted<B>> {
    match task {
        Task::Build(mut build) => Some(build.attempt(backend).map_err(|stop| (stop, build))),
        Task::Free(geometry) => {
            drop(geometry);
            None
        }
    }
}

impl<B: Backend> Drop for BuildThread<B> {
    fn drop(&mut self) {
        self.tasks = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
