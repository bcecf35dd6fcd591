//! Submitting command lists, and waiting for them.

use std::{
    sync::{Arc, atomic::Ordering},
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
    held: Option<(Frame, Resources, Device)>,
    started: Instant,
    number: u64,
    allowed: Duration,
    /// The device's time for the earlier parts of its list.
    earlier_nanos: u64,
}

type Resources = (Arc<CommandList>, Vec<Command>);

/// Where a submission stands among the parts of its list.
pub(crate) struct Position {
    pub is_first: bool,
    pub is_last: bool,
}

impl Device {
    /// Submits the list. If that fails, the device's record of every buffer stays as it was.
    pub fn submit(&self, mut list: CommandList) -> Result<Submission> {
        list.hold_buffers();
        let commands = std::mem::take(&mut list.commands);
        self.submit_commands(Arc::new(list), commands, Position { is_first: true, is_last: true })
    }

    /// Submits commands of a list that holds its buffers.
    pub(crate) fn submit_commands(
        &self,
        list: Arc<CommandList>,
        commands: Vec<Command>,
        position: Position,
    ) -> Result<Submission> {
        let mut timeline = lock(&self.queue.timeline);
        if position.is_first {
            list.check()?;
        }
        let frame = Frame::record(self, &list, &commands)?;
        let withheld = self.take_fault(Fault::Fence);
        let fence = if withheld { vk::Fence::null() } else { frame.fence.handle };
        let buffers = [frame.commands];
        let info = vk::SubmitInfo::default().command_buffers(&buffers);
        self.context.call("vkQueueSubmit", |raw| {
            // SAFETY: the lock makes the queue ours, and the submission will hold the list.
            unsafe { raw.queue_submit(timeline.raw, &[info], fence) }
        })?;
        if position.is_last {
            list.commit();
        }

        let mut allowed = self.queue.timeout + list.extra_time;
        for command in &commands {
            if let Command::Dispatch { pipeline, .. } = command
                && !pipeline.0.has_run.swap(true, Ordering::Relaxed)
                && self.properties().listing.software
            {
                allowed += SOFTWARE_COMPILE_TIME;
            }
        }
        let (started, number) = (Instant::now(), timeline.begin(allowed));
        let held = Some((frame, (list, commands), self.clone()));
        Ok(Submission { held, started, number, allowed, earlier_nanos: 0 })
    }

    /// Submits the list and waits for it. Returns its time on the device in nanoseconds.
    pub fn run(&self, list: CommandList) -> Result<u64> {
        self.submit(list)?.wait()
    }
}

impl Submission {
    pub(crate) fn after(mut self, earlier_nanos: u64) -> Self {
        self.earlier_nanos = earlier_nanos;
        self
    }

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
        Ok(self.earlier_nanos + nanos)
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
        // Another thread may have seen later work end, which takes this off the timeline.
        lock(&device.queue.timeline).deadline(self.number).max(self.started + self.allowed)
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
