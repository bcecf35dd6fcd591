//! One HTTP/2 connection, tuned for bulk transfer.

use std::{io, net::SocketAddr, time::Duration};

use hyper_util::rt::TokioIo;
use raycastd_proto::{
    CLIENT_KEY, ROUTE_KEY, loopback,
    v1::{GetStatusRequest, raycaster_client::RaycasterClient},
};
use tokio::net::TcpStream;
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::Channel,
};
use tower::service_fn;

use super::{Target, query::RESPONSE_BYTES, target::Peer};
use crate::error::root_cause;

/// With HTTP/2's default windows and frames, a connection carries less than half as much.
const STREAM_WINDOW: u32 = 16 << 20;
const CONNECTION_WINDOW: u32 = 64 << 20;
const CONNECT_TIME: Duration = Duration::from_secs(20);
/// A daemon that is silent during a call is pinged after this long, and given up as long after.
const SILENCE: Duration = Duration::from_secs(20);

pub(super) type Service = InterceptedService<Channel, Metadata>;
pub(crate) type Rpc = RaycasterClient<Service>;

pub(crate) struct Connection {
    pub(super) service: Service,
    pub(super) peer: Peer,
    pub daemon: Daemon,
}

/// What the daemon said of itself when the connection opened.
#[derive(Clone)]
pub(crate) struct Daemon {
    pub run_id: String,
    pub request_bytes: u64,
    pub sum_channels: u32,
    pub software: bool,
}

impl Connection {
    pub(super) async fn open(target: &Target, peer: Peer, client_id: u128) -> Result<Self, Status> {
        tokio::time::timeout(CONNECT_TIME, Self::greet(target, peer, client_id))
            .await
            .unwrap_or_else(|_| Err(Status::unavailable("no answer")))
    }

    async fn greet(target: &Target, peer: Peer, client_id: u128) -> Result<Self, Status> {
        let unreachable = |error| Status::unavailable(root_cause(&error));
        let endpoint = target
            .endpoint(peer)
            .map_err(unreachable)?
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(RESPONSE_BYTES)
            .connect_timeout(CONNECT_TIME / 4)
            .http2_keep_alive_interval(SILENCE)
            .keep_alive_timeout(SILENCE);
        let metadata = Metadata {
            client: header(client_id),
            route: header(random_id()),
            authorization: target.authorization.clone(),
        };
        let channel = match peer {
            Peer::Unix => endpoint.connect().await,
            Peer::Tcp { address, .. } => {
                endpoint.connect_with_connector(service_fn(move |_| connect(address))).await
            }
        };
        let channel = channel.map_err(unreachable)?;
        let service = InterceptedService::new(channel, metadata);
        let mut rpc = Rpc::new(service.clone());
        let status = rpc.get_status(GetStatusRequest {}).await.map_err(with_hint)?.into_inner();
        let limits = status.limits.unwrap_or_default();
        let daemon = Daemon {
            run_id: status.run_id,
            request_bytes: limits.request_bytes,
            sum_channels: limits.sum_channels,
            software: status.device.is_none_or(|device| device.software),
        };
        Ok(Self { service, peer, daemon })
    }

    pub fn rpc(&self) -> Rpc {
        Rpc::new(self.service.clone())
    }
}

async fn connect(address: SocketAddr) -> io::Result<TokioIo<TcpStream>> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    loopback::tune(&stream, address);
    Ok(TokioIo::new(stream))
}

/// A daemon that wants TLS or a client certificate just hangs up on a caller without them.
fn with_hint(status: Status) -> Status {
    let Some(source) = std::error::Error::source(&status) else { return status };
    let cause = root_cause(source);
    Status::unavailable(format!("{cause} (does it need TLS, or another client certificate?)"))
}

/// Comes from the system each time, since a forked child inherits the state of any generator.
pub(super) fn random_id() -> u128 {
    use rand::{Rng, TryRngCore};
    rand::rngs::OsRng.unwrap_err().random()
}

/// An id as the daemon sees it.
pub(crate) fn id_text(id: u128) -> String {
    format!("{id:032x}")
}

fn header(id: u128) -> AsciiMetadataValue {
    id_text(id).parse().expect("hexadecimal digits are ASCII")
}

/// What every call on a connection carries.
#[derive(Clone)]
pub(crate) struct Metadata {
    client: AsciiMetadataValue,
    route: AsciiMetadataValue,
    authorization: Option<AsciiMetadataValue>,
}

impl Interceptor for Metadata {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let metadata = request.metadata_mut();
        metadata.insert(CLIENT_KEY, self.client.clone());
        metadata.insert(ROUTE_KEY, self.route.clone());
        if let Some(authorization) = &self.authorization {
            metadata.insert("authorization", authorization.clone());
        }
        Ok(request)
    }
}
