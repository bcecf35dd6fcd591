//! A device, with its heap and its queue.

use std::sync::{Arc, atomic::Ordering};

use ash::vk;

use crate::{
    DeviceListing, Fault, Options, Result,
    adapter::Adapter,
    context::{Context, Owned},
    heap::Heap,
    instance::Instance,
    queue::Queue,
};

/// The push constants that every device has.
pub(crate) const PUSH_CONSTANT_BYTES: usize = 128;
/// A software device's heap is the machine's memory, whatever size it reports.
const SOFTWARE_BUDGET: u64 = 4 << 30;
/// An integrated GPU's heap is the host's memory too, so it gets at most one part in this many.
const INTEGRATED_SHARE: u64 = 4;

#[derive(Clone, Debug)]
pub struct Properties {
    pub listing: DeviceListing,
    pub uuid: [u8; 16],
    pub discrete: bool,
    pub has_f64: bool,
    pub subgroup_size: u32,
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

impl Device {
    pub fn new(options: &Options) -> Result<Self> {
        let instance = Instance::new(options.validate, &options.faults)?;
        let adapter = Adapter::choose(&instance, &options.device)?;
        let listing = &adapter.listing;
        let usual = || default_budget(adapter.core.device_type, listing.memory_bytes, host_memory);
        let properties = Properties {
            listing: listing.clone(),
            uuid: adapter.uuid,
            discrete: adapter.core.device_type == vk::PhysicalDeviceType::DISCRETE_GPU,
            has_f64: adapter.has_f64,
            subgroup_size: adapter.subgroup_size(options.subgroup_size)?,
            memory_budget: options.memory_budget.unwrap_or_else(usual),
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

    /// The bytes that count against the budget.
    pub fn memory_used(&self) -> u64 {
        self.heap.used.load(Ordering::Relaxed)
    }

    /// While this is on, large buffers that are freed leave their memory to later ones, since a
    /// driver may stall every thread while it allocates. Exceeding the budget turns it off.
    pub fn keep_freed_memory(&self, keeps: bool) {
        self.heap.keep_spares(keeps);
    }

    /// What this process has of the device's memory by the driver's count, which includes its own.
    pub fn memory_held(&self) -> u64 {
        let (instance, adapter) = (&self.context.instance.raw, self.context.adapter.raw);
        let mut usage = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
        // A software driver counts all that the machine uses.
        if !self.context.reports_usage || self.properties.listing.software {
            return self.memory_used();
        }
        let mut chain = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut usage);
        // SAFETY: the adapter came from this instance, and has the extension.
        unsafe { instance.get_physical_device_memory_properties2(adapter, &mut chain) };
        let heaps = chain.memory_properties.memory_heaps;
        let local = heaps.map(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        usage.heap_usage.iter().zip(local).filter(|(_, local)| *local).map(|(bytes, _)| bytes).sum()
    }

    pub fn arm(&self, fault: Fault) {
        self.context.instance.faults.arm(fault);
    }

    /// Fires `fault` if it is armed, for the faults that the caller carries out.
    pub fn take_fault(&self, fault: Fault) -> bool {
        self.context.instance.faults.take(fault)
    }
}

fn default_budget(kind: vk::PhysicalDeviceType, heap_bytes: u64, host_bytes: fn() -> u64) -> u64 {
    let most = heap_bytes / 10 * 9;
    match kind {
        vk::PhysicalDeviceType::CPU => SOFTWARE_BUDGET,
        vk::PhysicalDeviceType::INTEGRATED_GPU => most.min(host_bytes() / INTEGRATED_SHARE),
        _ => most,
    }
}

/// The machine's memory, or the container's limit if that is lower.
fn host_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integrated_gpu_leaves_most_of_the_hosts_memory_alone() {
        type Kind = vk::PhysicalDeviceType;
        let budget = |kind, heap_bytes| default_budget(kind, heap_bytes, || 1600);
        assert_eq!(budget(Kind::INTEGRATED_GPU, 1200), 400);
        assert_eq!(budget(Kind::INTEGRATED_GPU, 200), 180);
        assert_eq!(budget(Kind::DISCRETE_GPU, 1200), 1080);
    }
}
