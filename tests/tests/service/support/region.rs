//! The client's side of the shared-memory socket, step by step.

use std::{
    fs::File,
    io::IoSlice,
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::FileExt,
    },
};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use prost::Message;
use raycastd_proto::v1::{AttachRequest, AttachResponse, SharedRange};
use raycastd_tests::daemon::{Daemon, PATIENCE};
use rustix::{
    fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create},
    net::{
        self, AddressFamily, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
        Shutdown, SocketAddrUnix, SocketFlags, SocketType, sockopt,
    },
};
use tonic::Status;

pub fn memfd(length: u64, seals: SealFlags) -> File {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = File::from(memfd_create("test", flags).unwrap());
    file.set_len(length).unwrap();
    fcntl_add_seals(&file, seals).unwrap();
    file
}

/// Offers descriptors, and gives the connection and the region's name.
pub fn offer(
    daemon: &Daemon,
    request: AttachRequest,
    files: &[BorrowedFd],
) -> Result<(OwnedFd, String), Status> {
    let (kind, flags) = (SocketType::SEQPACKET, SocketFlags::CLOEXEC);
    let socket = net::socket_with(AddressFamily::UNIX, kind, flags, None).unwrap();
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, Some(PATIENCE)).unwrap();
    let path = daemon.socket_path().with_extension("shm");
    net::connect(&socket, &SocketAddrUnix::new(path).unwrap()).unwrap();

    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(files));
    let packet = request.encode_to_vec();
    net::sendmsg(&socket, &[IoSlice::new(&packet)], &mut control, SendFlags::empty()).unwrap();

    let response = AttachResponse::decode(&receive(&socket)[..]).unwrap();
    match response.code {
        0 => Ok((socket, response.region)),
        code => Err(Status::new(code.into(), response.message)),
    }
}

fn receive(socket: &OwnedFd) -> Vec<u8> {
    let mut packet = [0; 1024];
    let read = rustix::io::retry_on_intr(|| net::recv(socket, &mut packet, RecvFlags::empty()));
    packet[..read.unwrap().0].to_vec()
}

#[derive(Debug)]
pub struct Region {
    file: File,
    socket: OwnedFd,
    name: String,
}

impl Region {
    pub fn attach(daemon: &Daemon, client: &str, token: &str, length: u64) -> Result<Self, Status> {
        let file = memfd(length, SealFlags::SHRINK);
        let request = AttachRequest { client: client.into(), token: token.into() };
        let (socket, name) = offer(daemon, request, &[file.as_fd()])?;
        Ok(Self { file, socket, name })
    }

    pub fn range(&self, offset: u64, length: u64) -> SharedRange {
        SharedRange { region: self.name.clone(), offset, length }
    }

    pub fn write<T: Pod>(&self, offset: u64, elements: &[T]) {
        self.file.write_all_at(cast_slice(elements), offset).unwrap();
    }

    pub fn read<T: Pod>(&self, offset: u64, count: u64) -> Vec<T> {
        let mut elements = vec![T::zeroed(); count as usize];
        self.file.read_exact_at(cast_slice_mut(&mut elements), offset).unwrap();
        elements
    }

    /// Lets go, and waits until the daemon has too.
    pub fn detach(&self) {
        net::shutdown(&self.socket, Shutdown::Write).unwrap();
        assert!(receive(&self.socket).is_empty());
    }
}
