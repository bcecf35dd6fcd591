//! The `.shm` socket, on which a client attaches one piece of memory for as long as it stays
//! connected.

use std::{io, os::fd::OwnedFd, sync::Arc};

use prost::Message;
use raycastd_backend::DeviceMemory;
use raycastd_proto::wire::{self, AttachRequest, AttachResponse};
use raycastd_transport::descriptors;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use tokio::{
    io::Interest,
    net::{UnixListener, UnixStream},
    sync::Semaphore,
    time::timeout,
};
use tonic::Status;
use tracing::info;

use super::gateway::{HANDSHAKE_TIME, admit};
use crate::{
    error::{Error, Result, require},
    metrics::status_name,
    state::State,
};

/// A packet socket. Tokio only waits on it; packets go through rustix.
type Socket = UnixStream;

/// Room for an id and any token that fits in a header.
const REQUEST_BYTES: usize = 16 << 10;

pub async fn accept(state: Arc<State>, listener: UnixListener, limit: Arc<Semaphore>) {
    loop {
        let ((socket, _), permit) = admit(&state, &limit, || listener.accept()).await;
        let state = state.clone();
        tokio::spawn(async move {
            serve(&state, Arc::new(socket)).await;
            drop(permit);
        });
    }
}

async fn serve(state: &State, socket: Arc<Socket>) {
    let time = HANDSHAKE_TIME.min(state.config.limits.idle_timeout);
    let request = socket.async_io(Interest::READABLE, || receive(&socket));
    let Ok(Ok((request, files))) = timeout(time, request).await else { return };
    let attached = attach(state, request, files, &socket).map_err(Status::from);
    let response = match &attached {
        Ok(region) => AttachResponse { region: region.clone(), ..AttachResponse::default() },
        Err(status) => {
            let (code, detail) = (status.code(), status.message());
            info!(status = status_name(code), detail, "refused a shared region");
            AttachResponse { region: String::new(), code: code as i32, message: detail.into() }
        }
    };
    // The socket's buffer is empty, so this cannot block.
    let _ = send(&socket, &response.encode_to_vec(), SendFlags::NOSIGNAL);
    if let Ok(region) = attached {
        // Whatever comes next ends the attachment: normally the client's shutdown.
        let next = || Ok(recv(&socket, &mut [0], RecvFlags::empty())?);
        let _ = socket.async_io(Interest::READABLE, next).await;
        state.regions.detach(&region);
        state.store.drop_orphans();
    }
}

fn attach(
    state: &State,
    request: Option<AttachRequest>,
    mut files: Vec<OwnedFd>,
    socket: &Arc<Socket>,
) -> Result<String> {
    let request = request.ok_or_else(|| Error::invalid("request", "expected an AttachRequest"))?;
    state.token.check(Some(request.token.as_bytes()).filter(|token| !token.is_empty()))?;
    let client = state.clients.get(request.client.as_bytes(), "client")?;
    require(files.len() == 1, "memfd", "expected exactly one descriptor")?;
    let device =
        request.device_memory.map(|wire::DeviceMemory { device_uuid, size, memory_type }| {
            let own = &state.device.capabilities;
            require(own.imports_device_memory, "device_memory", "the daemon's device takes none")?;
            require(
                device_uuid == own.uuid[..],
                "device_memory.device_uuid",
                "not the daemon's device",
            )?;
            Ok::<_, Error>(DeviceMemory { size, memory_type })
        });
    state.regions.attach(client.id.clone(), (files.remove(0), device.transpose()?), socket.clone())
}

fn receive(socket: &Socket) -> io::Result<(Option<AttachRequest>, Vec<OwnedFd>)> {
    let (mut bytes, mut files) = (vec![0; REQUEST_BYTES], Vec::new());
    // With this flag, the length is the packet's even if that does not fit.
    let length = descriptors::receive(socket, &mut bytes, &mut files, RecvFlags::TRUNC)?;
    Ok((bytes.get(..length).and_then(|bytes| AttachRequest::decode(bytes).ok()), files))
}
