//! The logical device.

use std::{sync::Arc, time::Duration};

use ash::{ext, khr, prelude::VkResult, vk};

use crate::{
    DeviceChoice, Error, Fault, Result,
    adapter::{Adapter, text},
    buffer::Heap,
    fault::Faults,
    instance::{Instance, has_extension},
    object::{Live, Owned},
    queue::Queue,
};

/// The push constants that every device has.
pub(crate) const PUSH_CONSTANT_BYTES: usize = 128;
/// A software device's heap is the machine's memory, whatever size it reports.
const SOFTWARE_BUDGET: u64 = 4 << 30;

#[derive(Clone, Debug)]
pub struct DeviceOptions {
    pub choice: DeviceChoice,
    /// How long a submission may take.
    pub timeout: Duration,
    /// The most device memory to allocate; by default 90% of the heap.
    pub memory_budget: Option<u64>,
    /// Turns on the validation layer, with its synchronization checks.
    pub validate: bool,
    /// Fills memory with junk when it is allocated and freed. It is then host-visible, so slower.
    pub poison: bool,
    pub faults: Vec<Fault>,
}

#[derive(Clone, Debug)]
pub struct Properties {
    pub name: String,
    pub driver: String,
    pub uuid: [u8; 16],
    pub software: bool,
    pub discrete: bool,
    pub has_f64: bool,
    pub memory_budget: u64,
    pub max_buffer_bytes: u64,
}

/// A device with one queue. Clones share it.
#[derive(Clone)]
pub struct Device {
    pub(crate) context: Arc<Context>,
    pub(crate) heap: Arc<Heap>,
    pub(crate) queue: Arc<Queue>,
    pub(crate) layout: Arc<Owned<vk::PipelineLayout>>,
    properties: Arc<Properties>,
}

/// What every object needs of its device. It is destroyed after the last of them.
pub(crate) struct Context {
    pub raw: ash::Device,
    pub adapter: Adapter,
    pub host_import: Option<ext::external_memory_host::Device>,
    pub statistics: Option<khr::pipeline_executable_properties::Device>,
    pub controls_subgroups: bool,
    fault_report: Option<ext::device_fault::Device>,
    pub instance: Instance,
    _live: Live,
}

impl Device {
    pub fn new(options: &DeviceOptions) -> Result<Self> {
        let faults = Faults::default();
        options.faults.iter().for_each(|&fault| faults.arm(fault));
        let instance = Instance::new(options.validate, faults)?;
        let adapter = Adapter::choose(&instance, &options.choice)?;
        let listing = &adapter.listing;
        let whole = if listing.software { SOFTWARE_BUDGET } else { listing.memory_bytes / 10 * 9 };
        let properties = Properties {
            name: listing.name.clone(),
            driver: listing.driver.clone(),
            uuid: adapter.uuid,
            software: listing.software,
            discrete: adapter.core.device_type == vk::PhysicalDeviceType::DISCRETE_GPU,
            has_f64: adapter.has_f64,
            memory_budget: options.memory_budget.unwrap_or(whole),
            max_buffer_bytes: adapter.max_allocation.min(listing.memory_bytes),
        };

        let context = Arc::new(Context::new(instance, adapter)?);
        let ranges = [vk::PushConstantRange::default()
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
            .size(PUSH_CONSTANT_BYTES as u32)];
        let info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&ranges);
        let layout = Owned::create(&context, "vkCreatePipelineLayout", |device| {
            // SAFETY: `info` is valid on every device.
            unsafe { device.create_pipeline_layout(&info, None) }
        })?;
        Ok(Self {
            heap: Arc::new(Heap::new(&context, properties.memory_budget, options.poison)?),
            queue: Arc::new(Queue::new(&context, options.timeout)),
            layout: Arc::new(layout),
            properties: Arc::new(properties),
            context,
        })
    }

    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    pub fn arm(&self, fault: Fault) {
        self.context.instance.faults.arm(fault);
    }

    /// Fires `fault` if it is armed, for the faults that the caller carries out.
    pub fn take_fault(&self, fault: Fault) -> bool {
        self.context.instance.faults.take(fault)
    }
}

impl Context {
    fn new(instance: Instance, adapter: Adapter) -> Result<Self> {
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
        let reports_faults = enable(ext::device_fault::NAME);
        let controls_subgroups = enable(ext::subgroup_size_control::NAME);
        let has_statistics = tracing::enabled!(tracing::Level::TRACE)
            && enable(khr::pipeline_executable_properties::NAME);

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
            statistics: has_statistics
                .then(|| khr::pipeline_executable_properties::Device::new(&instance.raw, &raw)),
            fault_report: reports_faults
                .then(|| ext::device_fault::Device::new(&instance.raw, &raw)),
            controls_subgroups,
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
            _ => Error::from_call(name, result),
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
