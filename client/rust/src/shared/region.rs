//! A sealed memfd, and its attachment to the daemon.

use std::{
    io,
    ops::Range,
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
    process,
    sync::{Arc, Mutex},
    time::Duration,
};

use prost::Message;
use raycastd_proto::wire::{AttachRequest, AttachResponse};
use raycastd_transport::{descriptors, lock, memory::Piece};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::retry_on_intr,
    net::{
        self, AddressFamily, RecvFlags, Shutdown, SocketAddrUnix, SocketFlags, SocketType,
        sockopt::{Timeout, set_socket_timeout},
    },
};

use crate::{call::joined, process::runtime};

/// A multiple of every page size, and of what drivers ask of memory that they import.
const GRANULE: usize = 64 << 10;
const ATTACH_TIME: Duration = Duration::from_secs(30);

/// Where and as whom regions are attached.
pub(super) struct Endpoint {
    pub socket: PathBuf,
    pub request: AttachRequest,
}

/// The daemon's side of a piece of shared memory. It attaches again whenever it has to.
pub(crate) struct Region {
    memfd: Arc<OwnedFd>,
    endpoint: Arc<Endpoint>,
    links: Mutex<Links>,
    attaching: tokio::sync::Mutex<()>,
}

/// Bytes of a region.
#[derive(Clone)]
pub(crate) struct Span {
    pub region: Arc<Region>,
    pub bytes: Range<usize>,
}

#[derive(Default)]
struct Links {
    current: Option<Arc<Link>>,
    /// Shut down on our side, while the GPU may still be using the memory through them.
    closing: Vec<Arc<Link>>,
}

/// One attachment, which lasts as long as its socket.
struct Link {
    socket: OwnedFd,
    name: String,
    owner: u32,
}

impl Region {
    /// Makes zeroed memory of at least `bytes`, not yet attached.
    pub(super) fn new(endpoint: Arc<Endpoint>, bytes: usize) -> io::Result<(Arc<Self>, Piece)> {
        let bytes =
            bytes.max(1).checked_next_multiple_of(GRANULE).ok_or(io::ErrorKind::OutOfMemory)?;
        let (memfd, mut pieces) = Piece::create("raycastd", &[bytes])?;
        let region = Self {
            memfd,
            endpoint,
            links: Mutex::default(),
            attaching: tokio::sync::Mutex::default(),
        };
        Ok((Arc::new(region), pieces.remove(0)))
    }

    /// The daemon's name for this memory, attaching it first if it is not attached. `None` if
    /// the daemon will not have it.
    pub async fn name(self: &Arc<Self>) -> Option<String> {
        let _attaching = self.attaching.lock().await;
        if let Some(link) = &lock(&self.links).current {
            return Some(link.name.clone());
        }
        let region = self.clone();
        let link = joined(runtime(0).spawn_blocking(move || region.attach()).await).ok()?;
        let name = link.name.clone();
        lock(&self.links).current = Some(Arc::new(link));
        Some(name)
    }

    /// Drops the attachment if it has one of these names, which the daemon no longer knows.
    pub fn forget(&self, names: &[String]) {
        let mut links = lock(&self.links);
        let stale = links.current.take_if(|link| names.contains(&link.name));
        links.close(stale);
    }

    /// Detaches, and blocks until neither the daemon nor the GPU can touch the memory. Returns
    /// false if `limit` passes first.
    pub fn detach_and_wait(&self, limit: Option<Duration>) -> bool {
        let closing = {
            let mut links = lock(&self.links);
            let current = links.current.take();
            links.close(current);
            links.closing.clone()
        };
        let limit = limit.and_then(|limit| limit.try_into().ok());
        closing.iter().all(|link| link.is_closed(limit.as_ref()))
    }

    fn attach(&self) -> io::Result<Link> {
        let socket = net::socket_with(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        for direction in [Timeout::Send, Timeout::Recv] {
            set_socket_timeout(&socket, direction, Some(ATTACH_TIME))?;
        }
        let address = SocketAddrUnix::new(&self.endpoint.socket)?;
        retry_on_intr(|| net::connect(&socket, &address))?;

        descriptors::send(&socket, &self.endpoint.request.encode_to_vec(), &[self.memfd.as_fd()])?;
        let mut answer = [0; 4096];
        let (length, _) = retry_on_intr(|| net::recv(&socket, &mut answer, RecvFlags::empty()))?;
        match AttachResponse::decode(&answer[..length])?.region {
            name if name.is_empty() => Err(io::ErrorKind::ConnectionRefused.into()),
            name => Ok(Link { socket, name, owner: process::id() }),
        }
    }
}

impl Links {
    fn close(&mut self, link: Option<Arc<Link>>) {
        self.closing.retain(|link| !link.is_closed(Some(&Default::default())));
        if let Some(link) = link {
            link.shut_down();
            self.closing.push(link);
        }
    }
}

impl Link {
    fn shut_down(&self) {
        let _ = net::shutdown(&self.socket, Shutdown::Write);
    }

    /// Whether the daemon closes its side within `wait`. It sends nothing more before that.
    fn is_closed(&self, wait: Option<&rustix::event::Timespec>) -> bool {
        retry_on_intr(|| poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], wait)) != Ok(0)
    }
}

impl Drop for Link {
    /// Closing alone would not detach while a forked child has a copy of the socket.
    fn drop(&mut self) {
        if self.owner == process::id() {
            self.shut_down();
        }
    }
}
