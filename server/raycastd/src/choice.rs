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
    let vulkan_devices = || Vulkan::devices().unwrap_or_default();
    match options.device {
        DeviceChoice::Cpu => {}
        DeviceChoice::Index(index) if index == vulkan_devices().len() => {}
        DeviceChoice::Auto => {
            match Vulkan::open(&Options { device: DeviceChoice::Gpu, ..options.clone() }) {
                Err(Error::NoDevice(why)) => {
                    let mut gpus = gpus_under(Path::new("/"));
                    if gpus.is_empty() {
                        let listed = vulkan_devices().into_iter().filter(|device| !device.software);
                        gpus.extend(listed.map(|device| device.name));
                    }
                    if gpus.is_empty() {
                        info!("this machine has no GPU, so rays are traced on the CPU");
                    } else {
                        let gpus = gpus.join(", ");
                        warn!(
                            "rays are traced on the CPU, since the GPU ({gpus}) cannot be used: {why}. `--device cpu` silences this"
                        );
                    }
                }
                opened => return worker.serve(opened),
            }
        }
        _ => return worker.serve(Vulkan::open(&options)),
    }
    worker.serve(Cpu::open(&options))
}
