//! Everything between a socket and a handler.

mod answer;
mod body;
mod call;
mod connection;
mod listen;
mod monitor;
mod query;
mod request;
mod shared_memory;
mod threads;
mod tls;
mod token;
mod wire;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use raycastd_proto::{DESCRIPTORS, v1::raycaster_server::RaycasterServer};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    task::JoinSet,
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tracing::warn;

use self::listen::SocketFile;
pub use self::{
    listen::Listeners,
    threads::{Threads, one_thread},
    token::Token,
};
use crate::{health, service::Service, state::State};

/// After the last call of a drain has ended, how long its last bytes have to leave.
const FLUSH_TIME: Duration = Duration::from_millis(500);

/// What the gRPC connections share.
struct Front {
    state: Arc<State>,
    routes: Routes,
    connections: Arc<Semaphore>,
    open_calls: watch::Sender<usize>,
    draining: CancellationToken,
}

/// Dropping this stops accepting connections, and removes the sockets' files.
pub struct Server {
    front: Arc<Front>,
    _acceptors: JoinSet<()>,
    files: Vec<SocketFile>,
}

impl Server {
    pub fn start(state: &Arc<State>, listeners: Listeners, threads: &Arc<Threads>) -> Result<Self> {
        let (reporter, health_service) = tonic_health::server::health_reporter();
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
        };
        // Admission has refused larger messages, with a better status, before tonic sees them.
        let raycaster =
            RaycasterServer::new(Service(state.clone())).max_decoding_message_size(usize::MAX);
        let routes = Routes::new(raycaster)
            .add_service(health_service)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);

        let limit = || Arc::new(Semaphore::new(state.config.limits.max_connections as usize));
        let front = Arc::new(Front {
            state: state.clone(),
            routes: routes.prepare(),
            connections: limit(),
            open_calls: watch::Sender::new(0),
            draining: CancellationToken::new(),
        });
        let mut acceptors = JoinSet::new();
        acceptors.spawn(health::report(state.health.subscribe(), reporter));
        for listener in listeners.grpc {
            acceptors.spawn(connection::accept(front.clone(), listener, threads.clone()));
        }
        let regions = limit();
        for listener in listeners.shared_memory {
            acceptors.spawn(shared_memory::accept(state.clone(), listener, regions.clone()));
        }
        if let Some(listener) = listeners.monitor {
            acceptors.spawn(monitor::accept(state.clone(), listener));
        }
        Ok(Self { front, _acceptors: acceptors, files: listeners.files })
    }

    /// Takes no new gRPC connections or calls, and waits for the open ones.
    pub async fn drain(&mut self) {
        // A successor may take the paths over from here on.
        self.files.clear();
        let front = &self.front;
        front.draining.cancel();
        let calls_ended = async {
            let _ = front.open_calls.subscribe().wait_for(|&count| count == 0).await;
            sleep(FLUSH_TIME).await;
            let _ = front.open_calls.subscribe().wait_for(|&count| count == 0).await;
        };
        tokio::select! {
            () = calls_ended => {}
            _ = front.connections.acquire_many(front.state.config.limits.max_connections) => {}
        }
    }
}

/// The next connection that is within `limit`. Those beyond it are closed at once.
async fn admit<T, F: Future<Output = std::io::Result<T>>>(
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
