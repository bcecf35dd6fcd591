//! Turning a command list into a Vulkan command buffer.

use ash::vk;

use crate::{
    Device, GRID_WIDTH, Groups, Result,
    command_list::Command,
    object::{Owned, lock},
};

/// Timestamps in a frame: the start, the end, and between them one for each profiled command.
const TIMESTAMPS: u32 = 256;

/// The objects of one submission, reused once its fence has signalled.
pub(crate) struct Frame {
    pub fence: Owned<vk::Fence>,
    pub commands: vk::CommandBuffer,
    pool: Owned<vk::CommandPool>,
    timestamps: Owned<vk::QueryPool>,
    /// The name of the work before each timestamp but the first.
    marks: Vec<&'static str>,
}

impl Frame {
    /// An idle frame from the pool, or a new one, with `commands` recorded and its fence reset.
    pub fn record(device: &Device, commands: &[Command]) -> Result<Self> {
        let idle = lock(&device.queue.idle).pop();
        let mut frame = idle.map_or_else(|| Self::new(device), Ok)?;
        let context = &device.context;
        let begin = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the frame is idle and ours alone; the list owns all that its commands name.
        unsafe {
            context.call("vkResetFences", |raw| raw.reset_fences(&[frame.fence.handle]))?;
            context.call("vkResetCommandPool", |raw| {
                raw.reset_command_pool(frame.pool.handle, vk::CommandPoolResetFlags::empty())
            })?;
            context.call("vkBeginCommandBuffer", |raw| {
                raw.begin_command_buffer(frame.commands, &begin)
            })?;
            frame.encode_all(device, commands);
            context.call("vkEndCommandBuffer", |raw| raw.end_command_buffer(frame.commands))?;
        }
        Ok(frame)
    }

    fn new(device: &Device) -> Result<Self> {
        let context = &device.context;
        let pool =
            vk::CommandPoolCreateInfo::default().queue_family_index(context.adapter.queue_family);
        let queries = vk::QueryPoolCreateInfo::default()
            .query_type(vk::QueryType::TIMESTAMP)
            .query_count(TIMESTAMPS);
        // SAFETY: each info is valid on every device. The pool frees its command buffer.
        unsafe {
            let pool = Owned::create(context, "vkCreateCommandPool", |raw| {
                raw.create_command_pool(&pool, None)
            })?;
            let one = vk::CommandBufferAllocateInfo::default()
                .command_pool(pool.handle)
                .command_buffer_count(1);
            Ok(Self {
                commands: context
                    .call("vkAllocateCommandBuffers", |raw| raw.allocate_command_buffers(&one))?[0],
                fence: Owned::create(context, "vkCreateFence", |raw| {
                    raw.create_fence(&vk::FenceCreateInfo::default(), None)
                })?,
                timestamps: Owned::create(context, "vkCreateQueryPool", |raw| {
                    raw.create_query_pool(&queries, None)
                })?,
                pool,
                marks: Vec::new(),
            })
        }
    }

    /// # Safety
    /// The command buffer is recording.
    unsafe fn encode_all(&mut self, device: &Device, commands: &[Command]) {
        let (raw, buffer, pool) = (&device.context.raw, self.commands, self.timestamps.handle);
        let timed = device.context.adapter.timestamp_bits > 0;
        let profiled = timed && tracing::enabled!(tracing::Level::TRACE);
        let stamp = |index: usize| {
            let stage = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
            // SAFETY: the queue has timestamps, and each index is written once after the reset.
            unsafe { raw.cmd_write_timestamp(buffer, stage, pool, index as u32) }
        };
        self.marks.clear();
        // SAFETY: this function's own contract.
        unsafe {
            if timed {
                raw.cmd_reset_query_pool(buffer, pool, 0, if profiled { TIMESTAMPS } else { 2 });
                stamp(0);
            }
            for command in commands {
                encode(device, buffer, command);
                if let Command::Dispatch { pipeline, .. } = command
                    && profiled
                    && self.marks.len() + 2 < TIMESTAMPS as usize
                {
                    self.marks.push(pipeline.0.name);
                    stamp(self.marks.len());
                }
            }
            if timed {
                self.marks.push("end");
                stamp(self.marks.len());
            }
            barrier(raw, buffer, vk::PipelineStageFlags::HOST, vk::AccessFlags::HOST_READ);
        }
    }

