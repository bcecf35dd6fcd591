//! Daemons that tests share, since one takes seconds to start. They end with this process.

use std::{ops::Deref, sync::OnceLock, thread};

use raycastd_client::Client;
use raycastd_tests::daemon::Daemon;

pub fn connect(address: &str) -> Client {
    Client::connect(address).wait().unwrap()
}

/// A test's own client of a shared daemon. Dropping it checks that nothing went wrong there.
pub struct Shared {
    daemon: &'static Daemon,
    client: Client,
}

impl Shared {
    /// Default settings, over TCP.
    pub fn standard() -> Self {
        Self::new(standard(), Daemon::tcp)
    }

    /// The same daemon, over its Unix socket and shared memory.
    pub fn same_host() -> Self {
        Self::new(standard(), Daemon::unix)
    }

    /// Tiny slices, staged through poisoned memory.
    pub fn finely_sliced() -> Self {
        static DAEMON: OnceLock<Daemon> = OnceLock::new();
        let flags = ["--slice-rays", "96", "--no-import", "--poison"];
        Self::new(DAEMON.get_or_init(|| Daemon::with_flags(&flags)), Daemon::unix)
    }

    /// The kernels for devices that lack f64.
    pub fn without_f64() -> Self {
        static DAEMON: OnceLock<Daemon> = OnceLock::new();
        Self::new(DAEMON.get_or_init(|| Daemon::with_flags(&["--no-f64"])), Daemon::tcp)
    }

    /// Both sets of kernels, which give the same guarantees.
    pub fn each_arithmetic() -> impl Iterator<Item = Self> {
        let daemons = [("with", Self::standard as fn() -> Self), ("without", Self::without_f64)];
        daemons.into_iter().map(|(name, shared)| {
            println!("{name} f64");
            shared()
        })
    }

    fn new(daemon: &'static Daemon, address: fn(&Daemon) -> &str) -> Self {
        Self { daemon, client: connect(address(daemon)) }
    }
}

fn standard() -> &'static Daemon {
    static DAEMON: OnceLock<Daemon> = OnceLock::new();
    DAEMON.get_or_init(Daemon::start)
}

impl Deref for Shared {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if thread::panicking() {
            return;
        }
        let log = self.daemon.log();
        for sign in ["vulkan validation:", "panicked at"] {
            assert!(!log.contains(sign), "the daemon logged {sign:?}:\n{log}");
        }
        // A recovery would hide a kernel that crashed.
        let recoveries = self.status().wait().unwrap().counters.unwrap().recoveries;
        assert_eq!(recoveries.values().sum::<u64>(), 0, "{recoveries:?}:\n{log}");
    }
}
