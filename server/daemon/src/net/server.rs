//! Starting to serve, and draining.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use raycastd_proto::{DESCRIPTORS, wire::raycaster_server::RaycasterServer};
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use super::{
    Threads,
    activity::OpenCalls,
    connection,
    gateway::Gateway,
    listen::{Listeners, SocketFile},
    monitor,
    service::Service,
    shared_memory,
};
use crate::{health, state::State};

/// A client that has had no call open for this long is not in the middle of a batch.
const LULL: Duration = Duration::from_secs(2);
/// After the last call of a drain has ended, how long its last bytes have to leave.
const FLUSH_TIME: Duration = Duration::from_millis(500);

/// Dropping this stops accepting connections, and removes the sockets' files.
pub struct Server {
    gateway: Arc<Gateway>,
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
        let gateway = Arc::new(Gateway {
            state: state.clone(),
            routes: routes.prepare(),
            connections: limit(),
            open_calls: OpenCalls::new(),
            draining: CancellationToken::new(),
            closing: CancellationToken::new(),
        });
        let mut acceptors = JoinSet::new();
        acceptors.spawn(health::report(state.health.subscribe(), reporter));
        for listener in listeners.grpc {
            acceptors.spawn(connection::accept(gateway.clone(), listener, threads.clone()));
        }
        let regions = limit();
        for listener in listeners.shared_memory {
            acceptors.spawn(shared_memory::accept(state.clone(), listener, regions.clone()));
        }
        if let Some(listener) = listeners.monitor {
            acceptors.spawn(monitor::accept(state.clone(), listener));
        }
        Ok(Self { gateway, _acceptors: acceptors, files: listeners.files })
    }

    /// Takes no new gRPC connections, and waits for the calls that have begun.
    pub async fn drain(&mut self) {
        // A successor may take the paths over from here on.
        self.files.clear();
        let gateway = &self.gateway;
        gateway.draining.cancel();
        let calls_ended = async {
            gateway.open_calls.idle_for(LULL).await;
            gateway.closing.cancel();
            sleep(FLUSH_TIME).await;
            gateway.open_calls.idle_for(FLUSH_TIME).await;
        };
        tokio::select! {
            () = calls_ended => {}
            _ = gateway.connections.acquire_many(gateway.state.config.limits.max_connections) => {}
        }
    }
}
