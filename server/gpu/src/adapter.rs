//! Listing physical devices, and choosing one.

use std::{collections::HashSet, ffi::CStr, ops::RangeInclusive};

use ash::{ext, vk};

use crate::{
    DeviceChoice, DeviceListing, Error, Result, device_nodes,
    instance::{INSTALL_DRIVER, Instance, has_extension},
};

const WORKGROUP_SIZE: u32 = 256;
const INTEL: u32 = 0x8086;
/// Intel's GPUs divide a thread's registers among its lanes, so with 32 the traversal spills.
const INTEL_SUBGROUP_SIZE: u32 = 16;

/// Every Vulkan device of this machine.
pub fn devices() -> Result<Vec<DeviceListing>> {
    let instance = Instance::new(false, &[])?;
    Ok(Adapter::all(&instance)?.into_iter().map(|adapter| adapter.listing).collect())
}

/// A physical device.
pub(crate) struct Adapter {
    pub raw: vk::PhysicalDevice,
    pub listing: DeviceListing,
    pub core: vk::PhysicalDeviceProperties,
    pub uuid: [u8; 16],
    pub max_allocation: u64,
    pub has_f64: bool,
    pub queue_family: u32,
    pub timestamp_bits: u32,
    /// The sizes that a pipeline may ask for, if it has a choice.
    pub subgroup_sizes: Option<RangeInclusive<u32>>,
    default_subgroup_size: u32,
    driver_id: vk::DriverId,
    rank: u8,
}

impl Adapter {
    pub fn choose(instance: &Instance, choice: &DeviceChoice) -> Result<Self> {
        let adapters = Self::all(instance)?;
        let found: Vec<_> = adapters.iter().map(Self::summary).collect();
        let matches = |listing: &DeviceListing| match choice {
            DeviceChoice::Auto => true,
            DeviceChoice::Gpu => !listing.software,
            DeviceChoice::Cpu => false,
            DeviceChoice::Index(index) => listing.index == *index,
            DeviceChoice::Name(name) => listing.name.to_lowercase().contains(&name.to_lowercase()),
        };
        let sees_gpu = adapters.iter().any(|adapter| !adapter.listing.software);
        let best = adapters
            .into_iter()
            .filter(|adapter| adapter.listing.missing.is_none() && matches(&adapter.listing))
            .min_by_key(|adapter| (adapter.rank, u64::MAX - adapter.listing.memory_bytes));
        let hint = if sees_gpu { String::new() } else { device_nodes::hint() };
        if best.is_some() && *choice == DeviceChoice::Auto && !hint.is_empty() {
            tracing::warn!("Vulkan sees no GPU{hint}");
        }
        best.ok_or_else(|| {
            Error::NoDevice(if found.is_empty() {
                format!("Vulkan has no devices: {INSTALL_DRIVER}{hint}")
            } else {
                format!("no usable device matches \"{choice}\"; found {}{hint}", found.join("; "))
            })
        })
    }

    /// The size for kernels to run with: the one that was `asked` for, or what suits the device.
    pub fn subgroup_size(&self, asked: Option<u32>) -> Result<u32> {
        let usual = self.default_subgroup_size;
        let sizes = self.subgroup_sizes.clone().unwrap_or(usual..=usual);
        let Some(size) = asked else {
            let best = if self.core.vendor_id == INTEL { INTEL_SUBGROUP_SIZE } else { usual };
            return Ok(best.clamp(*sizes.start(), *sizes.end()));
        };
        if size.is_power_of_two() && sizes.contains(&size) {
            return Ok(size);
        }
        let (name, least, most) = (&self.listing.name, sizes.start(), sizes.end());
        Err(Error::NoDevice(format!("{name} has subgroups of {least} to {most}, not of {size}")))
    }

    fn summary(&self) -> String {
        let DeviceListing { index, name, kind, missing, .. } = &self.listing;
        let lack = missing.as_ref().map(|what| format!(", lacks {what}")).unwrap_or_default();
        format!("{index}: {name} ({kind}{lack})")
    }

    fn all(instance: &Instance) -> Result<Vec<Self>> {
        let raws = instance.faults.call("vkEnumeratePhysicalDevices", || {
            // SAFETY: the instance is alive.
            match unsafe { instance.raw.enumerate_physical_devices() } {
                // The loader's answer when no installed driver has a device.
                Err(vk::Result::ERROR_INITIALIZATION_FAILED) => Ok(Vec::new()),
                other => other,
            }
        })?;
        // A driver with two manifests, such as an image's own and a mounted one, lists each of its
        // devices twice.
        let (mut seen, mut adapters) = (HashSet::new(), Vec::new());
        for raw in raws {
            let adapter = Self::new(&instance.raw, adapters.len(), raw);
            if seen.insert((adapter.driver_id, adapter.uuid, adapter.listing.name.clone())) {
                adapters.push(adapter);
            }
        }
        Ok(adapters)
    }

