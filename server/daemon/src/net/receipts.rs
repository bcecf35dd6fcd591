//! Telling a peer that its bytes are arriving.
//!
//! On a slow link a client's ping waits behind its upload, so the client could not tell this daemon
//! from a frozen one. HTTP/2 would say nothing until half a window has come.

use std::{
    io::{ErrorKind, IoSlice, Result},
    pin::Pin,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// An empty frame of a type that has no meaning, which a peer must ignore (RFC 9113, section 5.5).
const RECEIPT: &[u8] = &[0, 0, 0, 0xfa, 0, 0, 0, 0, 0];
const INTERVAL: Duration = Duration::from_millis(500);

pub struct Receipts<S> {
    socket: S,
    /// When bytes first came after the last were sent.
    receiving_since: Option<Instant>,
    has_written: bool,
    /// h2 flushes only after whole frames.
    is_between_frames: bool,
    /// What the socket has yet to take of a receipt.
    unsent: &'static [u8],
}

impl<S: AsyncWrite + Unpin> Receipts<S> {
    pub fn new(socket: S) -> Self {
        Self {
            socket,
            receiving_since: None,
            has_written: false,
            is_between_frames: false,
            unsent: &[],
        }
    }

    fn poll_receipt(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        while !self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.socket).poll_write(context, self.unsent))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                count => self.unsent = &self.unsent[count..],
            }
        }
        Poll::Ready(Ok(()))
    }

    /// The socket, once it is free for h2's own bytes.
    fn poll_writable(&mut self, context: &mut Context<'_>) -> Poll<Result<Pin<&mut S>>> {
        ready!(self.poll_receipt(context))?;
        (self.receiving_since, self.has_written, self.is_between_frames) = (None, true, false);
        Poll::Ready(Ok(Pin::new(&mut self.socket)))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Receipts<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        let (before, now) = (buffer.filled().len(), Instant::now);
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        let is_due = self.receiving_since.get_or_insert_with(now).elapsed() >= INTERVAL;
        if is_due
            && buffer.filled().len() > before
            && self.is_between_frames
            && self.unsent.is_empty()
        {
            (self.unsent, self.receiving_since) = (RECEIPT, None);
            // What is left of it, or its error, is for h2's next write or flush.
            let _ = self.poll_flush(context);
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Receipts<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<Result<usize>> {
        ready!(self.poll_writable(context))?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        ready!(self.poll_writable(context))?.poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.is_between_frames = self.has_written;
        ready!(self.poll_receipt(context))?;
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.is_between_frames = false;
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
