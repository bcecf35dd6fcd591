//! The chunks of a query that are with the daemon.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    time::Instant,
};

use raycastd_proto::{awake, v1::QueryResponse};
use tokio::task::{Id, JoinSet};

use super::{chunk::Chunk, plan::Plan};
use crate::{
    Geometry, Result,
    call::joined,
    net::{Content, Session},
    process::{PerProcess, runtime},
    shared::Region,
};

/// The queries under way in this process.
fn flights() -> &'static AtomicUsize {
    static FLIGHTS: PerProcess<AtomicUsize> = PerProcess::new();
    FLIGHTS.get_or_init(AtomicUsize::default)
}

/// A chunk that has been answered.
pub(super) struct Answer {
    pub chunk: Chunk,
    pub responses: Vec<QueryResponse>,
}

/// Dropping it cancels the chunks.
pub(super) struct Flight {
    session: Arc<Session>,
    content: Arc<Content>,
    tasks: JoinSet<Result<Answer>>,
    launched: usize,
    began: Instant,
    /// Whether its threads stay awake for it.
    is_awaited: bool,
    /// The caller's buffers that the GPU may be writing to.
    written: Vec<Arc<Region>>,
    /// Each task holds a clone of the sender, so the receiver tells when all have gone.
    alive: Option<mpsc::Sender<()>>,
    all_gone: mpsc::Receiver<()>,
}

impl Flight {
    pub fn new(session: &Arc<Session>, geometry: &Geometry, plan: &Plan) -> Self {
        let (alive, all_gone) = mpsc::channel();
        let flights = flights().fetch_add(1, Relaxed) + 1;
        Self {
            session: session.clone(),
            content: geometry.content().clone(),
            tasks: JoinSet::new(),
            launched: 0,
            began: Instant::now(),
            is_awaited: session.was_quick.load(Relaxed)
                && awake::is_worth_it(plan.ray_count, flights, plan.is_software),
            written: plan.written_regions(),
            alive: Some(alive),
            all_gone,
        }
    }

    pub fn launch(&mut self, chunk: Chunk) -> Id {
        let (session, content, alive) =
            (self.session.clone(), self.content.clone(), self.alive.clone());
        let is_awaited = self.is_awaited;
        let task = async move {
            let _alive = alive;
            if is_awaited {
                awake::keep_runtime();
            }
            let responses = chunk.run(&session, &content).await?;
            Ok(Answer { chunk, responses })
        };
        // A lone chunk stays on the thread of the first connection.
        let number = self.session.pool.home + self.launched % self.session.pool.width();
        self.launched += 1;
        self.tasks.spawn_on(task, runtime(number).handle()).id()
    }

    /// The next chunk to end. With none in flight, this never does.
    pub async fn landing(&mut self) -> (Id, Result<Answer>) {
        let until = self.began + awake::MOMENT * u32::from(self.is_awaited);
        match awake::keep_executor(until, self.tasks.join_next_with_id()).await {
            Some(outcome) => joined(outcome),
            None => pending().await,
        }
    }

    /// Ends a query whose every chunk was answered, so that the GPU has finished.
    pub fn finish(mut self) {
        self.written.clear();
        self.session.was_quick.store(self.began.elapsed() < 2 * awake::MOMENT, Relaxed);
    }
}

impl Drop for Flight {
    /// A buffer is the caller's again only once the GPU has finished with it.
    fn drop(&mut self) {
        flights().fetch_sub(1, Relaxed);
        if self.written.is_empty() {
            return;
        }
        self.tasks.abort_all();
        self.alive = None;
        let _ = self.all_gone.recv();
        for region in &self.written {
            region.settle(None);
        }
    }
}
