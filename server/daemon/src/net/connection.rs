//! One gRPC connection, from accepting it to closing it when idle or drained.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use raycastd_transport::tuning::{STREAM_WINDOW, tune_tcp};
use rustix::net::sockopt;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
    sync::OwnedSemaphorePermit,
    time::{sleep, timeout},
};
use tracing::debug;

use super::{
    Threads,
    activity::Activity,
    gateway::{Gateway, HANDSHAKE_TIME, admit},
    header_cap::HeaderCap,
    listen::Listener,
    paced_socket::PacedSocket,
    receipts::Receipts,
    route,
};
use crate::metrics::Counted;

const CONNECTION_WINDOW: u32 = 2 * STREAM_WINDOW;
const FRAME_BYTES: u32 = 1 << 20;
/// Enough for a whole chunk, so that the next is encoded while this one is sent.
const SEND_BUFFER_BYTES: usize = 4 << 20;
const MAX_STREAMS: u32 = 256;
/// When a drain begins, a connection that has had no call gets this long to show whose it is.
const FIRST_CALL_TIME: Duration = Duration::from_secs(1);

/// Serves connections until the daemon drains, and then closes the listener.
pub async fn accept(gateway: Arc<Gateway>, listener: Listener, threads: Arc<Threads>) {
    let accepting = async {
        loop {
            accept_one(gateway.clone(), &listener, &threads).await;
        }
    };
    gateway.draining.run_until_cancelled(accepting).await;
}

async fn accept_one(gateway: Arc<Gateway>, listener: &Listener, threads: &Threads) {
    let (state, limit) = (&gateway.state, &gateway.connections);
    match listener {
        Listener::Unix(listener) => {
            let ((stream, _), permit) = admit(state, limit, || listener.accept()).await;
            // The default would make a chunk wait for its reader twenty times.
            let _ = sockopt::set_socket_send_buffer_size(&stream, SEND_BUFFER_BYTES);
            let stream = stream.into_std();
            threads.spawn(async move {
                serve(gateway, UnixStream::from_std(stream?)?, permit).await;
                Ok(())
            });
        }
        Listener::Tcp(listener, tls) => {
            let ((stream, peer), permit) = admit(state, limit, || listener.accept()).await;
            tune_tcp(&stream, peer);
            let (stream, tls) = (stream.into_std(), tls.clone());
            let time = HANDSHAKE_TIME.min(state.config.limits.idle_timeout);
            threads.spawn(async move {
                let stream = TcpStream::from_std(stream?)?;
                let Some(tls) = tls else {
                    serve(gateway, stream, permit).await;
                    return Ok(());
                };
                match timeout(time, tls.accept(stream))
                    .await
                    .unwrap_or_else(|late| Err(late.into()))
                {
                    Ok(stream) => serve(gateway, stream, permit).await,
                    Err(error) => debug!(%peer, %error, "a TLS handshake failed"),
                }
                Ok(())
            });
        }
    }
}

async fn serve(
    gateway: Arc<Gateway>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    _permit: OwnedSemaphorePermit,
) {
    let _counted = Counted::new(&gateway.state.metrics.connections);
    let idle_timeout = gateway.state.config.limits.idle_timeout;
    let activity = Arc::new(Activity::new());
    let service = service_fn(|request| {
        route::handle(gateway.clone(), activity.clone(), request).map(Ok::<_, Infallible>)
    });
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES)
        .max_send_buf_size(SEND_BUFFER_BYTES)
        .max_concurrent_streams(MAX_STREAMS)
        // A client may cancel all its calls at once.
        .max_pending_accept_reset_streams(4 * MAX_STREAMS as usize)
        // Pings find a peer that vanished in the middle of a call.
        .keep_alive_interval(idle_timeout / 2)
        .keep_alive_timeout(idle_timeout / 2)
        .auto_date_header(false);
    let socket = PacedSocket::new(Receipts::new(HeaderCap::new(stream)));
    let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
    let drained = async {
        gateway.draining.cancelled().await;
        if !activity.has_clients() {
            sleep(FIRST_CALL_TIME).await;
        }
        // A GOAWAY would refuse the remaining chunks of a batch.
        if activity.splits_calls() {
            gateway.closing.cancelled().await;
        }
    };

    tokio::select! {
        _ = &mut connection => return,
        () = activity.calls.idle_for(idle_timeout) => {}
        () = drained => {}
    }
    // Calls that cross the GOAWAY are still answered, but a peer that ignores it is cut off.
    connection.as_mut().graceful_shutdown();
    let grace = HANDSHAKE_TIME.min(idle_timeout);
    tokio::select! {
        _ = connection => {}
        () = sleep(grace).then(|()| activity.calls.idle_for(grace)) => {}
    }
}
