//! The ways in which a backend can be made to fail.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// `call:N:RESULT`: the `nth` fallible call to the driver from now, counting from 1, fails.
    Call { nth: u64, result: FaultResult },
    /// `fence`: the next submission's fence never signals.
    Fence,
    /// `spin`: the next submission runs a kernel that never ends.
    Spin,
    /// `import`: from now on, the driver refuses to use host memory in place.
    Import,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FaultResult {
    Lost,
    DeviceMemory,
    HostMemory,
    Unknown,
}

impl FromStr for Fault {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (nth, result) = match text.split(':').collect::<Vec<_>>()[..] {
            ["fence"] => return Ok(Self::Fence),
            ["spin"] => return Ok(Self::Spin),
            ["import"] => return Ok(Self::Import),
            ["call", nth, "lost"] => (nth, FaultResult::Lost),
            ["call", nth, "device-memory"] => (nth, FaultResult::DeviceMemory),
            ["call", nth, "host-memory"] => (nth, FaultResult::HostMemory),
            ["call", nth, "unknown"] => (nth, FaultResult::Unknown),
            _ => return Err(()),
        };
        Ok(Self::Call { nth: nth.parse().ok().filter(|&nth| nth > 0).ok_or(())?, result })
    }
}
