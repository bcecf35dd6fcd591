//! What can go wrong, sorted by what the caller should do about it.

use std::time::Duration;

use ash::vk;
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
    Vulkan(String),
    /// A bad argument. Nothing reached the GPU.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    /// Whether the device can no longer be trusted.
    pub fn is_fatal(&self) -> bool {
        match self {
            Self::NoDevice(_) | Self::Timeout(_) | Self::DeviceLost(_) | Self::Vulkan(_) => true,
            Self::OutOfMemory(_) | Self::Invalid(_) => false,
        }
    }

    pub(crate) fn from_call(call: &str, result: vk::Result) -> Self {
        let failure = format!("{call} failed with {result:?}");
        match result {
            vk::Result::ERROR_DEVICE_LOST => Self::DeviceLost(call.to_owned()),
            vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY => {
                Self::OutOfMemory(failure)
            }
            _ => Self::Vulkan(failure),
        }
    }
}
