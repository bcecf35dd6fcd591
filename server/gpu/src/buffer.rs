//! Buffers, and spans of them.

use std::{
    ops::Range,
    slice,
    sync::{Arc, Mutex},
};

use ash::vk;
use bytemuck::{Pod, cast_slice, pod_collect_to_vec};

use crate::{Device, Error, Location, Mapping, Result, context::Owned, heap::Block, object::lock};

pub(crate) enum Memory {
    Block(Block),
    /// The fields drop in order: the import ends before the mapping does.
    Imported {
        _memory: Owned<vk::DeviceMemory>,
        /// None for device memory.
        mapping: Option<Arc<Mapping>>,
    },
}

/// A buffer with its memory. Clones share it.
#[derive(Clone)]
pub struct Buffer(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub raw: Owned<vk::Buffer>,
    memory: Memory,
    size: u64,
    pub address: u64,
    /// The device's record, which advances only when a submission succeeds.
    pub state: Mutex<State>,
    /// The buffers whose addresses this one stores.
    pub targets: Mutex<Vec<Buffer>>,
    /// Locked during each host access. Every unfinished submission of the buffer has a clone.
    pub holds: Mutex<Arc<()>>,
}

/// What is known of a buffer between submissions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct State {
    /// The last list that wrote it, or 0.
    pub writer: u64,
    /// Whether the last write may still lack a barrier after it.
    pub unflushed: bool,
    /// Another buffer stores its address. Reads through that go unseen, so it takes no writes.
    pub frozen: bool,
}

/// Bytes of a buffer.
///
/// The host's copies to and from one buffer take turns. They panic unless it is in
/// [`Location::Host`] and every submission that uses it has been waited for.
#[derive(Clone)]
pub struct Span {
    pub(crate) buffer: Buffer,
    pub(crate) bytes: Range<u64>,
}

impl Device {
    /// A buffer of undefined content. It may be empty.
    pub fn buffer(&self, size: u64, location: Location) -> Result<Buffer> {
        let (raw, needs) = self.unbound(size, None)?;
        let block = self.heap.allocate(needs, location)?;
        // SAFETY: the memory is only bound, and the block stays with the buffer.
        let (memory, offset) = (unsafe { block.allocation.memory() }, block.allocation.offset());
        self.bind(raw, size, memory, offset, Memory::Block(block))
    }

    pub(crate) fn unbound(
        &self,
        size: u64,
        shared_as: Option<vk::ExternalMemoryHandleTypeFlags>,
    ) -> Result<(Owned<vk::Buffer>, vk::MemoryRequirements)> {
        let limit = self.properties().max_buffer_bytes;
        if size > limit {
            return Err(Error::OutOfMemory(format!(
                "a buffer of {size} bytes is over this device's limit of {limit}"
            )));
        }
        type Usage = vk::BufferUsageFlags;
        let mut external = vk::ExternalMemoryBufferCreateInfo::default()
            .handle_types(shared_as.unwrap_or_default());
        let mut info = vk::BufferCreateInfo::default().size(size.max(4)).usage(
            Usage::SHADER_DEVICE_ADDRESS
                | Usage::STORAGE_BUFFER
                | Usage::INDIRECT_BUFFER
                | Usage::TRANSFER_SRC
                | Usage::TRANSFER_DST,
        );
        if shared_as.is_some() {
            info = info.push_next(&mut external);
        }
        let raw = Owned::create(&self.context, "vkCreateBuffer", |device| {
            // SAFETY: the size is within the device's limit, and not zero.
            unsafe { device.create_buffer(&info, None) }
        })?;
        // SAFETY: the buffer is alive.
        let needs = unsafe { self.context.raw.get_buffer_memory_requirements(raw.handle) };
        Ok((raw, needs))
    }

