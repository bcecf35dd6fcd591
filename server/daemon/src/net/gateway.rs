//! What connections and their calls share.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tracing::warn;

use crate::{state::State, sync::lock};

/// How long a peer has to finish a handshake or a goodbye, unless the idle timeout is shorter.
pub const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

pub struct Gateway {
    pub state: Arc<State>,
    pub routes: Routes,
    pub connections: Arc<Semaphore>,
    pub open_calls: watch::Sender<usize>,
    pub draining: CancellationToken,
}

/// When a connection last had an authenticated call open.
pub struct Activity(Mutex<(usize, Instant)>);

impl Activity {
    pub fn new() -> Self {
        Self(Mutex::new((0, Instant::now())))
    }

    pub fn begin_call(&self) {
        lock(&self.0).0 += 1;
    }

    pub fn end_call(&self) {
        let mut activity = lock(&self.0);
        *activity = (activity.0 - 1, Instant::now());
    }

    /// Resolves once there has been no call for `time`.
    pub async fn idle_for(&self, time: Duration) {
        loop {
            let (open_calls, last_ended) = *lock(&self.0);
            match open_calls {
                0 if last_ended.elapsed() >= time => return,
                0 => sleep_until(last_ended + time).await,
                _ => sleep(time).await,
            }
        }
    }
}

/// The next connection that is within `limit`. Those beyond it are closed at once.
pub async fn admit<T, F: Future<Output = std::io::Result<T>>>(
    state: &State,
    limit: &Arc<Semaphore>,
    accept: impl Fn() -> F,
) -> (T, OwnedSemaphorePermit) {
    loop {
        match accept().await.map(|connection| (connection, limit.clone().try_acquire_owned())) {
            Ok((connection, Ok(permit))) => return (connection, permit),
            Ok((_, Err(_))) => {
                if (state.metrics.refused_connections.inc() + 1).is_power_of_two() {
                    warn!("closing connections beyond the limit (--max-connections)");
                }
            }
            Err(error) => {
                // Most likely out of descriptors, which trying again at once would not cure.
                warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
