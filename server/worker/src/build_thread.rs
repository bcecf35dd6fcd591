//! The thread that builds and frees large geometry, so that rounds need not wait for that.

use std::{
    io,
    sync::mpsc::{Receiver, Sender, TryRecvError, channel},
    thread::{self, JoinHandle},
};

use raycastd_backend::{Backend, Error};

use crate::{build::Build, stop::Stop};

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
        let thread = thread::Builder::new().name("builds".into()).spawn(move || {
            for task in inbox {
                let attempted = run(task, &mut backend);
                backend.trim();
                let _ = outbox.send(attempted);
            }
        })?;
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
