//! How a backend is set up.

use std::{convert::Infallible, fmt, num::NonZeroU16, path::PathBuf, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::Fault;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Options {
    pub device: DeviceChoice,
    /// Of the CPU backend; by default one for each core that the process may use.
    pub threads: Option<NonZeroU16>,
    /// How long a submission may take. Large builds get more.
    pub timeout: Duration,
    /// Device bytes, scratch included; by default what suits the kind of device.
    pub memory_budget: Option<u64>,
    /// A folder for compiled kernels. It is disposable.
    pub pipeline_cache: Option<PathBuf>,
    /// How long a GPU may compile kernels before it is ready. The rest are compiled on first use.
    pub warm_up: Duration,
    /// Turns on the driver's validation, whose messages are logged as errors.
    pub validate: bool,
    /// Fills fresh and freed memory with junk. It is then host-visible, so slower.
    pub poison: bool,
    /// Whether to use shared memory in place where the driver can.
    pub import_memory: bool,
    /// Whether to use f64 where the device has it.
    pub use_f64: bool,
    /// The lanes of a subgroup, where the device has a choice.
    pub subgroup_size: Option<u32>,
    /// Has a software device take a discrete GPU's sizes, and warm up and be polled like one.
    pub act_as_gpu: bool,
    /// Armed from the first call to the driver.
    pub faults: Vec<Fault>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            device: DeviceChoice::Auto,
            threads: None,
            timeout: Duration::from_secs(5),
            memory_budget: None,
            pipeline_cache: None,
            warm_up: Duration::ZERO,
            validate: false,
            poison: false,
            import_memory: true,
            use_f64: true,
            subgroup_size: None,
            act_as_gpu: false,
            faults: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeviceChoice {
    /// The best GPU, or else the CPU.
    #[default]
    Auto,
    /// The best GPU.
    Gpu,
    /// The host's cores, with no driver.
    Cpu,
    /// A position in the list of devices.
    Index(usize),
    /// The best device whose name contains this, in any case.
    Name(String),
}

impl FromStr for DeviceChoice {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text {
            "auto" => Self::Auto,
            "gpu" => Self::Gpu,
            _ if text.eq_ignore_ascii_case("cpu") => Self::Cpu,
            _ => text.parse().map_or_else(|_| Self::Name(text.to_owned()), Self::Index),
        })
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => out.write_str("auto"),
            Self::Gpu => out.write_str("gpu"),
            Self::Cpu => out.write_str("cpu"),
            Self::Index(index) => write!(out, "{index}"),
            Self::Name(name) => out.write_str(name),
        }
    }
}
