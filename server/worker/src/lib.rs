//! The worker process: the only one that touches the device.
//!
//! It does what the daemon's scheduler says, in order, and decides only what to evict. After any
//! failure of the device it reports the cause and is replaced.

mod build;
mod build_thread;
mod link;
pub mod message;
mod session;
mod stop;
mod trees;

use std::{fs, io};

use anyhow::bail;
use raycastd_backend::{Backend, Error, Options};
use rustix::process::{Signal, set_parent_process_death_signal};
use tracing::error;

use crate::{
    link::Link,
    message::{Request, silence_limit},
    session::{Session, checks_leaks},
    stop::Stop,
};

/// A worker that has its options, and no device yet.
pub struct Worker {
    link: Link,
    options: Options,
}

impl Worker {
    pub fn start() -> anyhow::Result<Self> {
        // This ends even a worker that is stopped or stuck in the driver. If the daemon is gone
        // already, the link is closed.
        set_parent_process_death_signal(Some(Signal::KILL))?;
        let _ = fs::write("/proc/self/comm", "standby-worker");

        let mut link = Link::from_stdin()?;
        let Some(Request::Start(options)) = link.request(None)? else {
            bail!("only the daemon can start a worker");
        };
        link.start_heartbeat(silence_limit(&options) / 8)?;
        Ok(Self { link, options })
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Serves with the backend, or tells the daemon why it did not open.
    pub fn serve<B: Backend>(self, opened: Result<B, Error>) -> anyhow::Result<()> {
        let Self { mut link, options } = self;
        let Err(stop) = Session::serve(opened, &options, &mut link);

        // What a hung kernel may still touch is leaked on purpose.
        if checks_leaks(&options)
            && !matches!(stop, Stop::Device(Error::Timeout(_)))
            && B::live_objects() > 0
        {
            error!(count = B::live_objects(), "leaked driver objects");
        }
        match stop {
            Stop::Device(error) => Ok(link.report(error)?),
            Stop::Link(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            Stop::Link(error) => bail!("the worker's link to the daemon failed: {error}"),
        }
    }
}
