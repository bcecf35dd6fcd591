//! The callers that have a call or a connection open, and their shares of what all compete for.

use std::sync::{Arc, Mutex};

use crate::{
    budget::Budget,
    device::SlotShare,
    error::{Result, require},
    sync::{Index, lock},
};

const MAX_ID_BYTES: usize = 128;

pub struct Client {
    /// Empty for callers that sent none.
    pub id: Arc<str>,
    pub queue: Arc<Budget>,
    pub slots: SlotShare,
}

pub struct Clients {
    pub queue: Arc<Budget>,
    index: Mutex<Index<Client>>,
}

impl Clients {
    pub fn new(queue_bytes: u64) -> Self {
        Self { queue: Budget::queue(queue_bytes), index: Mutex::default() }
    }

    pub fn is_connected(&self, id: &str) -> bool {
        lock(&self.index).contains_key(id)
    }

    /// The client with this id, which came in `field`.
    pub fn get(&self, id: &[u8], field: &str) -> Result<Arc<Client>> {
        let valid = id.len() <= MAX_ID_BYTES && id.is_ascii();
        require(valid, field, format_args!("expected at most {MAX_ID_BYTES} ASCII characters"))?;
        let id = String::from_utf8_lossy(id);
        Ok(lock(&self.index).entry(id.to_string()).or_insert_with(|| {
            Arc::new(Client {
                id: id.as_ref().into(),
                queue: self.queue.client_share(),
                slots: SlotShare::new(id.as_ref().into()),
            })
        }))
    }
}
