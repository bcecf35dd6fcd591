//! The logical device, and the owner of each handle that is made from it.

use std::sync::Arc;

use ash::{ext, khr, prelude::VkResult, vk};

use crate::{
    Error, Result,
    adapter::{Adapter, text},
    fault::call_error,
    instance::{Instance, has_extension},
    object::Live,
};

/// What every object needs of its device. It is destroyed after the last of them.
pub(crate) struct Context {
    pub raw: ash::Device,
    pub adapter: Adapter,
    pub host_import: Option<ext::external_memory_host::Device>,
    pub opaque_memory: Option<khr::external_memory_fd::Device>,
    pub statistics: Option<khr::pipeline_executable_properties::Device>,
    pub controls_subgroups: bool,
    pub reports_usage: bool,
    fault_report: Option<ext::device_fault::Device>,
    pub instance: Instance,
    _live: Live,
}

impl Context {
    pub fn new(instance: Instance, adapter: Adapter) -> Result<Self> {
        let available = instance.faults.call("vkEnumerateDeviceExtensionProperties", || {
            // SAFETY: the adapter came from this instance.
            unsafe { instance.raw.enumerate_device_extension_properties(adapter.raw) }
        })?;
        let mut extensions = Vec::new();
        let mut enable = |name| {
            let found = has_extension(&available, name);
            extensions.extend(found.then_some(name.as_ptr()));
            found
        };
        enable(khr::portability_subset::NAME);
        let imports = enable(ext::external_memory_host::NAME);
        let shares = enable(khr::external_memory_fd::NAME);
        let reports_faults = enable(ext::device_fault::NAME);
        let controls_subgroups = enable(ext::subgroup_size_control::NAME);
        let reports_usage = enable(ext::memory_budget::NAME);
        let has_statistics = enable(khr::pipeline_executable_properties::NAME);

        // Each of these extensions guarantees the features that are asked of it.
        let mut fault = vk::PhysicalDeviceFaultFeaturesEXT::default().device_fault(true);
        let mut subgroups = vk::PhysicalDeviceSubgroupSizeControlFeatures::default()
            .subgroup_size_control(true)
            .compute_full_subgroups(true);
        let mut statistics = vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default()
            .pipeline_executable_info(true);
        let mut v12 = vk::PhysicalDeviceVulkan12Features::default()
            .buffer_device_address(true)
            .scalar_block_layout(true);
        let features = vk::PhysicalDeviceFeatures::default()
            .shader_int64(true)
            .shader_float64(adapter.has_f64);
        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(adapter.queue_family)
            .queue_priorities(&[1.0])];
        let mut info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .enabled_features(&features)
            .push_next(&mut v12);
        if reports_faults {
            info = info.push_next(&mut fault);
        }
        if controls_subgroups {
            info = info.push_next(&mut subgroups);
        }
        if has_statistics {
            info = info.push_next(&mut statistics);
        }
        let raw = instance.faults.call("vkCreateDevice", || {
            // SAFETY: `info` asks only for what the adapter has, and outlives the call.
            unsafe { instance.raw.create_device(adapter.raw, &info, None) }
        })?;
        Ok(Self {
            host_import: imports
                .then(|| ext::external_memory_host::Device::new(&instance.raw, &raw)),
            opaque_memory: shares
                .then(|| khr::external_memory_fd::Device::new(&instance.raw, &raw)),
            statistics: has_statistics
                .then(|| khr::pipeline_executable_properties::Device::new(&instance.raw, &raw)),
            fault_report: reports_faults
                .then(|| ext::device_fault::Device::new(&instance.raw, &raw)),
            controls_subgroups,
            reports_usage,
            raw,
            adapter,
            instance,
            _live: Live::new(),
        })
    }

    /// Makes a fallible call, and adds the driver's account to a loss.
    pub fn call<T>(&self, name: &str, call: impl FnOnce(&ash::Device) -> VkResult<T>) -> Result<T> {
        self.instance.faults.count_call(name)?;
        call(&self.raw).map_err(|result| match (result, &self.fault_report) {
            (vk::Result::ERROR_DEVICE_LOST, Some(report)) => {
                Error::DeviceLost(format!("{name}{}", describe_loss(report)))
            }
            _ => call_error(name, result),
        })
    }
}

/// What `VK_EXT_device_fault` knows about a device that has just reported its loss.
fn describe_loss(report: &ext::device_fault::Device) -> String {
    let mut addresses = [vk::DeviceFaultAddressInfoEXT::default(); 8];
    let mut counts = vk::DeviceFaultCountsEXT::default().address_info_count(addresses.len() as u32);
    let mut info =
        vk::DeviceFaultInfoEXT { p_address_infos: addresses.as_mut_ptr(), ..Default::default() };
    // SAFETY: the device is lost, as the call requires, and `counts` gives the room in `info`.
    let result =
        unsafe { (report.fp().get_device_fault_info_ext)(report.device(), &mut counts, &mut info) };
    if !matches!(result, vk::Result::SUCCESS | vk::Result::INCOMPLETE) {
        return String::new();
    }
    let places = addresses.iter().take(counts.address_info_count as usize);
    let places = places.map(|at| format!("; {:?} at {:#x}", at.address_type, at.reported_address));
    format!(": {}{}", text(info.description_as_c_str()), places.collect::<String>())
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every child and every unfinished submission holds the context, so none is left.
        unsafe { self.raw.destroy_device(None) }
    }
}

pub(crate) trait Handle: Copy {
    /// # Safety
    /// The handle came from `device`, and neither the host nor the GPU uses it any more.
    unsafe fn destroy(self, device: &ash::Device);
}

macro_rules! handles {
    ($($handle:ident: $destroy:ident,)*) => {$(
        impl Handle for vk::$handle {
            unsafe fn destroy(self, device: &ash::Device) {
                // SAFETY: this function's own contract.
                unsafe { device.$destroy(self, None) }
            }
        }
    )*};
}

handles! {
    Buffer: destroy_buffer,
    CommandPool: destroy_command_pool,
    DeviceMemory: free_memory,
    Fence: destroy_fence,
    Pipeline: destroy_pipeline,
    PipelineCache: destroy_pipeline_cache,
    PipelineLayout: destroy_pipeline_layout,
    QueryPool: destroy_query_pool,
    ShaderModule: destroy_shader_module,
}

/// A child of the device, destroyed on drop.
pub(crate) struct Owned<H: Handle> {
    pub handle: H,
    pub context: Arc<Context>,
    _live: Live,
}

impl<H: Handle> Owned<H> {
    pub fn create(
        context: &Arc<Context>,
        name: &str,
        create: impl FnOnce(&ash::Device) -> VkResult<H>,
    ) -> Result<Self> {
        let handle = context.call(name, create)?;
        Ok(Self { handle, context: context.clone(), _live: Live::new() })
    }
}

impl<H: Handle> Drop for Owned<H> {
    fn drop(&mut self) {
        // SAFETY: this is the only owner, and a submission holds every owner that it uses until
        // its fence has signalled.
        unsafe { self.handle.destroy(&self.context.raw) }
    }
}
