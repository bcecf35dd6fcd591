//! One gRPC connection, from accepting it to closing it when idle or drained.

use std::{
    convert::Infallible,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::FutureExt;
use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use raycastd_proto::loopback;
use rustix::net::sockopt;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
    sync::OwnedSemaphorePermit,
    time::{Instant, sleep, sleep_until, timeout},
};
use tracing::debug;

use super::{Front, Threads, admit, call, listen::Listener, wire::Wire};
use crate::{metrics::Counted, sync::lock};

/// With these windows and large frames, one connection carries 2.5 times what the defaults allow.
const STREAM_WINDOW: u32 = 16 << 20;
const CONNECTION_WINDOW: u32 = 2 * STREAM_WINDOW;
const FRAME_BYTES: u32 = 1 << 20;
/// Enough for a whole chunk, so that the next is encoded while this one is sent.
const SEND_BUFFER_BYTES: usize = 4 << 20;
const MAX_STREAMS: u32 = 256;
/// How long a peer has to finish a handshake or a goodbye, unless the idle timeout is shorter.
pub const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// When a connection last had an authenticated call open.
pub struct Activity(Mutex<(usize, Instant)>);

impl Activity {
    pub fn begin_call(&self) {
        lock(&self.0).0 += 1;
    }

    pub fn end_call(&self) {
        let mut activity = lock(&self.0);
        *activity = (activity.0 - 1, Instant::now());
    }

    /// Resolves once there has been no call for `time`.
    async fn idle_for(&self, time: Duration) {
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

/// Serves connections until the daemon drains, and then closes the listener.
pub async fn accept(front: Arc<Front>, listener: Listener, threads: Arc<Threads>) {
    let accepting = async {
        loop {
            accept_one(front.clone(), &listener, &threads).await;
        }
    };
    front.draining.run_until_cancelled(accepting).await;
}

async fn accept_one(front: Arc<Front>, listener: &Listener, threads: &Threads) {
    let (state, limit) = (&front.state, &front.connections);
    match listener {
        Listener::Unix(listener) => {
            let ((stream, _), permit) = admit(state, limit, || listener.accept()).await;
            // The default would make a chunk wait for its reader twenty times.
            let _ = sockopt::set_socket_send_buffer_size(&stream, SEND_BUFFER_BYTES);
            let stream = stream.into_std();
            threads.spawn(async move {
                serve(front, UnixStream::from_std(stream?)?, permit).await;
                Ok(())
            });
        }
        Listener::Tcp(listener, tls) => {
            let ((stream, peer), permit) = admit(state, limit, || listener.accept()).await;
            let _ = stream.set_nodelay(true);
            loopback::tune(&stream, peer);
            let (stream, tls) = (stream.into_std(), tls.clone());
            let time = HANDSHAKE_TIME.min(state.config.limits.idle_timeout);
            threads.spawn(async move {
                let stream = TcpStream::from_std(stream?)?;
                let Some(tls) = tls else {
                    serve(front, stream, permit).await;
                    return Ok(());
                };
                match timeout(time, tls.accept(stream))
                    .await
                    .unwrap_or_else(|late| Err(late.into()))
                {
                    Ok(stream) => serve(front, stream, permit).await,
                    Err(error) => debug!(%peer, %error, "a TLS handshake failed"),
                }
                Ok(())
            });
        }
    }
}

async fn serve(
    front: Arc<Front>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    _permit: OwnedSemaphorePermit,
) {
    let _counted = Counted::new(&front.state.metrics.connections);
    let idle_timeout = front.state.config.limits.idle_timeout;
    let activity = Arc::new(Activity(Mutex::new((0, Instant::now()))));
    let service = service_fn(|request| {
        call::handle(front.clone(), activity.clone(), request).map(Ok::<_, Infallible>)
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
    let mut connection = pin!(builder.serve_connection(TokioIo::new(Wire::new(stream)), service));

    tokio::select! {
        _ = &mut connection => return,
        () = activity.idle_for(idle_timeout) => {}
        () = front.draining.cancelled() => {}
    }
    // Calls that cross the GOAWAY are still answered, but a peer that ignores it is cut off.
    connection.as_mut().graceful_shutdown();
    let grace = HANDSHAKE_TIME.min(idle_timeout);
    tokio::select! {
        _ = connection => {}
        () = sleep(grace).then(|()| activity.idle_for(grace)) => {}
    }
}
