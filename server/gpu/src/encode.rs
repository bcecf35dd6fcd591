//! Turning a command list into a Vulkan command buffer.

use ash::vk;

use crate::{
    CommandList, Device, GRID_WIDTH, Groups, Result,
    command_list::Command,
    object::lock,
    queue::{Frame, TIMESTAMPS},
};

impl Frame {
    /// An idle frame from the pool, or a new one, with `commands` of `list` recorded and its fence
    /// reset.
    pub fn record(device: &Device, list: &CommandList, commands: &[Command]) -> Result<Self> {
        let idle = lock(&device.queue.idle).pop();
        let context = &device.context;
        let mut frame = idle.map_or_else(|| Self::new(context), Ok)?;
        let begin = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the frame is idle and ours alone; the commands own all that they name.
        unsafe {
            context.call("vkResetFences", |raw| raw.reset_fences(&[frame.fence.handle]))?;
            context.call("vkResetCommandPool", |raw| {
                raw.reset_command_pool(frame.pool.handle, vk::CommandPoolResetFlags::empty())
            })?;
            context.call("vkBeginCommandBuffer", |raw| {
                raw.begin_command_buffer(frame.commands, &begin)
            })?;
            let (own, other) = (context.adapter.queue_family, vk::QUEUE_FAMILY_EXTERNAL);
            hand_over(&context.raw, frame.commands, list, [other, own]);
            frame.encode_all(device, commands);
            hand_over(&context.raw, frame.commands, list, [own, other]);
            context.call("vkEndCommandBuffer", |raw| raw.end_command_buffer(frame.commands))?;
        }
        Ok(frame)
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
            Command::Update { span, bytes } => {
                raw.cmd_update_buffer(buffer, span.buffer.0.raw.handle, span.bytes.start, bytes);
            }
            Command::Dispatch { pipeline, constants, groups } => {
                let (pipeline, stage) = (pipeline.0.raw.handle, vk::ShaderStageFlags::COMPUTE);
                raw.cmd_bind_pipeline(buffer, vk::PipelineBindPoint::COMPUTE, pipeline);
                raw.cmd_push_constants(buffer, device.layout.handle, stage, 0, constants);
                match groups {
                    Groups::Count(count) => {
                        let rows = count.div_ceil(GRID_WIDTH);
                        raw.cmd_dispatch(buffer, count.div_ceil(rows), rows, 1);
                    }
                    &Groups::Part { first: [x, y], size: [width, height] } => {
                        raw.cmd_dispatch_base(buffer, x, y, 0, width, height, 1);
                    }
                    Groups::Indirect(span) => {
                        let source = span.buffer.0.raw.handle;
                        raw.cmd_dispatch_indirect(buffer, source, span.bytes.start);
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

/// Passes the list's foreign buffers from one queue family to another.
///
/// # Safety
/// `buffer` is recording, and the list outlives its execution.
unsafe fn hand_over(
    raw: &ash::Device,
    buffer: vk::CommandBuffer,
    list: &CommandList,
    [from, to]: [u32; 2],
) {
    let barrier = vk::BufferMemoryBarrier::default()
        .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
        .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE)
        .src_queue_family_index(from)
        .dst_queue_family_index(to)
        .size(vk::WHOLE_SIZE);
    let all: Vec<_> = list.foreign_buffers().map(|one| barrier.buffer(one.0.raw.handle)).collect();
    if !all.is_empty() {
        let (stages, flags) = (vk::PipelineStageFlags::ALL_COMMANDS, vk::DependencyFlags::empty());
        // SAFETY: this function's own contract.
        unsafe { raw.cmd_pipeline_barrier(buffer, stages, stages, flags, &[], &all, &[]) }
    }
}
