//! Why a worker has to be replaced.

use raycastd_backend::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Timeout,
    DeviceLost,
    /// Any other failed call to the driver, or a failed self-test.
    Error,
    NoDevice,
    Crash,
    Silence,
}

impl Cause {
    /// The causes of losing a worker that was running.
    pub const ALL: [Self; 5] =
        [Self::Timeout, Self::DeviceLost, Self::Error, Self::Crash, Self::Silence];

    /// Whether the worker has seen to it that its device touches no memory any more.
    pub fn leaves_device_still(self) -> bool {
        self == Self::DeviceLost
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Timeout => "timeout",
            Self::DeviceLost => "device_lost",
            Self::Error | Self::NoDevice => "error",
            Self::Crash => "crash",
            Self::Silence => "silence",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Loss {
    pub cause: Cause,
    pub detail: String,
}

impl Loss {
    pub fn new(cause: Cause, detail: impl ToString) -> Self {
        Self { cause, detail: detail.to_string() }
    }
}

impl From<Error> for Loss {
    fn from(error: Error) -> Self {
        let cause = match error {
            Error::Timeout(_) => Cause::Timeout,
            Error::DeviceLost(_) => Cause::DeviceLost,
            Error::NoDevice(_) => Cause::NoDevice,
            _ => Cause::Error,
        };
        Self::new(cause, error)
    }
}
