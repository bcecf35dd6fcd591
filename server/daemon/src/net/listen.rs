//! Binding the daemon's sockets.

use std::{
    fs::{self, Permissions},
    io,
    net::SocketAddr,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use raycastd_proto::SHARED_MEMORY_SUFFIX;
use rustix::{
    fs::{Mode, fchmod},
    io::Errno,
    net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType},
};
use tokio::net::{TcpListener, TcpSocket, UnixListener, lookup_host};
use tokio_rustls::TlsAcceptor;

use super::tls;
use crate::{address::Address, config::Config};

const BACKLOG: u16 = 1024;

#[derive(Default)]
pub struct Listeners {
    pub(super) grpc: Vec<Listener>,
    pub(super) shared_memory: Vec<UnixListener>,
    pub(super) monitor: Option<TcpListener>,
    pub(super) files: Vec<SocketFile>,
    announcement: String,
}

pub enum Listener {
    Tcp(TcpListener, Option<TlsAcceptor>),
    Unix(UnixListener),
}

/// A socket's file, removed on drop.
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Listeners {
    pub async fn bind(config: &Config) -> Result<Self> {
        let (mut listeners, flags) = (Self::default(), &config.security);
        let tls = tls::acceptor(flags)?;
        let may_expose = flags.allow_unauthenticated || flags.token_file.is_some();
        if let Some(address) = &config.endpoints.metrics {
            let listener = bind_tcp(address, may_expose, "--token-file").await;
            let listener =
                listener.with_context(|| format!("cannot serve metrics on {address}"))?;
            listeners.announcement += &format!("metrics on {}\n", listener.local_addr()?);
            listeners.monitor = Some(listener);
        }
        let may_expose = may_expose || flags.tls_client_ca.is_some();
        for address in &config.endpoints.listen {
            let bound = listeners.add(address, may_expose, &tls).await;
            let bound = bound.with_context(|| format!("cannot listen on {address}"))?;
            listeners.announcement += &format!("listening on {bound}\n");
        }
        Ok(listeners)
    }

    /// The lines that tell whoever started the daemon where it is.
    pub fn announcement(&self) -> String {
        self.announcement.clone()
    }

    async fn add(
        &mut self,
        address: &Address,
        may_expose: bool,
        tls: &Option<TlsAcceptor>,
    ) -> Result<Address> {
        match address {
            Address::Tcp(address) => {
                let listener =
                    bind_tcp(address, may_expose, "--token-file, --tls-client-ca").await?;
                let bound = Address::Tcp(listener.local_addr()?.to_string());
                self.grpc.push(Listener::Tcp(listener, tls.clone()));
                Ok(bound)
            }
            Address::Unix(path) => {
                let socket = self.bind_unix(path, SocketType::STREAM)?;
                self.grpc.push(Listener::Unix(socket));
                let mut beside = path.clone().into_os_string();
                beside.push(SHARED_MEMORY_SUFFIX);
                let socket = self.bind_unix(beside.as_ref(), SocketType::SEQPACKET)?;
                self.shared_memory.push(socket);
                Ok(address.clone())
            }
        }
    }

    /// Binds a socket that only its owner can reach, in place of one that nothing listens on.
    fn bind_unix(&mut self, path: &Path, kind: SocketType) -> Result<UnixListener> {
        let address = SocketAddrUnix::new(path).context("the path is too long for a socket")?;
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let open = || net::socket_with(AddressFamily::UNIX, kind, flags, None);
        if let Ok(found) = fs::symlink_metadata(path) {
            ensure!(found.file_type().is_socket(), "{} is not a socket", path.display());
            if net::connect(open()?, &address) != Err(Errno::CONNREFUSED) {
                bail!("another process listens on {}", path.display());
            }
            fs::remove_file(path)?;
        }
        let socket = open()?;
        // Linux gives the file the socket's mode. Either way it is set before anyone can connect.
        let _ = fchmod(&socket, Mode::RUSR | Mode::WUSR);
        net::bind(&socket, &address)?;
        self.files.push(SocketFile(path.into()));
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        net::listen(&socket, BACKLOG.into())?;
        Ok(UnixListener::from_std(socket.into())?)
    }
}

async fn bind_tcp(address: &str, may_expose: bool, remedies: &str) -> Result<TcpListener> {
    let mut outcome = Err(io::Error::other("the host has no address"));
    for candidate in lookup_host(address).await? {
        ensure!(
            may_expose || candidate.ip().to_canonical().is_loopback(),
            "listening beyond loopback needs {remedies} or --allow-unauthenticated"
        );
        outcome = listen_at(candidate);
        if outcome.is_ok() {
            break;
        }
    }
    Ok(outcome?)
}

fn listen_at(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG.into())
}
