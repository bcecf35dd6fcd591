//! A sealed memfd, and its attachment to the daemon.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
    process,
    sync::{Arc, Mutex},
    time::Duration,
};

use memmap2::MmapMut;
use prost::Message;
use raycastd_proto::v1::{AttachRequest, AttachResponse};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::retry_on_intr,
    net::{
        self, AddressFamily, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
        Shutdown, SocketAddrUnix, SocketFlags, SocketType,
        sockopt::{Timeout, set_socket_timeout},
    },
};
use tonic::Code;

use crate::{
    Error,
    call::joined,
    net::Failure,
    process::{lock, runtime},
};

/// A multiple of every page size, and of what drivers ask of memory that they import.
const GRANULE: usize = 64 << 10;
const ATTACH_TIME: Duration = Duration::from_secs(30);

/// Where and as whom regions are attached.
pub(super) struct Door {
    pub socket: PathBuf,
    pub request: AttachRequest,
}

/// The daemon's side of a piece of shared memory. It attaches again whenever it has to.
pub(crate) struct Region {
    memfd: OwnedFd,
    door: Arc<Door>,
    links: Mutex<Links>,
    attaching: tokio::sync::Mutex<()>,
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
    pub(super) fn new(door: Arc<Door>, bytes: usize) -> io::Result<(Arc<Self>, MmapMut)> {
        use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};

        let bytes =
            bytes.max(1).checked_next_multiple_of(GRANULE).ok_or(io::ErrorKind::OutOfMemory)?;
        let memfd = memfd_create("raycastd", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&memfd, bytes as u64)?;
        fcntl_add_seals(&memfd, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        #[expect(unsafe_code, reason = "there is no safe way to map a file")]
        // SAFETY: the seals fix the file's length, so no access can fault. The daemon writes only
        // to ranges that a query has borrowed mutably, and that borrow lasts until the daemon has
        // answered or `settle` has returned. The mapping holds only plain data.
        let mapping = unsafe { MmapMut::map_mut(&memfd)? };
        let region =
            Self { memfd, door, links: Mutex::default(), attaching: tokio::sync::Mutex::default() };
        Ok((Arc::new(region), mapping))
    }

    /// The daemon's name for this memory, attaching it first if it is not attached.
    pub async fn name(self: &Arc<Self>) -> Result<String, Failure> {
        let _attaching = self.attaching.lock().await;
        if let Some(link) = &lock(&self.links).current {
            return Ok(link.name.clone());
        }
        let region = self.clone();
        let link = joined(runtime(0).spawn_blocking(move || region.attach()).await)?;
        let name = link.name.clone();
        lock(&self.links).current = Some(Arc::new(link));
        Ok(name)
    }

    /// Drops the attachment if it has one of these names, which the daemon no longer knows.
    pub fn forget(&self, names: &[String]) {
        let mut links = lock(&self.links);
        let stale = links.current.take_if(|link| names.contains(&link.name));
        links.close(stale);
    }

    /// Detaches, and blocks until neither the daemon nor the GPU can touch the memory. Returns
    /// false if `limit` passes first.
    pub fn settle(&self, limit: Option<Duration>) -> bool {
        let closing = {
            let mut links = lock(&self.links);
            let current = links.current.take();
            links.close(current);
            links.closing.clone()
        };
        let limit = limit.and_then(|limit| limit.try_into().ok());
        closing.iter().all(|link| link.is_closed(limit.as_ref()))
    }

    fn attach(&self) -> Result<Link, Failure> {
        let (socket, answer) = self.exchange().map_err(|error| {
            let path = self.door.socket.display();
            Failure::broken(format!("cannot share memory through {path}: {error}"))
        })?;
        match Code::from(answer.code) {
            Code::Ok => Ok(Link { socket, name: answer.region, owner: process::id() }),
            Code::ResourceExhausted => {
                Err(Failure::Busy(Error::Exhausted(answer.message), Duration::ZERO))
            }
            code => Err(tonic::Status::new(code, answer.message).into()),
        }
    }

    fn exchange(&self) -> io::Result<(OwnedFd, AttachResponse)> {
        let socket = net::socket_with(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        for direction in [Timeout::Send, Timeout::Recv] {
            set_socket_timeout(&socket, direction, Some(ATTACH_TIME))?;
        }
        let address = SocketAddrUnix::new(&self.door.socket)?;
        retry_on_intr(|| net::connect(&socket, &address))?;

        let descriptors = [self.memfd.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let request = self.door.request.encode_to_vec();
        retry_on_intr(|| {
            net::sendmsg(&socket, &[IoSlice::new(&request)], &mut control, SendFlags::NOSIGNAL)
        })?;

        let mut answer = [0; 4096];
        let (length, _) = retry_on_intr(|| net::recv(&socket, &mut answer, RecvFlags::empty()))?;
        if length == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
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
