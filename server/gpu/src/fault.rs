//! Fault injection. Every fallible Vulkan call goes through [`Faults::call`].

use std::{fmt, str::FromStr, sync::Mutex};

use ash::{prelude::VkResult, vk};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, object::lock};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// `call:N:RESULT`: the `nth` fallible call from now, counting from 1, fails.
    Call { nth: u64, result: FaultResult },
    /// `fence`: the next submission's fence never signals.
    Fence,
    /// `spin`: the next submission runs a kernel that never ends. The kernel's owner arms this.
    Spin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FaultResult {
    Lost,
    DeviceMemory,
    HostMemory,
    Unknown,
}

impl FaultResult {
    pub const ALL: [Self; 4] = [Self::Lost, Self::DeviceMemory, Self::HostMemory, Self::Unknown];

    fn name_and_code(self) -> (&'static str, vk::Result) {
        match self {
            Self::Lost => ("lost", vk::Result::ERROR_DEVICE_LOST),
            Self::DeviceMemory => ("device-memory", vk::Result::ERROR_OUT_OF_DEVICE_MEMORY),
            Self::HostMemory => ("host-memory", vk::Result::ERROR_OUT_OF_HOST_MEMORY),
            Self::Unknown => ("unknown", vk::Result::ERROR_UNKNOWN),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call { nth, result } => write!(out, "call:{nth}:{}", result.name_and_code().0),
            Self::Fence => out.write_str("fence"),
            Self::Spin => out.write_str("spin"),
        }
    }
}

impl FromStr for Fault {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let call = || {
            let (nth, name) = text.strip_prefix("call:")?.split_once(':')?;
            let result = FaultResult::ALL.into_iter().find(|r| r.name_and_code().0 == name)?;
            Some(Self::Call { nth: nth.parse().ok().filter(|&nth| nth > 0)?, result })
        };
        match text {
            "fence" => Ok(Self::Fence),
            "spin" => Ok(Self::Spin),
            _ => call().ok_or_else(|| {
                Error::Invalid(format!(
                    "unknown fault {text:?}: expected fence, spin or call:N:RESULT, with N from 1 \
                     and RESULT one of lost, device-memory, host-memory and unknown"
                ))
            }),
        }
    }
}

/// The faults that are armed and have not fired.
pub(crate) struct Faults(pub Mutex<Vec<Fault>>);

impl Faults {
    pub fn arm(&self, fault: Fault) {
        lock(&self.0).push(fault);
    }

    /// Makes the call, unless a fault is due: then the call is not made.
    pub fn call<T>(&self, name: &str, call: impl FnOnce() -> VkResult<T>) -> Result<T> {
        self.count_call(name)?;
        call().map_err(|result| Error::from_call(name, result))
    }

    pub fn count_call(&self, name: &str) -> Result<()> {
        let mut due = None;
        lock(&self.0).retain_mut(|fault| {
            let Fault::Call { nth, result } = fault else { return true };
            *nth = nth.saturating_sub(1);
            if *nth == 0 {
                due = Some(result.name_and_code().1);
            }
            *nth > 0
        });
        due.map_or(Ok(()), |result| {
            fire(format_args!("{name} returns {result:?}"));
            Err(Error::from_call(name, result))
        })
    }

    /// Fires `fault` if it is armed.
    pub fn take(&self, fault: Fault) -> bool {
        let mut armed = lock(&self.0);
        let found = armed.iter().position(|&other| other == fault);
        found.map(|index| fire(armed.remove(index))).is_some()
    }
}

fn fire(what: impl fmt::Display) {
    tracing::warn!("injected fault: {what}");
}
