//! Releasing geometry when its last handle goes.

use std::{collections::HashMap, sync::Arc, sync::Mutex, time::Duration};

use futures_util::future::join_all;
use raycastd_proto::wire::ReleaseRequest;
use raycastd_transport::lock;

use super::pool::Pool;
use crate::process::runtime;

const RELEASE_TIME: Duration = Duration::from_secs(5);
/// Keeps a release far below any limit on a request's size.
const IDS_PER_RELEASE: usize = 512;

/// The daemon keeps one hold for a client and an id, however many handles have that content.
pub(crate) struct Holds {
    pool: Arc<Pool>,
    state: Mutex<State>,
    sending: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    handles: HashMap<String, usize>,
    unreleased: Vec<String>,
}

impl Holds {
    pub(super) fn new(pool: Arc<Pool>) -> Arc<Self> {
        Arc::new(Self { pool, state: Mutex::default(), sending: Default::default() })
    }

    pub fn add(&self, id: &str) {
        let mut state = lock(&self.state);
        *state.handles.entry(id.to_owned()).or_default() += 1;
        state.unreleased.retain(|other| other != id);
    }

    /// Releases the geometry in the background if that was its last handle.
    pub fn remove(self: &Arc<Self>, id: &str) {
        let mut state = lock(&self.state);
        if let Some(count) = state.handles.get_mut(id).filter(|count| **count > 1) {
            *count -= 1;
            return;
        }
        state.handles.remove(id);
        state.unreleased.push(id.to_owned());
        if state.unreleased.len() == 1 {
            runtime(self.pool.home).spawn(self.clone().send_releases());
        }
    }

    /// Returns once every release so far has been sent to every daemon. It makes one attempt,
    /// since a hold that is not released expires.
    pub async fn send_releases(self: Arc<Self>) {
        let _in_order = self.sending.lock().await;
        let ids = std::mem::take(&mut lock(&self.state).unreleased);
        for ids in ids.chunks(IDS_PER_RELEASE) {
            let releases = self.pool.one_per_daemon().into_iter().map(|connection| async move {
                connection.unary::<()>("Release", [ReleaseRequest { ids: ids.to_vec() }]).await
            });
            let _ = tokio::time::timeout(RELEASE_TIME, join_all(releases)).await;
        }
    }
}
