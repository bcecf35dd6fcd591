//! One HTTP/2 connection, tuned for bulk transfer, and the calls on it.

use std::{
    collections::VecDeque,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::TryFutureExt;
use http::{
    HeaderMap, HeaderValue, Request, Version,
    header::{AUTHORIZATION, CONTENT_TYPE, TE},
};
use prost::Message;
use raycastd_proto::{
    CLIENT_KEY, DRAINING_KEY, ROUTE_KEY,
    wire::{GetStatusRequest, GetStatusResponse, raycaster_server::SERVICE_NAME},
};
use raycastd_transport::{
    framing::{Pieces, frame},
    tuning::{STREAM_WINDOW, tune_tcp},
};
use tokio::net::{TcpStream, UnixStream};
use tonic::{body::Body, metadata::GRPC_CONTENT_TYPE, transport::Channel};
use tower::{ServiceExt, service_fn};

use super::{
    Failure, Target,
    responses::{RESPONSE_BYTES, Responses},
    silence::{PING_INTERVAL, SilenceWatch},
    target::Peer,
};
use crate::{Error, error::root_cause};

const CONNECTION_WINDOW: u32 = 64 << 20;
const CONNECT_TIME: Duration = Duration::from_secs(20);
/// A ping may wait behind any amount of data, so it is silence that ends a call and not a late answer.
const PING_TIME: Duration = Duration::from_secs(365 * 24 * 3600);

/// Clones share the socket.
#[derive(Clone)]
pub(crate) struct Connection {
    channel: Channel,
    /// What every call carries.
    headers: HeaderMap,
    pub(super) peer: Peer,
    pub(super) silence: SilenceWatch,
    is_draining: Arc<AtomicBool>,
    /// What the daemon said of itself when the connection opened.
    pub daemon: Arc<GetStatusResponse>,
}

impl Connection {
    pub(super) async fn open(
        target: &Target,
        peer: Peer,
        client_id: &str,
    ) -> Result<Self, Failure> {
        let greeting = tokio::time::timeout(CONNECT_TIME, Self::greet(target, peer, client_id));
        greeting.await.unwrap_or_else(|_| Err(Failure::Broken("no answer".into())))
    }

    async fn greet(target: &Target, peer: Peer, client_id: &str) -> Result<Self, Failure> {
        let endpoint = target
            .endpoint(peer)
            .map_err(broken)?
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(RESPONSE_BYTES)
            .connect_timeout(CONNECT_TIME / 4)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIME);
        let silence = SilenceWatch::new(Duration::MAX);
        let watcher = silence.clone();
        let channel = match peer {
            Peer::Unix => {
                let path = target.socket().unwrap_or_default();
                let connector = service_fn(move |_| {
                    let watcher = watcher.clone();
                    UnixStream::connect(path.clone()).map_ok(move |socket| watcher.watch(socket))
                });
                endpoint.connect_with_connector(connector).await
            }
            Peer::Tcp { address, .. } => {
                let connector = service_fn(move |_| {
                    let watcher = watcher.clone();
                    connect(address).map_ok(move |socket| watcher.watch(socket))
                });
                endpoint.connect_with_connector(connector).await
            }
        };
        let mut headers = HeaderMap::from_iter([
            (TE, HeaderValue::from_static("trailers")),
            (CONTENT_TYPE, GRPC_CONTENT_TYPE),
        ]);
        headers.insert(CLIENT_KEY, client_id.parse().map_err(broken)?);
        headers.insert(ROUTE_KEY, format!("{:032x}", random_id()).parse().map_err(broken)?);
        headers.extend(target.authorization.clone().map(|bearer| (AUTHORIZATION, bearer)));
        let (channel, (daemon, is_draining)) = (channel.map_err(broken)?, Default::default());
        let new = Self { channel, headers, peer, silence, is_draining, daemon };
        match new.unary::<GetStatusResponse>("GetStatus", [GetStatusRequest {}]).await {
            // A daemon that wants TLS or a client certificate just hangs up on a caller without
            // them.
            Err(Failure::Broken(cause)) => Err(Failure::Broken(format!(
                "{cause} (does it need TLS, or another client certificate?)"
            ))),
            status => Ok(Self { daemon: status?.into(), ..new }),
        }
    }

    /// Whether the daemon has said that it is going to stop.
    pub(super) fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }

    pub async fn call(&self, method: &str, body: Body) -> Result<Responses, Failure> {
        let request = Request::post(format!("/{SERVICE_NAME}/{method}")).version(Version::HTTP_2);
        let mut request = request.body(body).map_err(broken)?;
        *request.headers_mut() = self.headers.clone();
        let response = self.channel.clone().oneshot(request);
        let response = self.silence.unless_silent(response).await?.map_err(broken)?;
        if response.headers().contains_key(DRAINING_KEY) {
            self.is_draining.store(true, Relaxed);
        }
        Ok(Responses::new(response, self.silence.clone()))
    }

    /// A call that is answered by one message.
    pub async fn unary<R: Message + Default>(
        &self,
        method: &str,
        messages: impl IntoIterator<Item = impl Message>,
    ) -> Result<R, Failure> {
        let mut pieces = VecDeque::new();
        for message in messages {
            pieces.extend(frame(&message, 0)?.into_pieces());
        }
        let mut responses = self.call(method, Body::new(Pieces::from(pieces))).await?;
        match (responses.next().await?, responses.next::<()>().await) {
            (Some(response), Ok(None)) => Ok(response),
            (Some(_), Err(failure)) => Err(failure),
            _ => Err(Failure::Fatal(Error::malformed("not one message"))),
        }
    }
}

fn broken(error: impl std::error::Error + 'static) -> Failure {
    Failure::Broken(root_cause(&error))
}

async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    tune_tcp(&stream, address);
    Ok(stream)
}

/// Comes from the system each time, since a forked child inherits the state of any generator.
pub(super) fn random_id() -> u128 {
    use rand::{Rng, TryRngCore};
    rand::rngs::OsRng.unwrap_err().random()
}
