//! What can go wrong, sorted by what the caller should do about it.

use std::time::Duration;

use raycastd_model::Invalid;
use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    /// There is no loader, no driver or no matching device.
    #[error("{0}")]
    NoDevice(String),
    /// The budget or the driver ran out. The device is still usable.
    #[error("out of device memory: {0}")]
    OutOfMemory(String),
    /// A fence missed its deadline. Whatever the submission touches is leaked, not freed.
    #[error("the GPU did not finish within {0:?}")]
    Timeout(Duration),
    #[error("the device was lost in {0}")]
    DeviceLost(String),
    /// Any other failure of the driver.
    #[error("{0}")]
    Driver(String),
    /// A bad argument. Nothing reached the device.
    #[error("{0}")]
    Invalid(String),
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid.to_string())
    }
}
