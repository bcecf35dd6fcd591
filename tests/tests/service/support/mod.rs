//! What the topics share.

mod bare;
mod caller;
mod region;
mod terrace;

use std::{fmt::Debug, fs, time::Duration};

use raycastd_tests::daemon::{Daemon, PATIENCE, full};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{sleep, timeout},
};
use tonic::{Code, Status};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

pub use self::{bare::*, caller::*, region::*, terrace::*};

/// `short` by default, and `long` in a full run.
pub fn scaled<T>(short: T, long: T) -> T {
    if full() { long } else { short }
}

/// Waits until `holds`.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(PATIENCE, wait).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}

/// Asserts a failure's code and a part of its message.
#[track_caller]
pub fn refused<T: Debug>(result: Result<T, Status>, code: Code, words: &str) -> Status {
    let Err(status) = result else { panic!("expected {code:?} with {words:?}, but it passed") };
    assert!(status.code() == code && status.message().contains(words), "{words:?}: {status:?}");
    status
}

/// Asks the gRPC health service, without a token.
pub async fn serving(daemon: &Daemon, service: &str) -> bool {
    let mut client = HealthClient::new(channel(daemon.tcp()).await);
    let response = client.check(HealthCheckRequest { service: service.into() }).await.unwrap();
    response.get_ref().status() == ServingStatus::Serving
}

/// Gets a page from the metrics listener: its status and its text.
pub async fn http_get(daemon: &Daemon, path: &str, token: Option<&str>) -> (u16, String) {
    let header = token.map(|token| format!("Authorization: Bearer {token}\r\n"));
    let request = format!("GET {path} HTTP/1.0\r\n{}\r\n", header.unwrap_or_default());
    let mut stream = TcpStream::connect(daemon.metrics()).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    (response[9..12].parse().unwrap(), response)
}

/// The value of one series on the metrics page.
pub async fn metric(daemon: &Daemon, series: &str) -> f64 {
    let (_, page) = http_get(daemon, "/metrics", None).await;
    let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in {page}")).parse().unwrap()
}

/// What a process holds of the host.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub resident_bytes: u64,
    pub descriptors: usize,
}

impl Footprint {
    pub fn of(pid: u32) -> Self {
        let pages = fs::read_to_string(format!("/proc/{pid}/statm")).unwrap();
        let pages: u64 = pages.split_whitespace().nth(1).unwrap().parse().unwrap();
        Self {
            resident_bytes: pages * rustix::param::page_size() as u64,
            descriptors: fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
        }
    }

    /// Asserts that the process has not grown by more than an allocator's slack.
    #[track_caller]
    pub fn assert_level(self, pid: u32) {
        let now = Self::of(pid);
        let level = now.descriptors <= self.descriptors
            && now.resident_bytes <= self.resident_bytes + (32 << 20);
        assert!(level, "process {pid} grew from {self:?} to {now:?}");
    }
}
