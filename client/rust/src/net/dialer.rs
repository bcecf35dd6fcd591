//! Opening a connection to one of several addresses, without waiting for those that are silent.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use raycastd_transport::lock;
use tokio::time::sleep;

use super::{Connection, Failure, Target, target::Peer};
use crate::{Error, call::on_runtime};

/// How long an address has to answer before the next is tried beside it (after RFC 8305).
const HEAD_START: Duration = Duration::from_secs(1);

pub(super) struct Dialer {
    target: Arc<Target>,
    client_id: String,
    /// Those that have not answered since they last fell silent.
    silent: Mutex<HashSet<Peer>>,
}

impl Dialer {
    pub fn new(target: Arc<Target>, client_id: String) -> Self {
        Self { target, client_id, silent: Mutex::default() }
    }

    pub fn note_silence(&self, peer: Peer) {
        lock(&self.silent).insert(peer);
    }

    /// A connection, on network thread number `thread`, to the first of `peers` that answers.
    pub async fn dial(&self, mut peers: Vec<Peer>, thread: usize) -> Result<Connection, Failure> {
        let silent = lock(&self.silent).clone();
        peers.sort_by_key(|peer| silent.contains(peer));
        let (mut untried, mut greetings) = (peers.into_iter(), FuturesUnordered::new());
        let mut cause = String::new();
        loop {
            let latest = untried.next();
            greetings.extend(latest.map(|peer| {
                let (target, client_id) = (self.target.clone(), self.client_id.clone());
                on_runtime(thread, async move { Connection::open(&target, peer, &client_id).await })
                    .boxed()
            }));
            let outcome = tokio::select! {
                outcome = greetings.next() => outcome,
                () = sleep(HEAD_START), if untried.len() > 0 => {
                    lock(&self.silent).extend(latest);
                    continue;
                }
            };
            match outcome {
                Some(Ok(connection)) => {
                    lock(&self.silent).remove(&connection.peer);
                    return Ok(connection);
                }
                Some(Err(denied @ Failure::Fatal(Error::Denied(_)))) => return Err(denied),
                Some(Err(Failure::Broken(why))) => cause = why,
                Some(Err(failure)) => cause = failure.into_error().to_string(),
                None => return Err(self.target.unreachable(&cause)),
            }
        }
    }
}
