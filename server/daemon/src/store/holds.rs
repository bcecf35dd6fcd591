//! The geometry that is stored, and the holds that keep it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use raycastd_proto::wire::Limits;

use super::{Content, Geometry, Keys};
use crate::{
    budget::{Budget, Charge},
    error::{Error, Result},
    metrics::Metrics,
    sync::{Index, lock, offload},
};

/// About what the records of one hold, or of one geometry, take.
const RECORD_BYTES: u64 = 512;

pub struct Store {
    pub(super) limits: Limits,
    metrics: Arc<Metrics>,
    keys: Arc<Keys>,
    host: Arc<Budget>,
    index: Mutex<Index<Geometry>>,
    /// By client, then by geometry id.
    holds: Mutex<HashMap<Arc<str>, HashMap<String, Hold>>>,
}

struct Hold {
    geometry: Arc<Geometry>,
    renewed: Instant,
    _charge: Charge,
}

impl Store {
    pub fn new(limits: Limits, host: Arc<Budget>, metrics: Arc<Metrics>, keys: Arc<Keys>) -> Self {
        Self { limits, metrics, keys, host, index: Mutex::default(), holds: Mutex::default() }
    }

    /// The stored geometry with this content, which may have been there before. Shared geometry is
    /// found only through a hold.
    pub fn insert(&self, content: Content) -> Arc<Geometry> {
        if content.is_shared() {
            return self.unlisted(content);
        }
        lock(&self.index).entry(content.id.clone()).or_insert_with(|| self.unlisted(content))
    }

    pub(super) fn unlisted(&self, content: Content) -> Arc<Geometry> {
        Arc::new(Geometry::new(content, self.keys.owned(), &self.metrics))
    }

    /// Finds a geometry, and renews the client's hold on it if there is one.
    pub fn get(&self, client: &str, id: &str) -> Result<Arc<Geometry>> {
        if let Some(hold) = lock(&self.holds).get_mut(client).and_then(|holds| holds.get_mut(id))
            && !hold.geometry.is_orphan()
        {
            hold.renewed = Instant::now();
            return Ok(hold.geometry.clone());
        }
        lock(&self.index).get(id).ok_or_else(|| Error::MissingGeometry(vec![id.into()]))
    }

    /// The geometry that is stored, in order, and an error that lists the rest.
    pub fn get_all(&self, client: &str, mut ids: Vec<String>) -> (Vec<Arc<Geometry>>, Result<()>) {
        let mut found = Vec::new();
        ids.retain(|id| self.get(client, id).map(|geometry| found.push(geometry)).is_err());
        ids.sort_unstable();
        ids.dedup();
        (found, if ids.is_empty() { Ok(()) } else { Err(Error::MissingGeometry(ids)) })
    }

    pub fn hold(&self, client: &Arc<str>, geometry: &Arc<Geometry>) -> Result<()> {
        let renewed = Instant::now();
        if let Some(hold) =
            lock(&self.holds).get_mut(client).and_then(|own| own.get_mut(&geometry.id))
        {
            hold.renewed = renewed;
            if hold.geometry.is_orphan() {
                hold.geometry = geometry.clone();
            }
            return Ok(());
        }
        // A charge may drop other holds, so it is made outside the lock.
        let hold =
            Hold { geometry: geometry.clone(), renewed, _charge: self.host.charge(RECORD_BYTES)? };
        lock(&self.holds).entry(client.clone()).or_default().insert(geometry.id.clone(), hold);
        Ok(())
    }

    pub async fn release(&self, client: &str, ids: &[String]) -> Result<()> {
        let released = self.take_holds(client, ids);
        // Unmapping a large mesh takes too long to do under the lock, or on a connection's thread.
        let bytes = released.iter().map(|hold| hold.geometry.host_bytes).sum();
        offload(bytes, move || {
            drop(released);
            Ok(())
        })
        .await
    }

    fn take_holds(&self, client: &str, ids: &[String]) -> Vec<Hold> {
        let mut holds = lock(&self.holds);
        let Some(own) = holds.get_mut(client) else { return Vec::new() };
        let taken = ids.iter().filter_map(|id| own.remove(id)).collect();
        if own.is_empty() {
            holds.remove(client);
        }
        taken
    }

    /// Whether no other caller holds anything. Callers that send no id may be many.
    pub fn is_only_holder(&self, client: &str) -> bool {
        let holds = lock(&self.holds);
        !client.is_empty() && holds.len() == 1 && holds.contains_key(client)
    }

    /// Drops the holds that were idle for `hold_time`.
    pub fn expire(&self, hold_time: Duration) {
        self.drop_holds(|hold| hold.renewed.elapsed() >= hold_time || hold.geometry.is_orphan());
    }

    /// Drops the geometry that was made from memory which has been detached.
    pub fn drop_orphans(&self) {
        self.drop_holds(|hold| hold.geometry.is_orphan());
    }

    /// Drops the holds of clients that have gone, the longest unused first, until there is room.
    pub fn drop_abandoned(&self, is_connected: impl Fn(&str) -> bool, has_room: &dyn Fn() -> bool) {
        let mut abandoned = Vec::new();
        for (client, own) in lock(&self.holds).iter().filter(|(client, _)| !is_connected(client)) {
            abandoned
                .extend(own.iter().map(|(id, hold)| (hold.renewed, client.clone(), id.clone())));
        }
        abandoned.sort_unstable();
        for (_, client, id) in abandoned.into_iter().take_while(|_| !has_room()) {
            drop(self.take_holds(&client, &[id]));
            self.metrics.abandoned_holds.inc();
        }
    }

    fn drop_holds(&self, is_over: impl Fn(&Hold) -> bool) {
        let mut expired = Vec::new();
        lock(&self.holds).retain(|_, own| {
            expired.extend(own.extract_if(|_, hold| is_over(hold)));
            !own.is_empty()
        });
    }

    /// Reserves room for an upload. Waiting cannot help a client whose own holds are in the way.
    pub(super) fn reserve(&self, client: &str, bytes: u64) -> Result<Charge> {
        let bytes = bytes + RECORD_BYTES;
        self.host.charge(bytes).map_err(|mut error| {
            let holds = lock(&self.holds);
            let own = holds.get(client).into_iter().flat_map(HashMap::values);
            let held: u64 = own.map(|hold| hold.geometry.host_bytes + RECORD_BYTES).sum();
            if let Error::Exhausted { wait, .. } = &mut error {
                wait.take_if(|_| held + bytes > self.limits.host_bytes);
            }
            error
        })
    }
}
