//! Who uses a connection, and when they last did.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::{Instant, sleep, sleep_until};

use crate::{clients::Client, sync::lock};

/// A proxy's connection serves any number of clients, and does not say when one has gone.
const REMEMBERED_CLIENTS: usize = 16;

/// Calls that are open, and when the last one ended.
pub struct OpenCalls(Mutex<(usize, Instant)>);

/// Counts as open until it is dropped.
pub struct OpenCall(Arc<OpenCalls>);

impl OpenCalls {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new((0, Instant::now()))))
    }

    pub fn begin(self: &Arc<Self>) -> OpenCall {
        lock(&self.0).0 += 1;
        OpenCall(self.clone())
    }

    pub fn count(&self) -> usize {
        lock(&self.0).0
    }

    /// Resolves once there has been no call for `time`.
    pub async fn idle_for(&self, time: Duration) {
        loop {
            let (count, last_ended) = *lock(&self.0);
            match count {
                0 if last_ended.elapsed() >= time => return,
                0 => sleep_until(last_ended + time).await,
                _ => sleep(time).await,
            }
        }
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        let mut calls = lock(&self.0.0);
        *calls = (calls.0 - 1, Instant::now());
    }
}

/// The use of one connection.
pub struct Activity {
    pub calls: Arc<OpenCalls>,
    /// The latest to have called, who count as connected while they are here.
    clients: Mutex<VecDeque<Arc<Client>>>,
    has_routed_client: AtomicBool,
}

impl Activity {
    pub fn new() -> Self {
        Self { calls: OpenCalls::new(), clients: Mutex::default(), has_routed_client: false.into() }
    }

    /// `is_routed` says that its call had a routing key, as those of our own clients do.
    pub fn note_client(&self, client: &Arc<Client>, is_routed: bool) {
        self.has_routed_client.fetch_or(is_routed, Relaxed);
        let mut clients = lock(&self.clients);
        clients.retain(|other| !Arc::ptr_eq(other, client));
        clients.push_front(client.clone());
        clients.truncate(REMEMBERED_CLIENTS);
    }

    pub fn has_clients(&self) -> bool {
        !lock(&self.clients).is_empty()
    }

    /// Whether what its caller sees as one call may be many here.
    pub fn splits_calls(&self) -> bool {
        self.has_routed_client.load(Relaxed)
    }
}
