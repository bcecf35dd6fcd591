//! What one process has with the daemon: an id, connections, holds and shared memory.

use std::sync::{Arc, atomic::AtomicBool};

use super::{Target, connection::random_id, holds::Holds, pool::Pool};
use crate::shared::{Memory, Slot};

pub(crate) struct Session {
    pub target: Arc<Target>,
    pub pool: Arc<Pool>,
    pub holds: Arc<Holds>,
    /// `None` where the daemon is not on a Unix socket.
    pub memory: Option<Memory>,
    /// Whether the last query ended soon enough to be worth polling for.
    pub was_quick: AtomicBool,
    pub(super) restoring: tokio::sync::Mutex<()>,
}

impl Session {
    pub fn new(target: Arc<Target>) -> Self {
        let id = format!("{:032x}", random_id());
        let pool = Arc::new(Pool::new(target.clone(), id.clone()));
        let token = target.options.token.clone().unwrap_or_default();
        Self {
            holds: Holds::new(pool.clone()),
            pool,
            memory: target
                .memory_socket()
                .map(|socket| Memory::new(socket, id, token, target.options.longest_silence())),
            was_quick: false.into(),
            restoring: tokio::sync::Mutex::default(),
            target,
        }
    }

    /// Keeps a slot whose chunk has been answered, for another.
    pub fn put_back(&self, slot: Option<Slot>) {
        if let Some((memory, slot)) = self.memory.as_ref().zip(slot) {
            memory.put_back(slot);
        }
    }
}
