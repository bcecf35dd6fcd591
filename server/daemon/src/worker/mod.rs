//! The worker process: the only one that touches Vulkan.
//!
//! It does what the daemon's scheduler says, in order, and decides only what to evict. After any
//! failure of the device it reports the cause and is replaced.

mod link;
pub mod message;
mod session;
mod trees;

use std::{fs, io, time::Duration};

use anyhow::bail;
use raycastd_engine::{Error, Options, live_objects};
use rustix::process::{Signal, set_parent_process_death_signal};
use tracing::error;

pub use self::message::Key;
use self::{
    link::Link,
    message::{Reply, Request},
    session::Session,
};
use crate::logging::Logging;

/// Why a worker stops.
#[derive(Debug, thiserror::Error)]
enum Stop {
    #[error(transparent)]
    Device(#[from] Error),
    #[error(transparent)]
    Link(#[from] io::Error),
}

/// How long a worker may be silent before it counts as lost.
pub fn silence_limit(options: &Options) -> Duration {
    options.timeout.max(Duration::from_secs(1))
}

/// Whether a worker frees everything even after a failure, to see that nothing is left.
fn checks_leaks(options: &Options) -> bool {
    options.validate || options.poison
}

pub fn run(logging: &Logging) -> anyhow::Result<()> {
    logging.start()?;
    // This ends even a worker that is stopped or stuck in the driver. If the daemon is gone
    // already, the link is closed.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let _ = fs::write("/proc/self/comm", "raycastd-worker");

    let mut link = Link::from_stdin()?;
    let Some(Request::Start(options)) = link.request(None)? else {
        bail!("only the daemon can start a worker");
    };
    link.start_heartbeat(silence_limit(&options) / 8)?;
    let Err(stop) = Session::serve(&options, &mut link);

    // What a hung kernel may still touch is leaked on purpose.
    if checks_leaks(&options)
        && !matches!(stop, Stop::Device(Error::Timeout(_)))
        && live_objects() > 0
    {
        error!(count = live_objects(), "leaked Vulkan objects");
    }
    match stop {
        Stop::Device(error) => Ok(report(&mut link, error)?),
        Stop::Link(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
        Stop::Link(error) => bail!("the worker's link to the daemon failed: {error}"),
    }
}

fn report(link: &mut Link, error: Error) -> io::Result<()> {
    link.send(&Reply::Failed(error))?;
    link.flush()
}
