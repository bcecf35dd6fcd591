//! The socket under HTTP/2, paced so that large arrays stay in the cache on their way through.

use std::{
    io::{IoSlice, Result},
    pin::Pin,
    task::{Context, Poll, ready},
};

use raycastd_transport::{
    cache::{BLOCK_BYTES, fetch},
    framing::PIECE_BYTES,
};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub struct PacedSocket<S> {
    socket: S,
    /// What was read since other tasks were last given a turn.
    unused_bytes: usize,
    /// Whether the last write left some bytes, which have then been fetched already.
    is_full: bool,
}

impl<S> PacedSocket<S> {
    pub fn new(socket: S) -> Self {
        Self { socket, unused_bytes: 0, is_full: false }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for PacedSocket<S> {
    /// Yields after each piece. HTTP/2 would read all there is before any of it is used.
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        if self.unused_bytes >= PIECE_BYTES {
            self.unused_bytes = 0;
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        self.unused_bytes += buffer.filled().len() - before;
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for PacedSocket<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    /// Fetches what the device has written, which the system's copy would wait for line by line.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        if !self.is_full {
            let blocks = parts.iter().flat_map(|part| part.chunks(BLOCK_BYTES));
            blocks.take(2 * PIECE_BYTES / BLOCK_BYTES).for_each(fetch);
        }
        let written = Pin::new(&mut self.socket).poll_write_vectored(context, parts);
        let all: usize = parts.iter().map(|part| part.len()).sum();
        self.is_full = !matches!(written, Poll::Ready(Ok(count)) if count == all);
        written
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