    fn new(instance: &ash::Instance, index: usize, raw: vk::PhysicalDevice) -> Self {
        let mut v11 = vk::PhysicalDeviceVulkan11Properties::default();
        let mut v12 = vk::PhysicalDeviceVulkan12Properties::default();
        let mut control = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
        let mut features12 = vk::PhysicalDeviceVulkan12Features::default();
        // SAFETY: `raw` came from this instance, and structs are chained only where known.
        let (core, features, memory, families) = unsafe {
            let core = instance.get_physical_device_properties(raw);
            if core.api_version >= vk::API_VERSION_1_2 {
                let chain = vk::PhysicalDeviceProperties2::default();
                let mut chain = chain.push_next(&mut v11).push_next(&mut v12);
                let extensions = instance.enumerate_device_extension_properties(raw);
                if extensions.is_ok_and(|all| has_extension(&all, ext::subgroup_size_control::NAME))
                {
                    chain = chain.push_next(&mut control);
                }
                instance.get_physical_device_properties2(raw, &mut chain);
                let mut chain = vk::PhysicalDeviceFeatures2::default().push_next(&mut features12);
                instance.get_physical_device_features2(raw, &mut chain);
            }
            (
                core,
                instance.get_physical_device_features(raw),
                instance.get_physical_device_memory_properties(raw),
                instance.get_physical_device_queue_family_properties(raw),
            )
        };

        let family = families.iter().position(|f| f.queue_flags.contains(vk::QueueFlags::COMPUTE));
        type Operations = vk::SubgroupFeatureFlags;
        let operations =
            Operations::VOTE | Operations::BALLOT | Operations::ARITHMETIC | Operations::SHUFFLE;
        let needs = [
            (core.api_version >= vk::API_VERSION_1_2, "Vulkan 1.2"),
            (family.is_some(), "a compute queue"),
            (features12.buffer_device_address == vk::TRUE, "bufferDeviceAddress"),
            (features12.scalar_block_layout == vk::TRUE, "scalarBlockLayout"),
            (features.shader_int64 == vk::TRUE, "shaderInt64"),
            (
                v12.shader_signed_zero_inf_nan_preserve_float32 == vk::TRUE,
                "shaderSignedZeroInfNanPreserveFloat32",
            ),
            (v11.subgroup_supported_operations.contains(operations), "subgroup operations"),
            ((8..=64).contains(&v11.subgroup_size), "subgroups of 8 to 64"),
            (core.limits.max_compute_work_group_invocations >= WORKGROUP_SIZE, "workgroups of 256"),
            (core.limits.max_compute_shared_memory_size >= 32 << 10, "32 KiB of shared memory"),
        ];
        let (rank, kind) = match core.device_type {
            vk::PhysicalDeviceType::DISCRETE_GPU => (0, "discrete GPU"),
            vk::PhysicalDeviceType::INTEGRATED_GPU => (1, "integrated GPU"),
            vk::PhysicalDeviceType::VIRTUAL_GPU => (2, "virtual GPU"),
            vk::PhysicalDeviceType::CPU => (4, "software"),
            _ => (3, "other"),
        };
        let least_size = WORKGROUP_SIZE.div_ceil(control.max_compute_workgroup_subgroups.max(1));
        let sizes =
            least_size.max(8).max(control.min_subgroup_size)..=control.max_subgroup_size.min(64);
        let has_choice =
            control.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE)
                && control.min_subgroup_size < control.max_subgroup_size
                && !sizes.is_empty();
        let heaps = memory.memory_heaps_as_slice().iter();
        let local = heaps.filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        let driver = [v12.driver_name_as_c_str(), v12.driver_info_as_c_str()].map(text).join(" ");
        Self {
            raw,
            listing: DeviceListing {
                index,
                name: text(core.device_name_as_c_str()),
                driver,
                kind: kind.to_owned(),
                software: core.device_type == vk::PhysicalDeviceType::CPU,
                memory_bytes: local.map(|heap| heap.size).max().unwrap_or(0),
                missing: needs.iter().find(|(met, _)| !met).map(|(_, need)| (*need).to_owned()),
            },
            core,
            uuid: v11.device_uuid,
            max_allocation: v11.max_memory_allocation_size,
            has_f64: features.shader_float64 == vk::TRUE
                && v12.shader_signed_zero_inf_nan_preserve_float64 == vk::TRUE,
            queue_family: family.unwrap_or(0) as u32,
            timestamp_bits: family.map_or(0, |family| families[family].timestamp_valid_bits),
            subgroup_sizes: has_choice.then_some(sizes),
            default_subgroup_size: v11.subgroup_size,
            driver_id: v12.driver_id,
            rank,
        }
    }
}

pub(crate) fn text<E>(name: std::result::Result<&CStr, E>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}
