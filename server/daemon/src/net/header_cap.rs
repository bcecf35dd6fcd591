//! Breaking a connection whose peer announces too large a block of headers.
//!
//! h2 gathers several frames of a block before it applies its own limit, each as large as the
//! frames that arrays need, and all before any token is seen.

use std::{
    io::{Error, IoSlice, Result},
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// For a block of headers, or any other frame that is not DATA. It is well over h2's limit, so that
/// a caller that is a little over gets an answer.
const MAX_BYTES: usize = 64 << 10;
/// The rest are from RFC 9113, sections 3.4 and 4.1.
const PREFACE_BYTES: usize = 24;
const DATA: u8 = 0;
const CONTINUATION: u8 = 9;

pub struct HeaderCap<S> {
    socket: S,
    /// How much of the preface or of a frame's payload is still to come.
    left: usize,
    /// What has come of a frame's own header.
    head: Vec<u8>,
    block_bytes: usize,
}

impl<S> HeaderCap<S> {
    pub fn new(socket: S) -> Self {
        Self { socket, left: PREFACE_BYTES, head: Vec::new(), block_bytes: 0 }
    }

    fn scan(&mut self, mut bytes: &[u8]) -> Result<()> {
        loop {
            let skipped = self.left.min(bytes.len());
            self.left -= skipped;
            let Some((&byte, rest)) = bytes[skipped..].split_first() else { return Ok(()) };
            self.head.push(byte);
            bytes = rest;
            let [a, b, c, kind, _, _, _, _, _] = self.head[..] else { continue };
            self.head.clear();
            self.left = u32::from_be_bytes([0, a, b, c]) as usize;
            self.block_bytes = match kind {
                DATA => 0,
                CONTINUATION => self.block_bytes + self.left,
                _ => self.left,
            };
            if self.block_bytes > MAX_BYTES {
                return Err(Error::other("the peer's headers are too large"));
            }
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for HeaderCap<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        let scanned = self.scan(&buffer.filled()[before..]);
        Poll::Ready(scanned.inspect_err(|_| buffer.set_filled(before)))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for HeaderCap<S> {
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
