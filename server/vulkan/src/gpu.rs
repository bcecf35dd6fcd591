//! What builds and queries work with: the device, its kernels, and scratch memory.

use std::collections::HashMap;

use bytemuck::Pod;
use raycastd_backend::{Capabilities, Error, Fault, Options, Result};
use raycastd_gpu::{Access, Buffer, CommandList, Device, Groups, Location, Span, Submission};
use raycastd_kernels::{Kernel, SPIN, constants, params::SpinParams};
use raycastd_model::require;

use crate::{capabilities, pipelines::Pipelines};

const _: () = assert!(constants::GRID_WIDTH == raycastd_gpu::GRID_WIDTH);
const SMALLEST_SCRATCH: u64 = 256;
/// No budget covers staging memory, so the pool does not grow while this much of it lies idle.
const MAX_IDLE_HOST_BYTES: u64 = 256 << 20;
/// A larger upload goes in parts of this size, between which other work gets a turn.
const UPLOAD_PART_BYTES: usize = raycastd_gpu::SPARE_BYTES as usize;
/// One command of a build handles this many faces or instances for each ray of a full slice.
const ITEMS_PER_RAY: u32 = 4;
/// And at most so many in the background, where queries wait for each.
const BACKGROUND_ITEMS: u32 = 1 << 20;

pub(crate) struct Gpu {
    pub device: Device,
    pub capabilities: Capabilities,
    pub pipelines: Pipelines,
    /// The most faces or instances that one command of a build handles.
    pub part_items: u32,
    /// By size, a power of two, and whether they are in host memory.
    scratch: HashMap<(u64, bool), Vec<Buffer>>,
}

impl Gpu {
    pub fn new(options: &Options) -> Result<Self> {
        let device = Device::new(options)?;
        let (capabilities, pipelines) =
            (capabilities::of(&device, options)?, Pipelines::new(&device, options)?);
        let part_items = ITEMS_PER_RAY * capabilities.full_slice_rays;
        Ok(Self { device, capabilities, pipelines, part_items, scratch: HashMap::new() })
    }

    /// The same device and kernels, with scratch of its own, for builds beside queries.
    pub fn for_another_thread(&self) -> Self {
        Self {
            device: self.device.clone(),
            capabilities: self.capabilities.clone(),
            pipelines: self.pipelines.clone(),
            part_items: self.part_items.min(BACKGROUND_ITEMS),
            scratch: HashMap::new(),
        }
    }

    /// New memory, which is freed when its last user lets go.
    pub fn allocate(&mut self, bytes: u64, location: Location) -> Result<Span> {
        Ok(self.buffer(bytes, location)?.whole())
    }

    /// Memory of undefined content, which is used again once its last user lets go.
    pub fn scratch(&mut self, bytes: u64, location: Location) -> Result<Span> {
        let class = (bytes.max(SMALLEST_SCRATCH).next_power_of_two(), location == Location::Host);
        let kept = self.scratch.get(&class).and_then(|all| all.iter().find(|one| one.is_idle()));
        if let Some(buffer) = kept {
            return Ok(buffer.whole().part(0, bytes));
        }
        if location == Location::Host && self.idle_host_bytes() > MAX_IDLE_HOST_BYTES {
            self.trim();
        }
        let buffer = self.buffer(class.0, location)?;
        self.scratch.entry(class).or_default().push(buffer.clone());
        Ok(buffer.whole().part(0, bytes))
    }

    /// Scratch on the device for `count` values of `bytes` each.
    pub fn array(&mut self, count: u32, bytes: u64) -> Result<Span> {
        self.scratch(u64::from(count) * bytes, Location::Device)
    }

    pub fn host_scratch(&self) -> impl Iterator<Item = Span> {
        self.host_buffers().map(Buffer::whole)
    }

