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

#[derive(Clone, Debug)]
pub struct Properties {
    pub listing: DeviceListing,
    pub uuid: [u8; 16],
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

impl Device {
    pub fn new(options: &Options) -> Result<Self> {
        let instance = Instance::new(options.validate, &options.faults)?;
        let adapter = Adapter::choose(&instance, &options.device)?;
        let listing = &adapter.listing;
        let whole = if listing.software { SOFTWARE_BUDGET } else { listing.memory_bytes / 10 * 9 };
        let properties = Properties {
            listing: listing.clone(),
            uuid: adapter.uuid,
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

    /// The bytes that count against the budget.
    pub fn memory_used(&self) -> u64 {
        self.heap.used.load(Ordering::Relaxed)
    }

    pub fn arm(&self, fault: Fault) {
        self.context.instance.faults.arm(fault);
    }

    /// Fires `fault` if it is armed, for the faults that the caller carries out.
    pub fn take_fault(&self, fault: Fault) -> bool {
        self.context.instance.faults.take(fault)
    }
}
