//! A session's connections: opened as load needs them, and spread over the target's addresses.

use std::{
    ops::Deref,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use raycastd_proto::wire::GetStatusResponse;
use raycastd_transport::lock;

use super::{
    Connection, Failure, Target,
    connection::random_id,
    target::{MAX_CONNECTIONS, Peer},
};
use crate::{Error, call::on_runtime, process::cores};

const LEAST_DEFAULT_CONNECTIONS: usize = 8;
const MOST_DEFAULT_CONNECTIONS: usize = 16;
/// How often a connection in use looks the name up again.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(10);

/// Lane `i` goes to address `first_peer + i`, going round, or to the next that answers. Each
/// failure in a row moves its start on by one, past a daemon that answers but cannot work.
pub(crate) struct Pool {
    /// The network thread of lane 0. Each further lane has the next.
    pub home: usize,
    target: Arc<Target>,
    client_id: String,
    lanes: Vec<Lane>,
    /// The lanes that may be used.
    width: AtomicUsize,
    /// Random, so that clients that need one connection do not all pick the same daemon.
    first_peer: usize,
    latest: Mutex<Option<Arc<GetStatusResponse>>>,
}

#[derive(Default)]
struct Lane {
    leases: AtomicUsize,
    /// Connections discarded since one lasted until its next look-up.
    discards: AtomicUsize,
    /// The connection, and when its address was last found right.
    open: Mutex<Option<(Arc<Connection>, Instant)>>,
    opening: tokio::sync::Mutex<()>,
}

/// A connection, counted as busy for as long as this lives.
pub(crate) struct Lease<'a> {
    turn: Turn<'a>,
    connection: Arc<Connection>,
}

struct Turn<'a>(&'a Lane);

impl Pool {
    pub fn new(target: Arc<Target>, client_id: String) -> Self {
        static POOLS: AtomicUsize = AtomicUsize::new(0);
        let connections = target.options.connections;
        Self {
            home: POOLS.fetch_add(1, Relaxed),
            target,
            client_id,
            lanes: (0..connections.unwrap_or(MAX_CONNECTIONS)).map(|_| Lane::default()).collect(),
            width: AtomicUsize::new(connections.unwrap_or_else(default_width)),
            first_peer: usize::from(random_id() as u16),
            latest: Mutex::default(),
        }
    }

    pub fn width(&self) -> usize {
        self.width.load(Relaxed)
    }

    /// The daemon that was last connected to.
    pub fn daemon(&self) -> Option<Arc<GetStatusResponse>> {
        lock(&self.latest).clone()
    }

    /// The least busy lane, and of those the first, so that light use opens only one.
    fn least_busy(&self) -> usize {
        (0..self.width()).min_by_key(|&lane| self.lanes[lane].leases.load(Relaxed)).unwrap_or(0)
    }

    /// A lane for a run of calls. It counts as busier until it is given up.
    pub fn claim(&self) -> usize {
        let lane = self.least_busy();
        self.lanes[lane].leases.fetch_add(1, Relaxed);
        lane
    }

    pub fn give_up(&self, lane: usize) {
        self.lanes[lane].leases.fetch_sub(1, Relaxed);
    }

    /// The connection of `lane`, or of the least busy.
    pub async fn lease(&self, lane: Option<usize>) -> Result<Lease<'_>, Failure> {
        let index = lane.unwrap_or_else(|| self.least_busy());
        let turn = Turn::take(&self.lanes[index]);
        let connection = match turn.0.fresh() {
            Some(connection) => connection,
            None => Box::pin(self.open(index)).await?,
        };
        Ok(Lease { turn, connection })
    }

    /// One open connection to each daemon.
    pub fn one_per_daemon(&self) -> Vec<Arc<Connection>> {
        let mut open: Vec<_> = self.lanes.iter().filter_map(Lane::connection).collect();
        open.sort_by(|a, b| a.daemon.run_id.cmp(&b.daemon.run_id));
        open.dedup_by(|a, b| a.daemon.run_id == b.daemon.run_id);
        open
    }

    /// Looks the name up, and connects the lane unless it is already where it belongs.
    async fn open(&self, index: usize) -> Result<Arc<Connection>, Failure> {
        let lane = &self.lanes[index];
        let _opening = lane.opening.lock().await;
        if let Some(connection) = lane.fresh() {
            return Ok(connection);
        }
        let current = lane.connection();
        if let Some(current) = &current {
            // Other calls go on using it meanwhile, and it stays if nothing better answers.
            lane.set(current);
            lane.discards.store(0, Relaxed);
        }
        let (peers, mut cause) = match self.target.peers().await {
            Ok(peers) => (peers, String::new()),
            Err(cause) => (Vec::new(), cause),
        };
        if self.target.options.connections.is_none() && !peers.is_empty() {
            self.width.store(peers.len().clamp(default_width(), MAX_CONNECTIONS), Relaxed);
        }
        for peer in in_turn(&peers, self.first_peer + index + lane.discards.load(Relaxed)) {
            if current.as_ref().is_some_and(|current| current.peer == peer) {
                break;
            }
            let (target, client_id) = (self.target.clone(), self.client_id.clone());
            let open = async move { Connection::open(&target, peer, &client_id).await };
            match on_runtime(self.home + index, open).await {
                Ok(connection) => {
                    *lock(&self.latest) = Some(connection.daemon.clone());
                    let connection = Arc::new(connection);
                    lane.set(&connection);
                    return Ok(connection);
                }
                Err(denied @ Failure::Fatal(Error::Denied(_))) => return Err(denied),
                Err(Failure::Broken(why)) => cause = why,
                Err(failure) => cause = failure.into_error().to_string(),
            }
        }
        // Waiting for a silent address may have used up the whole interval.
        if let Some((_, checked)) = &mut *lock(&lane.open) {
            *checked = Instant::now();
        }
        let message = format!("cannot reach raycastd at {}: {cause}", self.target.address);
        current.ok_or(Failure::Unavailable(message, Duration::ZERO))
    }
}

/// A connection keeps a thread busy at each end, and both ends may be on this host.
fn default_width() -> usize {
    (cores() / 2).clamp(LEAST_DEFAULT_CONNECTIONS, MOST_DEFAULT_CONNECTIONS)
}

/// All of `peers`, going round from number `first`.
fn in_turn(peers: &[Peer], first: usize) -> impl Iterator<Item = Peer> {
    (0..peers.len()).map(move |step| peers[(first + step) % peers.len()])
}

impl Lane {
    fn connection(&self) -> Option<Arc<Connection>> {
        lock(&self.open).as_ref().map(|(connection, _)| connection.clone())
    }

    fn fresh(&self) -> Option<Arc<Connection>> {
        let open = lock(&self.open);
        let (connection, checked) = open.as_ref()?;
        (checked.elapsed() < LOOKUP_INTERVAL).then(|| connection.clone())
    }

    fn set(&self, connection: &Arc<Connection>) {
        *lock(&self.open) = Some((connection.clone(), Instant::now()));
    }
}

impl Lease<'_> {
    /// Has the lane connect anew, perhaps to another daemon. Calls in flight go on.
    pub fn discard(self) {
        let lane = self.turn.0;
        if lock(&lane.open).take_if(|(open, _)| Arc::ptr_eq(open, &self.connection)).is_some() {
            lane.discards.fetch_add(1, Relaxed);
        }
    }
}

impl Deref for Lease<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl<'a> Turn<'a> {
    fn take(lane: &'a Lane) -> Self {
        lane.leases.fetch_add(1, Relaxed);
        Self(lane)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.leases.fetch_sub(1, Relaxed);
    }
}
