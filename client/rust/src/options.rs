//! How to reach a daemon.

use std::{fmt, time::Duration};

/// No daemon is given up for a shorter silence, nor waited for through a longer one.
pub(crate) const LEAST_SILENCE: Duration = Duration::from_secs(2);
const MOST_SILENCE: Duration = Duration::from_secs(40);

/// Settings of a [`Client`](crate::Client). The defaults suit a daemon without authentication.
#[derive(Clone)]
pub struct Options {
    pub(crate) token: Option<String>,
    pub(crate) tls: Option<Tls>,
    pub(crate) connections: Option<usize>,
    pub(crate) shared_memory: bool,
    pub(crate) patience: Duration,
    pub(crate) waits_to_connect: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            token: None,
            tls: None,
            connections: None,
            shared_memory: true,
            patience: Duration::from_secs(60),
            waits_to_connect: false,
        }
    }
}

impl Options {
    /// Sends a bearer token. White space around it, such as a file's last newline, is left out.
    pub fn token(self, token: &str) -> Self {
        Self { token: Some(token.trim().to_owned()), ..self }
    }

    /// Encrypts TCP connections.
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Opens at most this many connections (1 to 64), instead of 8 to 16 or one for each address.
    pub fn connections(self, count: usize) -> Self {
        Self { connections: Some(count), ..self }
    }

    /// Whether large batches go through shared memory over a Unix socket. They do by default.
    pub fn shared_memory(self, shared_memory: bool) -> Self {
        Self { shared_memory, ..self }
    }

    /// How long a call goes on retrying while the daemon is away, silent or full; a minute by
    /// default. Once it is set, connecting waits as long for a daemon that has yet to start.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, waits_to_connect: true, ..self }
    }

    /// Whether connecting waits for a daemon that has yet to start, or fails at once. Set it after
    /// the [`patience`](Self::patience).
    pub fn wait_to_connect(self, waits_to_connect: bool) -> Self {
        Self { waits_to_connect, ..self }
    }

    /// How long a daemon may say nothing when there is no other to turn to.
    pub(crate) fn longest_silence(&self) -> Duration {
        self.patience.clamp(LEAST_SILENCE, MOST_SILENCE)
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Options")
            .field("token", &self.token.is_some())
            .field("tls", &self.tls.is_some())
            .field("connections", &self.connections)
            .field("shared_memory", &self.shared_memory)
            .field("patience", &self.patience)
            .field("waits_to_connect", &self.waits_to_connect)
            .finish()
    }
}

/// TLS settings. By default the daemon's certificate must name the host in the address and be
/// signed by an authority that the system trusts.
#[derive(Clone, Default)]
pub struct Tls {
    pub(crate) authority: Option<Vec<u8>>,
    pub(crate) identity: Option<(Vec<u8>, Vec<u8>)>,
    pub(crate) server_name: Option<String>,
}

impl Tls {
    /// Trusts these PEM certificates instead of the system's.
    pub fn authority(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { authority: Some(pem.into()), ..self }
    }

    /// Presents this PEM certificate chain and private key, for mutual TLS.
    pub fn identity(self, certificate: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        Self { identity: Some((certificate.into(), key.into())), ..self }
    }

    /// Expects this name in the daemon's certificate instead of the host in the address.
    pub fn server_name(self, name: &str) -> Self {
        Self { server_name: Some(name.to_owned()), ..self }
    }
}
