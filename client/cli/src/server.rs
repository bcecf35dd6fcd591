//! The flags that say which daemon to use.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;
use raycastd_client::{Client, Options, Tls, daemon_command};

#[derive(Args, Clone)]
#[command(next_help_heading = "Daemon")]
pub struct Server {
    /// HOST:PORT, https://HOST:PORT or unix:PATH [default: a private daemon]
    #[arg(long, global = true, env = "RAYCASTD_SERVER", value_name = "ADDRESS")]
    server: Option<String>,
    /// A file that holds the bearer token
    #[arg(long, global = true, env = "RAYCASTD_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Use TLS, and trust these PEM certificates instead of the system's
    #[arg(long, global = true, env = "RAYCASTD_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Use TLS, and expect this name in the daemon's certificate
    #[arg(long, global = true, env = "RAYCASTD_TLS_NAME", value_name = "NAME")]
    tls_name: Option<String>,
    /// Use mutual TLS with this PEM certificate
    #[arg(
        long,
        global = true,
        env = "RAYCASTD_CLIENT_CERT",
        value_name = "FILE",
        requires = "client_key"
    )]
    client_cert: Option<PathBuf>,
    /// The PEM private key of --client-cert
    #[arg(
        long,
        global = true,
        env = "RAYCASTD_CLIENT_KEY",
        value_name = "FILE",
        requires = "client_cert"
    )]
    client_key: Option<PathBuf>,
}

impl Server {
    /// `None` stands for a private daemon.
    pub fn address(&self) -> Option<&str> {
        self.server.as_deref().filter(|address| !address.is_empty())
    }

    pub async fn connect(&self) -> Result<Client> {
        self.connect_with(self.options()?, &[]).await
    }

    /// `daemon_flags` are for a private daemon.
    pub async fn connect_with(&self, options: Options, daemon_flags: &[&str]) -> Result<Client> {
        if let Some(address) = self.address() {
            return Ok(Client::connect_with(address, options).await?);
        }
        let mut command = daemon_command();
        command.args(daemon_flags);
        Ok(Client::local_with(command, options).await?)
    }

    pub fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        if self.address().is_none() {
            return Ok(options);
        }
        if let Some(path) = &self.token_file {
            options = options.token(&read(path)?);
        }
        let mut tls = None::<Tls>;
        if let Some(path) = &self.tls_ca {
            tls = Some(Tls::default().authority(read(path)?));
        }
        if let Some(name) = &self.tls_name {
            tls = Some(tls.unwrap_or_default().server_name(name));
        }
        if let (Some(certificate), Some(key)) = (&self.client_cert, &self.client_key) {
            tls = Some(tls.unwrap_or_default().identity(read(certificate)?, read(key)?));
        }
        Ok(tls.into_iter().fold(options, Options::tls))
    }
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
