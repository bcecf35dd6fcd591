//! A device with ray tracing, which runs and times one command buffer at a time.

use anyhow::{Context, Result, ensure};
use ash::khr::{acceleration_structure, deferred_host_operations, ray_tracing_pipeline};
use ash::vk;

use super::instance::Instance;
use crate::timing::GPU_TIMEOUT;

/// The device is idle whenever [`Gpu::run`] is not running, so any object may be destroyed then.
pub struct Gpu {
    pub device: ash::Device,
    pub structures: acceleration_structure::Device,
    pub tracing: ray_tracing_pipeline::Device,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub scratch_alignment: u64,
    pub handle_bytes: usize,
    /// Of the start of each region of a shader binding table.
    pub table_alignment: u64,
    seconds_per_tick: f64,
    tick_mask: u64,
    queue: vk::Queue,
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    fence: vk::Fence,
    timestamps: vk::QueryPool,
    _instance: Instance,
}

impl Gpu {
    pub fn new(uuid: [u8; 16], validate: bool) -> Result<Self> {
        let instance = Instance::new(validate)?;
        let physical = instance.find(uuid)?;
        let raw = &instance.raw;

        let extensions = [
            ray_tracing_pipeline::NAME,
            acceleration_structure::NAME,
            deferred_host_operations::NAME,
        ];
        // SAFETY: the physical device is this instance's.
        let offered = unsafe { raw.enumerate_device_extension_properties(physical) }?;
        for name in extensions {
            let found = offered.iter().any(|offer| offer.extension_name_as_c_str() == Ok(name));
            ensure!(found, "the device has no {}", name.to_string_lossy());
        }

        let mut building = vk::PhysicalDeviceAccelerationStructurePropertiesKHR::default();
        let mut tables = vk::PhysicalDeviceRayTracingPipelinePropertiesKHR::default();
        let mut properties = vk::PhysicalDeviceProperties2::default()
            .push_next(&mut building)
            .push_next(&mut tables);
        // SAFETY: the physical device is this instance's, and has the chained extensions.
        let (families, memory) = unsafe {
            raw.get_physical_device_properties2(physical, &mut properties);
            (
                raw.get_physical_device_queue_family_properties(physical),
                raw.get_physical_device_memory_properties(physical),
            )
        };
        let seconds_per_tick = f64::from(properties.properties.limits.timestamp_period) * 1e-9;
        let (family, tick_bits) = (0..)
            .zip(families)
            .filter(|(_, family)| family.queue_flags.contains(vk::QueueFlags::COMPUTE))
            .map(|(index, family)| (index, family.timestamp_valid_bits))
            .find(|&(_, bits)| bits > 0)
            .context("the device has no compute queue with timestamps")?;

        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(family)
            .queue_priorities(&[1.0])];
        let names = extensions.map(|name| name.as_ptr());
        let mut addresses =
            vk::PhysicalDeviceVulkan12Features::default().buffer_device_address(true);
        let mut structures = vk::PhysicalDeviceAccelerationStructureFeaturesKHR::default()
            .acceleration_structure(true);
        let mut pipelines =
            vk::PhysicalDeviceRayTracingPipelineFeaturesKHR::default().ray_tracing_pipeline(true);
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&names)
            .push_next(&mut addresses)
            .push_next(&mut structures)
            .push_next(&mut pipelines);
        // SAFETY: all that `info` points to outlives the call, and the extensions imply the
        // features.
        let device =
            unsafe { raw.create_device(physical, &info, None) }.context("vkCreateDevice")?;

        let mut gpu = Self {
            structures: acceleration_structure::Device::new(raw, &device),
            tracing: ray_tracing_pipeline::Device::new(raw, &device),
            memory,
            scratch_alignment: building.min_acceleration_structure_scratch_offset_alignment.into(),
            handle_bytes: tables.shader_group_handle_size as usize,
            table_alignment: tables
                .shader_group_base_alignment
                .max(tables.shader_group_handle_alignment)
                .into(),
            seconds_per_tick,
            tick_mask: u64::MAX >> (64 - tick_bits),
            // SAFETY: the device was made with this queue.
            queue: unsafe { device.get_device_queue(family, 0) },
            pool: vk::CommandPool::null(),
            commands: vk::CommandBuffer::null(),
            fence: vk::Fence::null(),
            timestamps: vk::QueryPool::null(),
            device,
            _instance: instance,
        };
        let pool = vk::CommandPoolCreateInfo::default().queue_family_index(family);
        let timestamps =
            vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(2);
        // SAFETY: the device is live, and `drop` takes handles that are still null.
        unsafe {
            gpu.pool = gpu.device.create_command_pool(&pool, None)?;
            let one = vk::CommandBufferAllocateInfo::default()
                .command_pool(gpu.pool)
                .command_buffer_count(1);
            gpu.commands = gpu.device.allocate_command_buffers(&one)?[0];
            gpu.fence = gpu.device.create_fence(&vk::FenceCreateInfo::default(), None)?;
            gpu.timestamps = gpu.device.create_query_pool(&timestamps, None)?;
        }
        Ok(gpu)
    }

    /// Runs what `record` records, and returns its seconds on the device's clock. Its writes are
    /// visible to the host and to later runs.
    pub fn run(&self, record: impl FnOnce(vk::CommandBuffer)) -> Result<f64> {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let (device, commands) = (&self.device, self.commands);
        let once = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        let barrier = vk::MemoryBarrier::default()
            .src_access_mask(Access::MEMORY_WRITE)
            .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE | Access::HOST_READ);
        let mut ticks = [0u64; 2];
        // SAFETY: the device is idle, so the pool, the fence and the queries can all be reset.
        unsafe {
            device.reset_command_pool(self.pool, vk::CommandPoolResetFlags::empty())?;
            device.reset_fences(&[self.fence])?;
            device.begin_command_buffer(commands, &once)?;
            device.cmd_reset_query_pool(commands, self.timestamps, 0, 2);
            device.cmd_write_timestamp(commands, Stage::BOTTOM_OF_PIPE, self.timestamps, 0);
            record(commands);
            device.cmd_write_timestamp(commands, Stage::BOTTOM_OF_PIPE, self.timestamps, 1);
            let (before, after) = (Stage::ALL_COMMANDS, Stage::ALL_COMMANDS | Stage::HOST);
            let flags = vk::DependencyFlags::empty();
            device.cmd_pipeline_barrier(commands, before, after, flags, &[barrier], &[], &[]);
            device.end_command_buffer(commands)?;

            let submit = vk::SubmitInfo::default().command_buffers(std::slice::from_ref(&commands));
            device.queue_submit(self.queue, &[submit], self.fence).context("vkQueueSubmit")?;
            let waited = device.wait_for_fences(&[self.fence], true, GPU_TIMEOUT.as_nanos() as u64);
            if waited == Err(vk::Result::TIMEOUT) {
                // Returning would free what the device is still using.
                tracing::error!("the driver's tracer hung");
                std::process::exit(1);
            }
            waited.context("vkWaitForFences")?;
            let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
            device.get_query_pool_results(self.timestamps, 0, &mut ticks, flags)?;
        }
        Ok((ticks[1].wrapping_sub(ticks[0]) & self.tick_mask) as f64 * self.seconds_per_tick)
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: the device is idle, and each of its other objects held a reference to `self`.
        unsafe {
            self.device.destroy_query_pool(self.timestamps, None);
            self.device.destroy_fence(self.fence, None);
            self.device.destroy_command_pool(self.pool, None);
            self.device.destroy_device(None);
        }
    }
}
