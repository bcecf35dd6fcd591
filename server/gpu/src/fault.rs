//! Fault injection. Every fallible Vulkan call goes through [`Faults::call`].

use std::{fmt, sync::Mutex};

use ash::{prelude::VkResult, vk};
use raycastd_backend::FaultResult;

use crate::{Error, Fault, Result, object::lock};

/// What a failed call amounts to.
pub(crate) fn call_error(call: &str, result: vk::Result) -> Error {
    let failure = format!("{call} failed with {result:?}");
    match result {
        vk::Result::ERROR_DEVICE_LOST => Error::DeviceLost(call.to_owned()),
        vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY => {
            Error::OutOfMemory(failure)
        }
        _ => Error::Driver(failure),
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
        call().map_err(|result| call_error(name, result))
    }

    pub fn count_call(&self, name: &str) -> Result<()> {
        let mut due = None;
        lock(&self.0).retain_mut(|fault| {
            let Fault::Call { nth, result } = fault else { return true };
            *nth = nth.saturating_sub(1);
            if *nth == 0 {
                due = Some(match result {
                    FaultResult::Lost => vk::Result::ERROR_DEVICE_LOST,
                    FaultResult::DeviceMemory => vk::Result::ERROR_OUT_OF_DEVICE_MEMORY,
                    FaultResult::HostMemory => vk::Result::ERROR_OUT_OF_HOST_MEMORY,
                    FaultResult::Unknown => vk::Result::ERROR_UNKNOWN,
                });
            }
            *nth > 0
        });
        due.map_or(Ok(()), |result| {
            fire(format_args!("{name} returns {result:?}"));
            Err(call_error(name, result))
        })
    }

    pub fn is_armed(&self, fault: Fault) -> bool {
        lock(&self.0).contains(&fault)
    }

    /// Fires `fault` if it is armed.
    pub fn take(&self, fault: Fault) -> bool {
        let mut armed = lock(&self.0);
        let found = armed.iter().position(|&other| other == fault);
        found.map(|index| fire(format_args!("{:?}", armed.remove(index)))).is_some()
    }
}

fn fire(what: impl fmt::Display) {
    tracing::warn!("injected fault: {what}");
}
