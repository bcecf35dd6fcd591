//! The daemon's end of the worker's socket. Sending never blocks, even on a stopped worker.

use std::{
    collections::VecDeque,
    io,
    os::fd::{AsFd, OwnedFd},
    sync::Arc,
};

use bytes::BytesMut;
use raycastd_transport::descriptors;
use raycastd_worker::message::{Reply, Request, Transfer, decode, encode};
use rustix::net::Shutdown;
use tokio::{
    io::{AsyncReadExt, Interest},
    net::UnixStream,
};

use crate::store::Array;

pub struct Link {
    socket: UnixStream,
    received: BytesMut,
    outbox: VecDeque<Outgoing>,
    /// How much of the outbox's first entry has been sent.
    sent: usize,
}

enum Outgoing {
    /// The descriptors go with the first byte.
    Frames(Vec<u8>, Vec<Arc<OwnedFd>>),
    Array(Arc<Array>),
}

/// How [`Link::send_arrays`] will send an array.
pub fn transfer(array: &Array) -> Transfer {
    if array.file().is_some() { Transfer::Descriptor } else { Transfer::Bytes(array.bytes().len()) }
}

impl Link {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, received: BytesMut::new(), outbox: VecDeque::new(), sent: 0 }
    }

    /// Queues a request, which leaves while [`Self::reply`] waits.
    pub fn send(&mut self, request: &Request) {
        match self.outbox.back_mut() {
            Some(Outgoing::Frames(frames, _)) => encode(request, frames),
            _ => self.send_files(request, Vec::new()),
        }
    }

    pub fn send_files(&mut self, request: &Request, files: Vec<Arc<OwnedFd>>) {
        self.outbox.push_back(Outgoing::Frames(Vec::new(), files));
        self.send(request);
    }

    pub fn send_arrays(&mut self, request: &Request, arrays: &[&Arc<Array>]) {
        self.send_files(request, arrays.iter().filter_map(|array| array.file().cloned()).collect());
        let inline =
            arrays.iter().filter(|array| array.file().is_none() && !array.bytes().is_empty());
        self.outbox.extend(inline.map(|&array| Outgoing::Array(array.clone())));
    }

    /// Tells the worker to exit.
    pub fn close(&mut self) {
        let _ = rustix::net::shutdown(&self.socket, Shutdown::Write);
    }

    /// The next reply. Cancelling this loses nothing.
    pub async fn reply(&mut self) -> io::Result<Reply> {
        loop {
            self.flush()?;
            if let Some(reply) = decode(&mut self.received)? {
                return Ok(reply);
            }
            self.received.reserve(4096);
            let (mut reader, writer) = self.socket.split();
            tokio::select! {
                count = reader.read_buf(&mut self.received) => if count? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                },
                ready = writer.writable(), if !self.outbox.is_empty() => ready?,
            }
        }
    }

    /// Sends as much as the socket takes.
    fn flush(&mut self) -> io::Result<()> {
        while let Some(first) = self.outbox.front() {
            let (bytes, files) = match first {
                Outgoing::Frames(frames, files) if self.sent == 0 => (&frames[..], &files[..]),
                Outgoing::Frames(frames, _) => (&frames[..], &[][..]),
                Outgoing::Array(array) => (array.bytes(), &[][..]),
            };
            let files: Vec<_> = files.iter().map(|file| file.as_fd()).collect();
            let send = || Ok(descriptors::send(&self.socket, &bytes[self.sent..], &files)?);
            match self.socket.try_io(Interest::WRITABLE, send) {
                Ok(count) => self.sent += count,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                // The worker is gone, and its last reply may say why.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.sent = bytes.len(),
                Err(error) => return Err(error),
            }
            if self.sent == bytes.len() {
                self.outbox.pop_front();
                self.sent = 0;
            }
        }
        Ok(())
    }
}
