//! The ways in which the worker can be broken on purpose.

use std::{
    str::FromStr,
    time::{Duration, Instant},
};

use raycastd_backend::{self as backend, Capabilities, FaultResult};

use crate::{
    error::{Result, clip, require},
    units::time,
};

/// The next call to the driver reports that the device is lost.
pub const LOST: backend::Fault = backend::Fault::Call { nth: 1, result: FaultResult::Lost };

#[derive(Clone, Debug)]
pub enum Fault {
    Backend(backend::Fault),
    Kill,
    Stop,
    /// From now on, every slice on the geometry with this id loses the device.
    LostOn(String),
    /// Kills the worker, and its successors find no device for this long.
    Away(Duration),
    /// Stops the worker, which then outlasts being killed for this long.
    Stuck(Duration),
    /// The next call to the driver reports a lost device, in the standbys too.
    LostAll,
    /// From now on, a worker finds no device while there is another worker.
    Exclusive,
}

/// Injected faults that outlast a worker.
#[derive(Default)]
pub struct Injected {
    pub away_until: Option<Instant>,
    pub stuck_for: Option<Duration>,
    pub standbys_lost: bool,
    pub is_exclusive: bool,
}

impl Fault {
    pub fn check(&self, device: &Capabilities) -> Result<()> {
        let hangs = matches!(self, Self::Backend(backend::Fault::Spin));
        require(!hangs || device.can_hang_safely, "fault", "spin is only for software devices")
    }
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fault = match text.split_once(':').unwrap_or((text, "")) {
            ("lost", "") => Some(Self::Backend(LOST)),
            ("lost-all", "") => Some(Self::LostAll),
            ("exclusive", "") => Some(Self::Exclusive),
            ("kill", "") => Some(Self::Kill),
            ("stop", "") => Some(Self::Stop),
            ("lost-on", id) => Some(Self::LostOn(clip(id).into())),
            ("away", duration) => time(duration).ok().map(Self::Away),
            ("stuck", duration) => time(duration).ok().map(Self::Stuck),
            _ => text.parse().ok().map(Self::Backend),
        };
        fault.ok_or_else(|| {
            "expected lost, lost-all, kill, stop, fence, spin, import, exclusive, lost-on:ID, \
             away:TIME, stuck:TIME or call:N:lost|device-memory|host-memory|unknown"
                .into()
        })
    }
}
