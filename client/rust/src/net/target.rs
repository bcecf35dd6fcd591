//! What an address and its options stand for.

use std::{
    fs,
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use http::HeaderValue;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Uri};

use super::Failure;
use crate::{Error, Options, Result, Tls, error::root_cause};

pub(super) const MAX_CONNECTIONS: usize = 64;
const LOOKUP_TIME: Duration = Duration::from_secs(10);

pub(crate) struct Target {
    pub address: String,
    pub options: Options,
    pub authorization: Option<HeaderValue>,
    /// Set when a private daemon has ended, so that waiting for it is pointless.
    pub ended: Arc<AtomicBool>,
    place: Place,
}

enum Place {
    Unix(PathBuf),
    Hosts(Vec<Host>),
}

struct Host {
    /// The scheme, name and port.
    uri: Uri,
    tls: Option<ClientTlsConfig>,
}

/// One socket that a connection can go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Peer {
    Unix,
    Tcp { host: usize, address: SocketAddr },
}

impl Target {
    pub fn new(address: &str, options: Options) -> Result<Self> {
        if options.connections.is_some_and(|count| !(1..=MAX_CONNECTIONS).contains(&count)) {
            return Err(Error::Invalid(format!("connections must be 1 to {MAX_CONNECTIONS}")));
        }
        let place = match address.strip_prefix("unix:") {
            Some(path) => Place::Unix(
                std::path::absolute(path.strip_prefix("//").unwrap_or(path))
                    .map_err(|_| bad_address(address))?,
            ),
            None => Place::Hosts(
                address
                    .split(',')
                    .map(|host| Host::new(host.trim(), options.tls.as_ref()))
                    .collect::<Result<_>>()?,
            ),
        };
        let address = match &place {
            Place::Unix(path) => format!("unix:{}", path.display()),
            Place::Hosts(_) => address.to_owned(),
        };
        let authorization = options.token.as_deref().map(bearer).transpose()?;
        Ok(Self { address, options, authorization, ended: Arc::default(), place })
    }

    pub(super) fn unreachable(&self, cause: &str) -> Failure {
        let message = format!("cannot reach raycastd at {}: {cause}", self.address);
        Failure::Unavailable(message, Duration::ZERO)
    }

    /// The daemon's socket, if the address is a path.
    pub(super) fn socket(&self) -> Option<PathBuf> {
        if let Place::Unix(path) = &self.place { Some(path.clone()) } else { None }
    }

    /// The socket that takes shared memory, if there is one to try.
    pub fn memory_socket(&self) -> Option<PathBuf> {
        let mut path = self.socket()?.into_os_string();
        path.push(raycastd_proto::SHARED_MEMORY_SUFFIX);
        self.options.shared_memory.then(|| path.into())
    }

    /// Every socket that the address now stands for, in a steady order, and at least one.
    pub(super) async fn peers(&self) -> Result<Vec<Peer>, String> {
        let Place::Hosts(hosts) = &self.place else { return Ok(vec![Peer::Unix]) };
        let mut peers = Vec::new();
        let mut cause = "the name has no address".to_owned();
        for (host, Host { uri, .. }) in hosts.iter().enumerate() {
            let name = uri.authority().map_or("", |authority| authority.as_str());
            match tokio::time::timeout(LOOKUP_TIME, tokio::net::lookup_host(name)).await {
                Ok(Ok(found)) => peers.extend(found.map(|address| Peer::Tcp { host, address })),
                Ok(Err(error)) => cause = error.to_string(),
                Err(_) => cause = "looking up the name timed out".into(),
            }
        }
        peers.sort();
        peers.dedup();
        if peers.is_empty() { Err(cause) } else { Ok(peers) }
    }

    pub(super) fn endpoint(&self, peer: Peer) -> Result<Endpoint, tonic::transport::Error> {
        let (Place::Hosts(hosts), Peer::Tcp { host, address }) = (&self.place, peer) else {
            return Endpoint::from_shared(self.address.clone());
        };
        let Host { uri, tls } = &hosts[host];
        let scheme = uri.scheme_str().unwrap_or_default();
        let endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))?.origin(uri.clone());
        match tls {
            Some(tls) => endpoint.tls_config(tls.clone()),
            None => Ok(endpoint),
        }
    }
}

impl Host {
    fn new(text: &str, tls: Option<&Tls>) -> Result<Self> {
        let (scheme, authority) = text.split_once("://").unwrap_or(("", text));
        let tls = match (scheme, tls) {
            ("" | "http", None) => None,
            ("" | "https", tls) => Some(tls.cloned().unwrap_or_default()),
            ("http", Some(_)) => {
                return Err(Error::Invalid(format!("{text:?} is an address without TLS")));
            }
            _ => return Err(bad_address(text)),
        };
        let scheme = if tls.is_some() { "https" } else { "http" };
        let uri: Uri = format!("{scheme}://{authority}").parse().map_err(|_| bad_address(text))?;
        let (Some(name), Some(_), "/") = (uri.host(), uri.port(), uri.path()) else {
            return Err(bad_address(text));
        };
        let tls = tls.map(|tls| tls_config(tls, name.trim_matches(['[', ']']))).transpose()?;
        Ok(Self { uri, tls })
    }
}

fn tls_config(tls: Tls, host: &str) -> Result<ClientTlsConfig> {
    let system = || fs::read(openssl_probe::probe().cert_file?).ok();
    let authority = tls.authority.or_else(system).ok_or_else(|| {
        Error::Invalid("TLS needs a certificate authority, and the system has none".into())
    })?;
    let mut config = ClientTlsConfig::new()
        .ca_certificate(Certificate::from_pem(authority))
        .domain_name(tls.server_name.as_deref().unwrap_or(host));
    if let Some((certificate, key)) = tls.identity {
        config = config.identity(Identity::from_pem(certificate, key));
    }
    match Endpoint::from_static("https://localhost").tls_config(config.clone()) {
        Ok(_) => Ok(config),
        Err(error) => Err(Error::Invalid(format!("bad TLS settings: {}", root_cause(&error)))),
    }
}

fn bearer(token: &str) -> Result<HeaderValue> {
    let mut value: HeaderValue = format!("Bearer {token}")
        .parse()
        .map_err(|_| Error::Invalid("the token has a character that no header can hold".into()))?;
    value.set_sensitive(true);
    Ok(value)
}

fn bad_address(address: &str) -> Error {
    Error::Invalid(format!("{address:?} is not HOST:PORT, https://HOST:PORT or unix:PATH"))
}