    fn host_buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.scratch.iter().filter(|((_, on_host), _)| *on_host).flat_map(|(_, all)| all)
    }

    fn idle_host_bytes(&self) -> u64 {
        self.host_buffers().filter(|one| one.is_idle()).map(Buffer::size).sum()
    }

    /// Frees the scratch memory that is not in use.
    pub fn trim(&mut self) {
        self.scratch.values_mut().for_each(|all| all.retain(|buffer| !buffer.is_idle()));
    }

    fn buffer(&mut self, bytes: u64, location: Location) -> Result<Buffer> {
        match self.device.buffer(bytes, location) {
            Err(Error::OutOfMemory(_)) => {
                self.trim();
                self.device.buffer(bytes, location)
            }
            other => other,
        }
    }

    /// Returns new device memory that holds `values` once the list has run.
    pub fn upload<T: Pod>(&mut self, list: &mut CommandList, values: &[T]) -> Result<Span> {
        let target = self.allocate(size_of_val(values) as u64, Location::Device)?;
        self.upload_to(list, bytemuck::cast_slice(values), &target).map(|()| target)
    }

    /// As [`upload`](Self::upload), to the start of `target`.
    pub fn upload_to(&mut self, list: &mut CommandList, bytes: &[u8], target: &Span) -> Result<()> {
        if bytes.len() <= UPLOAD_PART_BYTES {
            let staging = self.scratch(bytes.len() as u64, Location::Host)?;
            staging.store(bytes);
            list.copy(&staging, target);
            return Ok(());
        }
        // One part crosses the bus while the next is staged.
        let mut crossing = None;
        for (offset, part) in (0..).step_by(UPLOAD_PART_BYTES).zip(bytes.chunks(UPLOAD_PART_BYTES))
        {
            let staging = self.scratch(UPLOAD_PART_BYTES as u64, Location::Host)?;
            staging.store(part);
            crossing.take().map(Submission::wait).transpose()?;
            let (mut copy, size) = (CommandList::default(), part.len() as u64);
            copy.copy(&staging.part(0, size), &target.part(offset, size));
            crossing = Some(self.device.submit(copy)?);
        }
        crossing.map(Submission::wait).transpose()?;
        Ok(())
    }

    /// Adds a copy of `values` to the list, and returns the scratch that it fills.
    pub fn staged<T: Pod>(&mut self, list: &mut CommandList, values: &[T]) -> Result<Span> {
        let bytes = size_of_val(values) as u64;
        let (staging, target) =
            (self.scratch(bytes, Location::Host)?, self.scratch(bytes, Location::Device)?);
        staging.store(values);
        list.copy(&staging, &target);
        Ok(target)
    }

    /// Adds a copy of `span` to the list, and returns the host memory that it fills.
    pub fn download(&mut self, list: &mut CommandList, span: &Span) -> Result<Span> {
        let staging = self.scratch(span.size(), Location::Host)?;
        list.copy(span, &staging);
        Ok(staging)
    }

    /// The content of `span`, once all submitted work is done.
    pub fn read<T: Pod>(&mut self, span: &Span) -> Result<Vec<T>> {
        let (mut list, staging) =
            (CommandList::default(), self.allocate(span.size(), Location::Host)?);
        list.copy(span, &staging);
        self.device.run(list)?;
        Ok(staging.load(span.size() as usize / size_of::<T>()))
    }

    /// Adds a pass that has no specialization constants and the usual workgroup size.
    pub fn pass<P: Pod>(
        &mut self,
        list: &mut CommandList,
        kernel: &'static Kernel,
        threads: impl Into<u64>,
        declare: impl FnOnce(&mut Access) -> P,
    ) -> Result<()> {
        let groups = groups_of(threads.into(), constants::GROUP_SIZE);
        list.dispatch(&self.pipelines.get(kernel, &[])?, groups, declare);
        Ok(())
    }

    pub fn allow(&self, fault: Fault) -> Result<()> {
        let problem = "spin would hang a real GPU, so only software devices take it";
        Ok(require(fault != Fault::Spin || self.capabilities.can_hang_safely, "fault", problem)?)
    }

    pub fn spin_if_armed(&mut self) -> Result<()> {
        if !self.device.take_fault(Fault::Spin) {
            return Ok(());
        }
        let (spin, flag) = (self.pipelines.get(&SPIN, &[])?, self.scratch(4, Location::Device)?);
        // The first run ends at once, so that the second gets no extra time to compile.
        for word in [1, 0] {
            let mut list = CommandList::default();
            list.fill(&flag, word);
            list.dispatch(&spin, Groups::Count(1), |access| SpinParams {
                flag: access.write(&flag),
            });
            self.device.run(list)?;
        }
        Ok(())
    }
}

pub(crate) fn groups_of(threads: u64, group_size: u32) -> Groups {
    Groups::Count(threads.div_ceil(group_size.into()) as u32)
}

/// The one value at the start of host memory.
pub(crate) fn first<T: Pod>(span: &Span) -> T {
    span.load(1)[0]
}
