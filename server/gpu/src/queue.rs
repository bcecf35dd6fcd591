//! The queue: the deadlines of its work, and the pool of objects that submissions reuse.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use ash::vk;

use crate::{
    Result,
    context::{Context, Owned},
};

/// Timestamps in a frame: the start, the end, and between them one for each profiled command.
pub(crate) const TIMESTAMPS: u32 = 256;
/// Keeps deadlines within the range of the clock.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

pub(crate) struct Queue {
    /// The fence pool.
    pub idle: Mutex<Vec<Frame>>,
    pub timeline: Mutex<Timeline>,
    pub timeout: Duration,
}

pub(crate) struct Timeline {
    pub raw: vk::Queue,
    /// The number and allowed time of each submission not yet seen to finish, oldest first.
    pending: VecDeque<(u64, Duration)>,
    /// When the time of the oldest began.
    since: Instant,
    last_number: u64,
}

impl Timeline {
    /// Adds a submission, and returns its number. Its time starts when that of the work ahead of it
    /// runs out, or is seen to end.
    pub fn begin(&mut self, allowed: Duration) -> u64 {
        if self.pending.is_empty() {
            self.since = Instant::now();
        }
        self.last_number += 1;
        self.pending.push_back((self.last_number, allowed));
        self.last_number
    }

    pub fn deadline(&self, number: u64) -> Instant {
        let ahead = self.pending.iter().take_while(|&&(other, _)| other <= number);
        self.since + ahead.map(|&(_, allowed)| allowed).sum::<Duration>()
    }

    /// The queue finishes in order, so all before `number` are done too.
    pub fn finish(&mut self, number: u64) {
        let done = self.pending.partition_point(|&(other, _)| other <= number);
        if self.pending.drain(..done).len() > 0 {
            self.since = Instant::now();
        }
    }
}

impl Queue {
    pub fn new(context: &Arc<Context>, timeout: Duration) -> Self {
        // SAFETY: the device was made with one queue of this family.
        let raw = unsafe { context.raw.get_device_queue(context.adapter.queue_family, 0) };
        let (pending, since) = (VecDeque::new(), Instant::now());
        let timeline = Mutex::new(Timeline { raw, pending, since, last_number: 0 });
        Self { idle: Mutex::default(), timeline, timeout: timeout.min(MAX_TIMEOUT) }
    }
}

/// The objects of one submission, reused once its fence has signalled.
pub(crate) struct Frame {
    pub fence: Owned<vk::Fence>,
    pub commands: vk::CommandBuffer,
    pub pool: Owned<vk::CommandPool>,
    pub timestamps: Owned<vk::QueryPool>,
    /// The name of the work before each timestamp but the first.
    pub marks: Vec<&'static str>,
}

impl Frame {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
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