    pub(crate) fn bind(
        &self,
        raw: Owned<vk::Buffer>,
        size: u64,
        handle: vk::DeviceMemory,
        offset: u64,
        memory: Memory,
    ) -> Result<Buffer> {
        self.context.call("vkBindBufferMemory", |device| {
            // SAFETY: the memory was allocated for this buffer's requirements.
            unsafe { device.bind_buffer_memory(raw.handle, handle, offset) }
        })?;
        let info = vk::BufferDeviceAddressInfo::default().buffer(raw.handle);
        // SAFETY: the buffer is bound, and has the usage.
        let address = unsafe { self.context.raw.get_buffer_device_address(&info) };
        let (state, targets, holds) = Default::default();
        Ok(Buffer(Arc::new(Shared { raw, memory, size, address, state, targets, holds })))
    }
}

impl Buffer {
    pub fn size(&self) -> u64 {
        self.0.size
    }

    /// Whether no clone, span, command list or submission refers to this buffer.
    pub fn is_idle(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    pub fn whole(&self) -> Span {
        Span { buffer: self.clone(), bytes: 0..self.0.size }
    }

    /// Whether it is device memory that another process shares.
    pub(crate) fn is_foreign(&self) -> bool {
        matches!(self.0.memory, Memory::Imported { mapping: None, .. })
    }

    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }
}

impl Span {
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// Whether the GPU reaches it across the bus.
    pub fn is_on_host(&self) -> bool {
        match &self.buffer.0.memory {
            Memory::Block(block) => block.charged == 0,
            Memory::Imported { mapping, .. } => mapping.is_some(),
        }
    }

    /// Whether it is device memory that another process may write at any time.
    pub fn is_foreign(&self) -> bool {
        self.buffer.is_foreign()
    }

    /// If nothing else refers to its buffer, lets go of what that embeds, makes it writable again,
    /// and returns true.
    pub fn reclaim(&self) -> bool {
        let is_idle = self.buffer.is_idle();
        if is_idle {
            lock(&self.buffer.0.targets).clear();
            lock(&self.buffer.0.state).frozen = false;
        }
        is_idle
    }

    /// # Panics
    /// If the part is not within this span.
    pub fn part(&self, offset: u64, size: u64) -> Self {
        assert!(offset <= self.size() && size <= self.size() - offset, "a part outside its span");
        let start = self.bytes.start + offset;
        Self { buffer: self.buffer.clone(), bytes: start..start + size }
    }

    /// Copies `values` to the start of this span of host memory.
    pub fn store<T: Pod>(&self, values: &[T]) {
        let bytes = cast_slice(values);
        self.on_host(|host| host[..bytes.len()].copy_from_slice(bytes));
    }

    /// The first `count` values of this span of host memory.
    pub fn load<T: Pod>(&self, count: usize) -> Vec<T> {
        self.on_host(|host| pod_collect_to_vec(&host[..count.saturating_mul(size_of::<T>())]))
    }

    /// Fills this span of host memory from `offset` in `mapping`.
    pub fn copy_from(&self, mapping: &Mapping, offset: u64) {
        let from = mapping.at(offset, self.size());
        // SAFETY: `at` checks that the mapping has as many bytes as the span.
        self.on_host(|host| unsafe { from.copy_to(host.as_mut_ptr(), host.len()) });
    }

    /// Copies this span of host memory to `offset` in `mapping`.
    pub fn copy_to(&self, mapping: &Mapping, offset: u64) {
        let to = mapping.at(offset, self.size());
        // SAFETY: as in `copy_from`.
        self.on_host(|host| unsafe { to.copy_from(host.as_ptr(), host.len()) });
    }

    fn on_host<R>(&self, access: impl FnOnce(&mut [u8]) -> R) -> R {
        let Memory::Block(block @ Block { charged: 0, .. }) = &self.buffer.0.memory else {
            panic!("a host access to device or imported memory")
        };
        let base = block.allocation.mapped_ptr().expect("host memory is mapped").cast::<u8>();
        let start = base.as_ptr().wrapping_add(self.bytes.start as usize);
        let mut holds = lock(&self.buffer.0.holds);
        assert!(Arc::get_mut(&mut holds).is_some(), "a host access to a buffer in a submission");
        // SAFETY: the span lies within the mapped block. No submission uses that, and the lock
        // keeps out new ones and other host accesses.
        access(unsafe { slice::from_raw_parts_mut(start, self.size() as usize) })
    }
}
