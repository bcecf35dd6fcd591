//! Compiles every kernel for a GPU without running any, and prints the worst of the driver's figures
//! among each one's variants. The argument is the size of a subgroup.
//!
//! With `RADV_FORCE_FAMILY` set, Mesa compiles for an AMD card that is not there.

use std::{collections::BTreeMap, env, error::Error};

use raycastd_backend::{DeviceChoice, Options};
use raycastd_gpu::{Device, PipelineCache};
use raycastd_kernels::{
    ALL, Kernel, TRACE, TRACE_RUNS,
    constants::{WALK_ANY, WALK_CLOSEST},
};

/// What AMD's and NVIDIA's drivers call the figures that tell of registers.
const FIGURES: [&str; 7] = [
    "VGPRs",
    "SGPRs",
    "Spilled VGPRs",
    "Spilled SGPRs",
    "Scratch size",
    "Register Count",
    "Local Memory Size",
];

fn main() -> Result<(), Box<dyn Error>> {
    let subgroup_size = env::args().nth(1).map(|size| size.parse()).transpose()?;
    let device =
        Device::new(&Options { device: DeviceChoice::Gpu, subgroup_size, ..Options::default() })?;
    let (cache, properties) = (PipelineCache::new(&device, &[])?, device.properties());
    println!("{}, subgroups of {}", properties.listing.name, properties.subgroup_size);
    for kernel in ALL {
        let (spirv, mut worst) = (kernel.spirv(properties.has_f64), BTreeMap::new());
        for constants in variants(kernel) {
            for (name, value) in device.statistics(&cache, spirv, &constants)? {
                let most = worst.entry(name).or_insert(value);
                *most = value.max(*most);
            }
        }
        let figure = |&name: &&str| Some(format!("{name} {:<4}", worst.get(name)?));
        let figures: Vec<_> = FIGURES.iter().filter_map(figure).collect();
        if figures.is_empty() {
            return Err(format!("the driver gave no figures for {}", kernel.name).into());
        }
        println!("  {:<20} {}", kernel.name, figures.join(" ").trim_end());
    }
    Ok(())
}

/// No constant set, each one alone, and all. The traversal takes long to compile, so it has only a
/// mesh's variant and a filtered scene's.
fn variants(kernel: &Kernel) -> Vec<Vec<u32>> {
    if kernel.name.starts_with(TRACE.name) {
        let question = if kernel.name == TRACE_RUNS.name { WALK_ANY } else { WALK_CLOSEST };
        return vec![vec![0, 0, question, 0], vec![1, 0, question, 1]];
    }
    let count = kernel.constant_count();
    let alone = |set| (0..count).map(|id| u32::from(id == set)).collect();
    let mut all: Vec<_> = (0..=count).map(alone).collect();
    all.extend((count > 1).then(|| vec![1; count]));
    all
}
