//! Which backend serves each choice of device.

use std::path::Path;

use raycastd_backend::{Backend, DeviceChoice, DeviceListing, Error, Options, Result};
use raycastd_cpu::Cpu;
use raycastd_vulkan::Vulkan;
use raycastd_worker::Worker;
use tracing::{info, warn};

use crate::hardware::gpus_under;

/// Vulkan's devices, if it has any, and then the CPU.
pub fn devices() -> Result<Vec<DeviceListing>> {
    let mut devices = match Vulkan::devices() {
        Err(Error::NoDevice(why)) => {
            eprintln!("raycastd: {why}");
            Vec::new()
        }
        listed => listed?,
    };
    let index = devices.len();
    devices.extend(Cpu::devices()?.into_iter().map(|cpu| DeviceListing { index, ..cpu }));
    Ok(devices)
}

pub fn serve(worker: Worker) -> anyhow::Result<()> {
    let options = worker.options().clone();
    let vulkan = match options.device {
        DeviceChoice::Cpu => None,
        DeviceChoice::Index(index) if index == Vulkan::devices().unwrap_or_default().len() => None,
        DeviceChoice::Auto => open_any_gpu(&options),
        _ => Some(Vulkan::open(&options)),
    };
    match vulkan {
        Some(opened) => worker.serve(opened),
        None => worker.serve(Cpu::open(&options)),
    }
}

/// `None`, with the reason in the log, if there is no usable GPU. One that fails as it opens is an
/// error, since a later worker may fare better.
fn open_any_gpu(options: &Options) -> Option<Result<Vulkan>> {
    let mut gpus = gpus_under(Path::new("/"));
    if gpus.is_empty() {
        let listed = Vulkan::devices().unwrap_or_default().into_iter();
        gpus.extend(listed.filter(|device| !device.software).map(|device| device.name));
    }
    if gpus.is_empty() {
        info!("this machine has no GPU, so rays are traced on the CPU");
        return None;
    }
    match Vulkan::open(&Options { device: DeviceChoice::Gpu, ..options.clone() }) {
        Err(Error::NoDevice(why)) => {
            warn!(
                "rays are traced on the CPU, since the GPU ({}) cannot be used: {why}. \
                 `--device cpu` silences this",
                gpus.join(", ")
            );
            None
        }
        opened => Some(opened),
    }
}