    /// The device time of the finished submission, if the queue has a clock. At the trace level,
    /// also logs each kernel's.
    pub fn nanos(&self) -> Result<Option<u64>> {
        if self.marks.is_empty() {
            return Ok(None);
        }
        let context = &self.fence.context;
        let mut ticks = vec![0u64; self.marks.len() + 1];
        context.call("vkGetQueryPoolResults", |raw| {
            let flags = vk::QueryResultFlags::TYPE_64;
            // SAFETY: the submission wrote this many timestamps.
            unsafe { raw.get_query_pool_results(self.timestamps.handle, 0, &mut ticks, flags) }
        })?;
        let nanos = |from: u64, to: u64| {
            let ticks = to.wrapping_sub(from) & u64::MAX >> (64 - context.adapter.timestamp_bits);
            (ticks as f64 * f64::from(context.adapter.core.limits.timestamp_period)) as u64
        };
        for (name, pair) in self.marks.iter().zip(ticks.windows(2)) {
            tracing::trace!("{name} took {} ns", nanos(pair[0], pair[1]));
        }
        Ok(Some(nanos(ticks[0], ticks[self.marks.len()])))
    }
}

/// # Safety
/// `buffer` is recording, and the command outlives its execution.
unsafe fn encode(device: &Device, buffer: vk::CommandBuffer, command: &Command) {
    type Stage = vk::PipelineStageFlags;
    let raw = &device.context.raw;
    // SAFETY: this function's own contract; a span lies within its buffer.
    unsafe {
        match command {
            Command::Barrier => {
                let stages = Stage::COMPUTE_SHADER | Stage::TRANSFER | Stage::DRAW_INDIRECT;
                let access = vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE;
                barrier(raw, buffer, stages, access);
            }
            Command::Copy { from, to } => {
                let region = vk::BufferCopy {
                    src_offset: from.bytes.start,
                    dst_offset: to.bytes.start,
                    size: from.size(),
                };
                let (from, to) = (from.buffer.0.raw.handle, to.buffer.0.raw.handle);
                raw.cmd_copy_buffer(buffer, from, to, &[region]);
            }
            Command::Fill { span, word } => {
                let target = span.buffer.0.raw.handle;
                raw.cmd_fill_buffer(buffer, target, span.bytes.start, span.size(), *word);
            }
            Command::Dispatch { pipeline, constants, groups } => {
                let stage = vk::ShaderStageFlags::COMPUTE;
                raw.cmd_bind_pipeline(
                    buffer,
                    vk::PipelineBindPoint::COMPUTE,
                    pipeline.0.raw.handle,
                );
                raw.cmd_push_constants(buffer, device.layout.handle, stage, 0, constants);
                match groups {
                    Groups::Count(count) => {
                        let rows = count.div_ceil(GRID_WIDTH);
                        raw.cmd_dispatch(buffer, count.div_ceil(rows), rows, 1);
                    }
                    Groups::Indirect(span) => {
                        raw.cmd_dispatch_indirect(
                            buffer,
                            span.buffer.0.raw.handle,
                            span.bytes.start,
                        );
                    }
                }
            }
        }
    }
}

/// Orders all earlier kernels and copies before `stages`.
///
/// # Safety
/// `buffer` is recording.
unsafe fn barrier(
    raw: &ash::Device,
    buffer: vk::CommandBuffer,
    stages: vk::PipelineStageFlags,
    access: vk::AccessFlags,
) {
    let earlier = vk::PipelineStageFlags::COMPUTE_SHADER | vk::PipelineStageFlags::TRANSFER;
    let memory = vk::MemoryBarrier::default()
        .src_access_mask(vk::AccessFlags::SHADER_WRITE | vk::AccessFlags::TRANSFER_WRITE)
        .dst_access_mask(access);
    let flags = vk::DependencyFlags::empty();
    // SAFETY: this function's own contract.
    unsafe { raw.cmd_pipeline_barrier(buffer, earlier, stages, flags, &[memory], &[], &[]) }
}
