//! Submitting command lists, and waiting for them.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, atomic::Ordering},
    time::{Duration, Instant},
};

use ash::vk;

use crate::{
    CommandList, Device, Error, Fault, Result, command_list::Command, device::Context,
    encode::Frame, object::lock,
};

/// The time that a software driver gets to compile a kernel when it first runs.
const SOFTWARE_COMPILE_TIME: Duration = Duration::from_secs(30);
/// Keeps deadlines within the range of the clock.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

pub(crate) struct Queue {
    /// The fence pool.
    pub idle: Mutex<Vec<Frame>>,
    timeline: Mutex<Timeline>,
    timeout: Duration,
}

struct Timeline {
    raw: vk::Queue,
    /// The number and allowed time of each submission not yet seen to finish, oldest first.
    pending: VecDeque<(u64, Duration)>,
    /// When the time of the oldest began.
    since: Instant,
    next_number: u64,
}

impl Timeline {
    fn deadline(&self, number: u64) -> Instant {
        let ahead = self.pending.iter().take_while(|&&(other, _)| other <= number);
        self.since + ahead.map(|&(_, allowed)| allowed).sum::<Duration>()
    }

    /// The queue finishes in order, so all before `number` are done too.
    fn finish(&mut self, number: u64) {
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
        let timeline = Mutex::new(Timeline {
            raw,
            pending: VecDeque::new(),
            since: Instant::now(),
            next_number: 0,
        });
        Self { idle: Mutex::default(), timeline, timeout: timeout.min(MAX_TIMEOUT) }
    }
}

/// Work on the GPU. It keeps all that the work touches until its fence signals: dropping it
/// waits, and past the deadline leaks.
#[must_use]
pub struct Submission {
    held: Option<(Frame, CommandList, Device)>,
    started: Instant,
    number: u64,
    allowed: Duration,
}

impl Device {
    /// Submits the list. If that fails, the device's record of every buffer stays as it was.
    pub fn submit(&self, mut list: CommandList) -> Result<Submission> {
        list.hold_buffers();
        let mut timeline = lock(&self.queue.timeline);
        list.check()?;
        let frame = Frame::record(self, &list.commands)?;
        let withheld = self.take_fault(Fault::Fence);
        let fence = if withheld { vk::Fence::null() } else { frame.fence.handle };
        let commands = [frame.commands];
        let info = vk::SubmitInfo::default().command_buffers(&commands);
        self.context.call("vkQueueSubmit", |raw| {
            // SAFETY: the lock makes the queue ours, and the submission will hold the list.
            unsafe { raw.queue_submit(timeline.raw, &[info], fence) }
        })?;
        list.commit();

        let mut allowed = self.queue.timeout + list.extra_time;
        for command in &list.commands {
            if let Command::Dispatch { pipeline, .. } = command
                && !pipeline.0.has_run.swap(true, Ordering::Relaxed)
                && self.properties().software
            {
                allowed += SOFTWARE_COMPILE_TIME;
            }
        }
        // Work's time starts when that of the work ahead of it runs out, or is seen to end.
        let started = Instant::now();
        let number = timeline.next_number;
        timeline.next_number += 1;
        timeline.pending.push_back((number, allowed));
        if timeline.pending.len() == 1 {
            timeline.since = started;
        }
        Ok(Submission { held: Some((frame, list, self.clone())), started, number, allowed })
    }

    /// Submits the list and waits for it. Returns its time on the device in nanoseconds.
    pub fn run(&self, list: CommandList) -> Result<u64> {
        self.submit(list)?.wait()
    }
}

impl Submission {
    /// Never blocks. It is an error once the work is overdue.
    pub fn is_done(&self) -> Result<bool> {
        let Some((frame, _, device)) = &self.held else { return Ok(true) };
        let overdue = Instant::now() > self.deadline(device);
        let done = device.context.call("vkGetFenceStatus", |raw| {
            // SAFETY: the fence is alive.
            unsafe { raw.get_fence_status(frame.fence.handle) }
        })?;
        if !done && overdue { Err(self.timeout()) } else { Ok(done) }
    }

    /// Waits until the deadline. Returns the work's time on the device in nanoseconds.
    pub fn wait(mut self) -> Result<u64> {
        if let Some((frame, _, device)) = &self.held
            && !device.context.call("vkWaitForFences", |_| self.signals(frame, device))?
        {
            return Err(self.timeout());
        }
        let Some((frame, _, device)) = self.held.take() else { return Ok(0) };
        self.leave_timeline(&device);
        let nanos = frame.nanos()?.unwrap_or_else(|| self.started.elapsed().as_nanos() as u64);
        lock(&device.queue.idle).push(frame);
        Ok(nanos)
    }

    fn signals(&self, frame: &Frame, device: &Device) -> ash::prelude::VkResult<bool> {
        let left =
            self.deadline(device).saturating_duration_since(Instant::now()).as_nanos() as u64;
        // SAFETY: the fence is alive.
        match unsafe { frame.fence.context.raw.wait_for_fences(&[frame.fence.handle], true, left) }
        {
            Err(vk::Result::TIMEOUT) => Ok(false),
            other => other.map(|()| true),
        }
    }

    fn leave_timeline(&self, device: &Device) {
        lock(&device.queue.timeline).finish(self.number);
    }

    fn deadline(&self, device: &Device) -> Instant {
        lock(&device.queue.timeline).deadline(self.number)
    }

    fn timeout(&self) -> Error {
        Error::Timeout(self.allowed)
    }
}

impl Drop for Submission {
    fn drop(&mut self) {
        let Some(held) = self.held.take() else { return };
        match self.signals(&held.0, &held.2) {
            // A lost device runs nothing, so its objects may be destroyed.
            Ok(true) | Err(vk::Result::ERROR_DEVICE_LOST) => self.leave_timeline(&held.2),
            // A timeout does not stop the GPU. This also keeps the device, whose destruction could
            // block for ever.
            _ => std::mem::forget(held),
        }
    }
}
