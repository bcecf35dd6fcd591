//! A sealed memfd or device memory, and its attachment to the daemon.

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
use raycastd_proto::wire::{self, AttachRequest, AttachResponse, SharedRange};
use raycastd_transport::{descriptors, lock, memory::Piece};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::retry_on_intr,
    net::{
        self, AddressFamily, RecvFlags, Shutdown, SocketAddrUnix, SocketFlags, SocketType,
        sockopt::{Timeout, set_socket_timeout},
    },
};

use tonic::Status;

use crate::{call::joined, process::runtime};

/// A multiple of every page size, and of what drivers ask of memory that they import.
const GRANULE: usize = 64 << 10;

/// Where and as whom regions are attached.
pub(super) struct Endpoint {
    pub socket: PathBuf,
    pub request: AttachRequest,
    pub attach_time: Duration,
}

/// The daemon's side of a piece of shared memory. It attaches again whenever it has to.
pub(crate) struct Region {
    file: Arc<OwnedFd>,
    device: Option<wire::DeviceMemory>,
    endpoint: Arc<Endpoint>,
    links: Mutex<Links>,
    attaching: tokio::sync::Mutex<()>,
}

/// Bytes of a region.
#[derive(Clone)]
pub(crate) struct Span {
    pub region: Arc<Region>,
    pub bytes: Range<usize>,
    /// Whatever keeps others from using these bytes.
    pub owner: Option<Arc<dyn Send + Sync>>,
}

impl Span {
    pub fn new(region: &Arc<Region>, bytes: Range<usize>) -> Self {
        Self { region: region.clone(), bytes, owner: None }
    }

    /// Under its region's name of the moment, which is empty if that is not attached.
    pub fn range(&self) -> SharedRange {
        let region = lock(&self.region.links).current.as_ref().map(|link| link.name.clone());
        let (offset, length) = (self.bytes.start as u64, self.bytes.len() as u64);
        SharedRange { region: region.unwrap_or_default(), offset, length }
    }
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
        Ok((Self::of(endpoint, memfd, None), pieces.remove(0)))
    }

    pub(super) fn of(
        endpoint: Arc<Endpoint>,
        file: Arc<OwnedFd>,
        device: Option<wire::DeviceMemory>,
    ) -> Arc<Self> {
        Arc::new(Self {
            file,
            device,
            endpoint,
            links: Mutex::default(),
            attaching: Default::default(),
        })
    }

    pub fn is_on_device(&self) -> bool {
        self.device.is_some()
    }

    /// Attaches it, unless it is attached.
    pub async fn attach(self: &Arc<Self>) -> Result<(), Status> {
        self.attach_within(self.endpoint.attach_time).await
    }

    pub(super) async fn attach_within(self: &Arc<Self>, time: Duration) -> Result<(), Status> {
        let _attaching = self.attaching.lock().await;
        if lock(&self.links).current.is_some() {
            return Ok(());
        }
        let region = self.clone();
        let (socket, AttachResponse { region: name, code, message }) = joined(
            runtime(0).spawn_blocking(move || region.offer(time)).await,
        )
        .map_err(|error| {
            Status::unavailable(format!("cannot share memory with the daemon: {error}"))
        })?;
        match code {
            0 if name.is_empty() => {
                return Err(Status::unavailable("the daemon did not take the memory"));
            }
            0 => {
                lock(&self.links).current =
                    Some(Arc::new(Link { socket, name, owner: process::id() }))
            }
            _ => return Err(Status::new(code.into(), message)),
        }
        Ok(())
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

    fn offer(&self, time: Duration) -> io::Result<(OwnedFd, AttachResponse)> {
        let socket = net::socket_with(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        for direction in [Timeout::Send, Timeout::Recv] {
            set_socket_timeout(&socket, direction, Some(time))?;
        }
        let address = SocketAddrUnix::new(&self.endpoint.socket)?;
        retry_on_intr(|| net::connect(&socket, &address))?;

        let request =
            AttachRequest { device_memory: self.device.clone(), ..self.endpoint.request.clone() };
        descriptors::send(&socket, &request.encode_to_vec(), &[self.file.as_fd()])?;
        let mut answer = [0; 4096];
        let (length, _) = retry_on_intr(|| net::recv(&socket, &mut answer, RecvFlags::empty()))?;
        Ok((socket, AttachResponse::decode(&answer[..length])?))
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
