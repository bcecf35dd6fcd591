//! What connections and their calls share.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tracing::warn;

use super::activity::OpenCalls;
use crate::state::State;

/// How long a peer has to finish a handshake or a goodbye, unless the idle timeout is shorter.
pub const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

pub struct Gateway {
    pub state: Arc<State>,
    pub routes: Routes,
    pub connections: Arc<Semaphore>,
    /// The authenticated ones.
    pub open_calls: Arc<OpenCalls>,
    pub draining: CancellationToken,
    /// Follows `draining`, once no client is in the middle of a run of calls.
    pub closing: CancellationToken,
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
