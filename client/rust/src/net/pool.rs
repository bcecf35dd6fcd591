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
    dialer::Dialer,
    target::{MAX_CONNECTIONS, Peer},
};
use crate::{
    options::LEAST_SILENCE,
    process::{cores, runtime},
};

const LEAST_DEFAULT_CONNECTIONS: usize = 8;
const MOST_DEFAULT_CONNECTIONS: usize = 16;
/// How often a connection in use looks the name up again.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(10);
/// The same for one whose daemon is draining.
const DRAINING_INTERVAL: Duration = Duration::from_millis(250);

/// Lane `i` goes to address `first_peer + i`, going round, or to the next that answers. Each
/// failure in a row moves its start on by one, past a daemon that answers but cannot work.
pub(crate) struct Pool {
    /// The network thread of lane 0. Each further lane has the next.
    pub home: usize,
    target: Arc<Target>,
    dialer: Dialer,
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
    /// The connection, and when it last looked for a better one.
    open: Mutex<Option<(Arc<Connection>, Instant)>>,
    opening: tokio::sync::Mutex<()>,
}

/// A connection, counted as busy for as long as this lives.
pub(crate) struct Lease<'a> {
    pool: &'a Pool,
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
            dialer: Dialer::new(target.clone(), client_id),
            target,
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
    pub async fn lease(self: &Arc<Self>, lane: Option<usize>) -> Result<Lease<'_>, Failure> {
        let index = lane.unwrap_or_else(|| self.least_busy());
        let turn = Turn::take(&self.lanes[index]);
        let Some(connection) = turn.0.connection() else {
            return Ok(Lease { pool: self, connection: Box::pin(self.open(index)).await?, turn });
        };
        if turn.0.begin_review() {
            runtime(self.home + index).spawn(self.clone().review(index, connection.clone()));
        }
        Ok(Lease { pool: self, turn, connection })
    }

    /// One open connection to each daemon.
    pub fn one_per_daemon(&self) -> Vec<Arc<Connection>> {
        let mut open: Vec<_> = self.lanes.iter().filter_map(Lane::connection).collect();
        open.sort_by(|a, b| a.daemon.run_id.cmp(&b.daemon.run_id));
        open.dedup_by(|a, b| a.daemon.run_id == b.daemon.run_id);
        open
    }

    /// Connects a lane. If nothing answers it borrows another's connection, since a daemon that is
    /// draining takes no new one.
    async fn open(&self, index: usize) -> Result<Arc<Connection>, Failure> {
        let lane = &self.lanes[index];
        let _opening = lane.opening.lock().await;
        if let Some(connection) = lane.connection() {
            return Ok(connection);
        }
        let dialled = async {
            let peers = self.peers_of(index).await?;
            let has_choice = peers.len() > 1;
            Ok(self.adopt(lane, self.dialer.dial(peers, self.home + index).await?, has_choice))
        };
        dialled.await.or_else(|failure| {
            let other = self.lanes.iter().find_map(Lane::connection);
            let other =
                other.filter(|_| matches!(failure, Failure::Unavailable(..))).ok_or(failure)?;
            if other.is_draining() {
                lane.set(&other);
            }
            Ok(other)
        })
    }

    /// Moves a lane whose daemon is draining, or comes after one that answers. Calls go on meanwhile.
    async fn review(self: Arc<Self>, index: usize, current: Arc<Connection>) {
        let lane = &self.lanes[index];
        lane.discards.store(0, Relaxed);
        let Ok(peers) = self.peers_of(index).await else { return };
        let has_choice = peers.len() > 1;
        let better =
            peers.into_iter().take_while(|&peer| peer != current.peer || current.is_draining());
        if let Ok(new) = self.dialer.dial(better.collect(), self.home + index).await
            && !new.is_draining()
        {
            self.adopt(lane, new, has_choice);
        }
    }

    /// Looks the name up, and gives its addresses in the order that a lane tries them.
    async fn peers_of(&self, index: usize) -> Result<Vec<Peer>, Failure> {
        let mut peers =
            self.target.peers().await.map_err(|cause| self.target.unreachable(&cause))?;
        if self.target.options.connections.is_none() {
            self.width.store(peers.len().clamp(default_width(), MAX_CONNECTIONS), Relaxed);
        }
        let first =
            (self.first_peer + index + self.lanes[index].discards.load(Relaxed)) % peers.len();
        peers.rotate_left(first);
        Ok(peers)
    }

    /// With a choice of daemons, one that falls silent is soon given up.
    fn adopt(&self, lane: &Lane, mut connection: Connection, has_choice: bool) -> Arc<Connection> {
        connection.silence.limit =
            if has_choice { LEAST_SILENCE } else { self.target.options.longest_silence() };
        *lock(&self.latest) = Some(connection.daemon.clone());
        let connection = Arc::new(connection);
        lane.set(&connection);
        connection
    }
}

/// A connection keeps a thread busy at each end, and both ends may be on this host.
fn default_width() -> usize {
    (cores() / 2).clamp(LEAST_DEFAULT_CONNECTIONS, MOST_DEFAULT_CONNECTIONS)
}

impl Lane {
    fn connection(&self) -> Option<Arc<Connection>> {
        lock(&self.open).as_ref().map(|(connection, _)| connection.clone())
    }

    /// Whether it is time to look for a better connection. If so, the interval starts again.
    fn begin_review(&self) -> bool {
        let Some((connection, reviewed)) = &mut *lock(&self.open) else { return false };
        let interval = if connection.is_draining() { DRAINING_INTERVAL } else { LOOKUP_INTERVAL };
        (reviewed.elapsed() >= interval).then(|| *reviewed = Instant::now()).is_some()
    }

    fn set(&self, connection: &Arc<Connection>) {
        *lock(&self.open) = Some((connection.clone(), Instant::now()));
    }
}

impl Lease<'_> {
    /// Has the lane connect anew, perhaps to another daemon. Calls in flight go on. If the daemon
    /// `is_silent`, all lanes leave it.
    pub fn discard(self, is_silent: bool) {
        if is_silent {
            self.pool.dialer.note_silence(self.peer);
        }
        let is_bad = |open: &Connection| {
            open.silence.is_of_same_connection(&self.silence)
                || (is_silent && open.peer == self.peer)
        };
        for lane in &self.pool.lanes {
            let was_open = lock(&lane.open).take_if(|(open, _)| is_bad(open)).is_some();
            if was_open && std::ptr::eq(lane, self.turn.0) {
                lane.discards.fetch_add(1, Relaxed);
            }
        }
    }

    /// Has this lease's calls put up with silence for at least `time`.
    pub fn allow_silence(&mut self, time: Duration) {
        if time > self.silence.limit {
            Arc::make_mut(&mut self.connection).silence.limit = time;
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
