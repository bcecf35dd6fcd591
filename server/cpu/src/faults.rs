//! Fault injection. Each step that can fail counts as a call to a driver.

use std::sync::{Mutex, MutexGuard, PoisonError};

use raycastd_backend::{Error, Fault, FaultResult, Result};

/// The faults that are armed and have not fired.
pub struct Faults(Mutex<Vec<Fault>>);

impl Faults {
    pub fn new(armed: Vec<Fault>) -> Self {
        Self(armed.into())
    }

    fn armed(&self) -> MutexGuard<'_, Vec<Fault>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn arm(&self, fault: Fault) {
        self.armed().push(fault);
    }

    /// Fails if a fault is due at this step.
    pub fn count_call(&self, step: &str) -> Result<()> {
        let mut due = None;
        self.armed().retain_mut(|fault| {
            let Fault::Call { nth, result } = fault else { return true };
            *nth = nth.saturating_sub(1);
            due = due.or((*nth == 0).then_some(*result));
            *nth > 0
        });
        let Some(result) = due else { return Ok(()) };
        let failure = format!("{step} failed with {result:?}");
        tracing::warn!("injected fault: {failure}");
        Err(match result {
            FaultResult::Lost => Error::DeviceLost(step.into()),
            FaultResult::DeviceMemory | FaultResult::HostMemory => Error::OutOfMemory(failure),
            FaultResult::Unknown => Error::Driver(failure),
        })
    }

    /// Fires `fault` if it is armed.
    pub fn take(&self, fault: Fault) -> bool {
        let mut armed = self.armed();
        let found = armed.iter().position(|&other| other == fault);
        found.map(|index| tracing::warn!("injected fault: {:?}", armed.remove(index))).is_some()
    }
}
