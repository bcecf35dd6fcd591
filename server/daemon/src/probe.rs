//! `raycastd health`: a check for containers that have nothing but this binary.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    runtime,
    time::timeout,
};
use tonic::transport::Endpoint;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{address::Address, config::Endpoints, health::LIVENESS};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Probe {
    /// Ask whether the daemon is alive, not whether it is ready
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    endpoints: Endpoints,
}

impl Probe {
    pub fn run(&self) -> Result<()> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let answer = runtime.block_on(async { timeout(PATIENCE, self.ask()).await });
        let state = if self.live { "live" } else { "ready" };
        ensure!(answer.context("the daemon did not answer")??, "the daemon is not {state}");
        println!("{state}");
        Ok(())
    }

    /// Prefers the listeners that never use TLS.
    async fn ask(&self) -> Result<bool> {
        if let Some(address) = &self.endpoints.metrics {
            return self.ask_http(address).await.with_context(|| format!("no daemon at {address}"));
        }
        let addresses = self.endpoints.listen.iter();
        let address = addresses.min_by_key(|address| matches!(address, Address::Tcp(_)));
        let address = address.context("no address to probe")?;
        self.ask_grpc(address).await.with_context(|| {
            format!("no daemon at {address} (one with TLS needs --metrics or a Unix socket)")
        })
    }

    async fn ask_http(&self, address: &str) -> Result<bool> {
        let path = if self.live { "livez" } else { "readyz" };
        let mut stream = TcpStream::connect(reachable(address)).await?;
        stream.write_all(format!("GET /{path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        let mut status_line = *b"HTTP/1.x 000";
        stream.read_exact(&mut status_line).await?;
        Ok(status_line.ends_with(b" 200"))
    }

    async fn ask_grpc(&self, address: &Address) -> Result<bool> {
        let uri = match address {
            Address::Tcp(address) => format!("http://{}", reachable(address)),
            Address::Unix(_) => address.to_string(),
        };
        let mut client = HealthClient::new(Endpoint::from_shared(uri)?.connect().await?);
        let service = if self.live { LIVENESS } else { "" }.into();
        let response = client.check(HealthCheckRequest { service }).await?;
        Ok(response.get_ref().status() == ServingStatus::Serving)
    }
}

/// Replaces the wildcard host with loopback.
fn reachable(address: &str) -> String {
    match address.rsplit_once(':') {
        Some(("0.0.0.0", port)) => format!("127.0.0.1:{port}"),
        Some(("[::]", port)) => format!("[::1]:{port}"),
        _ => address.into(),
    }
}
