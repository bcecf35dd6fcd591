//! What one process has with the daemon: an id, connections, holds and shared memory.

use std::sync::{Arc, atomic::AtomicBool};

use super::{
    Content, Target,
    connection::{Daemon, id_text, random_id},
    holds::Holds,
    pool::Pool,
    retry::Attempts,
};
use crate::{
    Result,
    call::on_runtime,
    shared::{Memory, Slot},
};

pub(crate) struct Session {
    pub target: Arc<Target>,
    pub pool: Pool,
    pub holds: Holds,
    /// `None` where the daemon is not on a Unix socket.
    pub memory: Option<Memory>,
    /// Whether the last query ended soon enough to be worth staying awake for.
    pub was_quick: AtomicBool,
    pub(super) restoring: tokio::sync::Mutex<()>,
}

impl Session {
    pub fn new(target: Arc<Target>) -> Self {
        let id = random_id();
        let token = target.options.token.clone().unwrap_or_default();
        Self {
            pool: Pool::new(target.clone(), id),
            holds: Holds::default(),
            memory: target.memory_socket().map(|socket| Memory::new(socket, id_text(id), token)),
            was_quick: false.into(),
            restoring: tokio::sync::Mutex::default(),
            target,
        }
    }

    /// Starts the attempts at a call that needs the daemon to have `content`.
    pub fn attempts<'a>(&'a self, content: Option<&'a Content>) -> Attempts<'a> {
        Attempts::new(self, content)
    }

    /// Keeps a slot whose chunk has been answered, for another.
    pub fn put_back(&self, slot: Option<Slot>) {
        if let Some((memory, slot)) = self.memory.as_ref().zip(slot) {
            memory.put_back(slot);
        }
    }

    /// The daemon's limits, connecting first if this session never has.
    pub async fn daemon(self: &Arc<Self>) -> Result<Daemon> {
        if let Some(daemon) = self.pool.daemon() {
            return Ok(daemon);
        }
        let session = self.clone();
        on_runtime(self.pool.home, async move {
            Ok(session.attempts(None).connection().await?.daemon.clone())
        })
        .await
    }
}
