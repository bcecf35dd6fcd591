//! Noticing a daemon that has stopped, by the bytes that do not come from it.
//!
//! A running daemon answers pings, and while it receives a request it says so unasked. So a slow
//! link or a long query is not silent, however late a ping's own answer is.

use std::{
    io::{IoSlice, Result},
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::timeout,
};

use super::Failure;

/// A daemon that has said nothing for this long during a call is pinged.
pub(super) const PING_INTERVAL: Duration = Duration::from_millis(500);
/// Counting these, rather than reading the clock, leaves out time for which this process was stopped.
const TICK: Duration = Duration::from_millis(250);

/// Clones watch the same connection.
#[derive(Clone)]
pub(super) struct SilenceWatch {
    reads: Arc<AtomicU64>,
    pub limit: Duration,
}

impl SilenceWatch {
    pub fn new(limit: Duration) -> Self {
        Self { reads: Arc::default(), limit }
    }

    pub fn watch<S>(&self, socket: S) -> TokioIo<WatchedSocket<S>> {
        TokioIo::new(WatchedSocket { socket, reads: self.reads.clone() })
    }

    pub fn is_of_same_connection(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.reads, &other.reads)
    }

    pub async fn unless_silent<F: Future>(
        &self,
        wait: F,
    ) -> std::result::Result<F::Output, Failure> {
        let (mut wait, mut reads, mut silence) =
            (pin!(wait), self.reads.load(Relaxed), Duration::ZERO);
        while silence < self.limit {
            if let Ok(value) = timeout(TICK, &mut wait).await {
                return Ok(value);
            }
            let before = std::mem::replace(&mut reads, self.reads.load(Relaxed));
            silence = if reads == before { silence + TICK } else { Duration::ZERO };
        }
        Err(Failure::Silent(silence))
    }
}

pub(super) struct WatchedSocket<S> {
    socket: S,
    reads: Arc<AtomicU64>,
}

impl<S: AsyncRead + Unpin> AsyncRead for WatchedSocket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        self.reads.fetch_add(1, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for WatchedSocket<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
