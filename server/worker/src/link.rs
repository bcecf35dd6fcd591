//! The worker's end of its socket.

use std::{
    collections::VecDeque,
    io::{self, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use bytes::BytesMut;
use raycastd_backend::Error;
use raycastd_transport::{descriptors, lock, memory::Stored};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    net::RecvFlags,
};

use crate::message::{Reply, Request, Transfer, decode, encode};

pub struct Link {
    socket: UnixStream,
    /// Shared with the heartbeat's thread.
    writer: Arc<Mutex<UnixStream>>,
    scratch: Vec<u8>,
    received: BytesMut,
    descriptors: VecDeque<OwnedFd>,
    unsent: Vec<u8>,
}

/// An array that came with a request. Mapping a large one takes time, so that is left to its user.
pub enum Arrived {
    Bytes(BytesMut),
    File(OwnedFd),
}

impl Arrived {
    pub fn open(&self) -> io::Result<Received> {
        let bytes = match self {
            Self::File(file) => return Stored::map(file).map(Received::Mapped),
            Self::Bytes(bytes) => bytes,
        };
        let mut words = vec![0; bytes.len().div_ceil(8)];
        cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Ok(Received::Words(words, bytes.len()))
    }
}

pub enum Received {
    Words(Vec<u64>, usize),
    Mapped(Stored),
}

impl Received {
    pub fn elements<T: Pod>(&self) -> &[T] {
        match self {
            Self::Words(words, length) => cast_slice(&cast_slice::<_, u8>(words)[..*length]),
            Self::Mapped(mapping) => cast_slice(mapping),
        }
    }
}

impl Link {
    /// The daemon passes the socket as standard input.
    pub fn from_stdin() -> io::Result<Self> {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        Ok(Self {
            writer: Arc::new(Mutex::new(socket.try_clone()?)),
            socket,
            scratch: vec![0; 256 << 10],
            received: BytesMut::new(),
            descriptors: VecDeque::new(),
            unsent: Vec::new(),
        })
    }

    /// Beats from a thread of its own, since compiling a pipeline can take many seconds.
    pub fn start_heartbeat(&self, interval: Duration) -> io::Result<()> {
        let (writer, mut beat) = (self.writer.clone(), Vec::new());
        encode(&Reply::Heartbeat, &mut beat);
        thread::Builder::new().name("heartbeat".into()).spawn(move || {
            while lock(&writer).write_all(&beat).is_ok() {
                thread::sleep(interval);
            }
        })?;
        Ok(())
    }

    /// Queues a reply for the next `flush`.
    pub fn send(&mut self, reply: &Reply) {
        encode(reply, &mut self.unsent);
    }

    pub fn flush(&mut self) -> io::Result<()> {
        lock(&self.writer).write_all(&self.unsent)?;
        self.unsent.clear();
        Ok(())
    }

    /// Sends the worker's last word.
    pub fn report(&mut self, error: Error) -> io::Result<()> {
        self.send(&Reply::Failed(error));
        self.flush()
    }

    /// Ignores requests until the daemon closes the link.
    pub fn await_close(&mut self) {
        while self.receive(None).is_ok() {
            self.received.clear();
        }
    }

    /// The next request, if one comes within `wait`; `None` waits for ever. Fails with
    /// `UnexpectedEof` once the daemon has closed the link.
    pub fn request(&mut self, wait: Option<Duration>) -> io::Result<Option<Request>> {
        loop {
            if let Some(request) = decode(&mut self.received)? {
                return Ok(Some(request));
            }
            if !self.receive(wait)? && wait.is_some() {
                return Ok(None);
            }
        }
    }

    pub fn descriptor(&mut self) -> io::Result<OwnedFd> {
        self.descriptors.pop_front().ok_or_else(|| io::Error::other("a descriptor did not arrive"))
    }

    pub fn array(&mut self, transfer: Transfer) -> io::Result<Arrived> {
        let Transfer::Bytes(length) = transfer else {
            return self.descriptor().map(Arrived::File);
        };
        while self.received.len() < length {
            self.receive(None)?;
        }
        Ok(Arrived::Bytes(self.received.split_to(length)))
    }

    /// Reads what is there, and says whether there was anything.
    fn receive(&mut self, wait: Option<Duration>) -> io::Result<bool> {
        let mut flags = RecvFlags::empty();
        if let Some(wait) = wait {
            flags |= RecvFlags::DONTWAIT;
            if !wait.is_zero() {
                let limit = Timespec::try_from(wait).map_err(io::Error::other)?;
                let _ = poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&limit));
            }
        }
        match descriptors::receive(&self.socket, &mut self.scratch, &mut self.descriptors, flags) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => self.received.extend_from_slice(&self.scratch[..count]),
            Err(Errno::AGAIN) => return Ok(false),
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }
}
