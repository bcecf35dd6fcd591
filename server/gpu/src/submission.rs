//! Submitting command lists, and waiting for them.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use ash::{prelude::VkResult, vk};

use crate::{
    CommandList, Device, Error, Fault, Result, command_list::Command, object::lock, queue::Frame,
};

/// The time that a software driver gets to compile a kernel when it first runs.
const SOFTWARE_COMPILE_TIME: Duration = Duration::from_secs(30);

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
        let frame = Frame::record(self, &list)?;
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
                && self.properties().listing.software
            {
                allowed += SOFTWARE_COMPILE_TIME;
            }
        }
        let (started, number) = (Instant::now(), timeline.begin(allowed));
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
        if !done && overdue { Err(Error::Timeout(self.allowed)) } else { Ok(done) }
    }

    /// Waits until the deadline. Returns the work's time on the device in nanoseconds.
    pub fn wait(mut self) -> Result<u64> {
        if let Some((frame, _, device)) = &self.held
            && !device.context.call("vkWaitForFences", |_| self.signals(frame, device))?
        {
            return Err(Error::Timeout(self.allowed));
        }
        let Some((frame, _, device)) = self.held.take() else { return Ok(0) };
        lock(&device.queue.timeline).finish(self.number);
        let nanos = frame.nanos()?.unwrap_or_else(|| self.started.elapsed().as_nanos() as u64);
        lock(&device.queue.idle).push(frame);
        Ok(nanos)
    }

    fn signals(&self, frame: &Frame, device: &Device) -> VkResult<bool> {
        let left = self.deadline(device).saturating_duration_since(Instant::now());
        let fences = [frame.fence.handle];
        // SAFETY: the fence is alive.
        match unsafe { device.context.raw.wait_for_fences(&fences, true, left.as_nanos() as u64) } {
            Err(vk::Result::TIMEOUT) => Ok(false),
            other => other.map(|()| true),
        }
    }

    fn deadline(&self, device: &Device) -> Instant {
        lock(&device.queue.timeline).deadline(self.number)
    }
}

impl Drop for Submission {
    fn drop(&mut self) {
        let Some(held) = self.held.take() else { return };
        match self.signals(&held.0, &held.2) {
            // A lost device runs nothing, so its objects may be destroyed.
            Ok(true) | Err(vk::Result::ERROR_DEVICE_LOST) => {
                lock(&held.2.queue.timeline).finish(self.number)
            }
            // A timeout does not stop the GPU. This also keeps the device, whose destruction could
            // block for ever.
            _ => std::mem::forget(held),
        }
    }
}
