//! Buffers and the memory behind them.

use std::{
    ops::Range,
    ptr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use ash::vk;
use bytemuck::Pod;
use gpu_allocator::{
    AllocationError, AllocationSizes, MemoryLocation,
    vulkan::{Allocation, AllocationCreateDesc, AllocationScheme, Allocator, AllocatorCreateDesc},
};

use crate::{
    Device, Error, Mapping, Result,
    command_list::State,
    device::Context,
    object::{Live, Owned, lock},
};

/// As floats this is about -6e18, and as an index far out of range.
const POISON: u8 = 0xDE;
/// Keeps the structs in a buffer on the same cache lines wherever it lies.
const ALIGNMENT: u64 = 128;
const IMPORTED: vk::ExternalMemoryHandleTypeFlags =
    vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// Fast for kernels, and counted against the budget.
    Device,
    /// Mapped, cached and coherent.
    Host,
}

/// The allocator and its budget.
pub(crate) struct Heap {
    allocator: Mutex<Allocator>,
    used: AtomicU64,
    budget: u64,
    poison: bool,
    context: Arc<Context>,
}

/// A piece of the heap, given back on drop.
struct Block {
    allocation: Allocation,
    charged: u64,
    heap: Arc<Heap>,
    _live: Live,
}

enum Memory {
    Block(Block),
    /// The fields drop in order: the import ends before the mapping does.
    Imported {
        _memory: Owned<vk::DeviceMemory>,
        mapping: Arc<Mapping>,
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
}

/// Bytes of a buffer.
#[derive(Clone)]
pub struct Span {
    pub(crate) buffer: Buffer,
    pub(crate) bytes: Range<u64>,
}

impl Heap {
    pub fn new(context: &Arc<Context>, budget: u64, poison: bool) -> Result<Self> {
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: context.instance.raw.clone(),
            device: context.raw.clone(),
            physical_device: context.adapter.raw,
            debug_settings: Default::default(),
            buffer_device_address: true,
            allocation_sizes: AllocationSizes::new(64 << 20, 16 << 20),
        })
        .map_err(|error| Error::Vulkan(format!("cannot make an allocator: {error}")))?;
        let (allocator, used) = (Mutex::new(allocator), AtomicU64::new(0));
        Ok(Self { allocator, used, budget, poison, context: context.clone() })
    }

    fn allocate(self: &Arc<Self>, needs: vk::MemoryRequirements, at: Location) -> Result<Block> {
        let charged = if at == Location::Device { needs.size } else { 0 };
        let mut allocator = lock(&self.allocator);
        let used = self.used.load(Ordering::Relaxed);
        if charged > self.budget - used {
            return Err(Error::OutOfMemory(format!(
                "{charged} bytes are needed, and {used} of the budget of {} are in use",
                self.budget
            )));
        }
        self.context.instance.faults.count_call("vkAllocateMemory")?;
        let request = AllocationCreateDesc {
            name: "buffer",
            requirements: needs.alignment(needs.alignment.max(ALIGNMENT)),
            location: match at {
                Location::Device if self.poison => MemoryLocation::CpuToGpu,
                Location::Device => MemoryLocation::GpuOnly,
                Location::Host => MemoryLocation::GpuToCpu,
            },
            linear: true,
            allocation_scheme: AllocationScheme::GpuAllocatorManaged,
        };
        let allocation = allocator.allocate(&request).map_err(|error| match error {
            AllocationError::OutOfMemory => {
                Error::OutOfMemory(format!("the driver refused {} bytes", needs.size))
            }
            other => Error::Vulkan(format!("cannot allocate {} bytes: {other}", needs.size)),
        })?;
        self.used.fetch_add(charged, Ordering::Relaxed);
        let mut block = Block { allocation, charged, heap: self.clone(), _live: Live::new() };
        block.poison();
        Ok(block)
    }
}

impl Block {
    fn poison(&mut self) {
        if let Some(bytes) = self.allocation.mapped_slice_mut().filter(|_| self.heap.poison) {
            bytes.fill(POISON);
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.poison();
        if let Err(error) = lock(&self.heap.allocator).free(std::mem::take(&mut self.allocation)) {
            tracing::error!("cannot free device memory: {error}");
        }
        self.heap.used.fetch_sub(self.charged, Ordering::Relaxed);
    }
}

impl Device {
    /// The bytes that count against the budget.
    pub fn memory_used(&self) -> u64 {
        self.heap.used.load(Ordering::Relaxed)
    }

    /// A buffer of undefined content. It may be empty.
    pub fn buffer(&self, size: u64, location: Location) -> Result<Buffer> {
        let (raw, needs) = self.unbound(size, false)?;
        let block = self.heap.allocate(needs, location)?;
        // SAFETY: the memory is only bound, and the block stays with the buffer.
        let (memory, offset) = (unsafe { block.allocation.memory() }, block.allocation.offset());
        self.bind(raw, size, memory, offset, Memory::Block(block))
    }

    /// Whether [`import`](Self::import) is worth trying.
    pub fn can_import(&self) -> bool {
        self.context.host_import.is_some()
    }

    /// A buffer over shared memory, or `None` if the driver refuses it.
    pub fn import(&self, mapping: &Arc<Mapping>) -> Result<Option<Buffer>> {
        let Some(extension) = &self.context.host_import else { return Ok(None) };
        let (instance, adapter) = (&self.context.instance.raw, self.context.adapter.raw);
        let mut limits = vk::PhysicalDeviceExternalMemoryHostPropertiesEXT::default();
        let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut limits);
        // SAFETY: the adapter came from this instance and has the extension.
        let types = unsafe {
            instance.get_physical_device_properties2(adapter, &mut chain);
            instance.get_physical_device_memory_properties(adapter).memory_types
        };
        let (pointer, size) = (mapping.pointer(), mapping.size());
        let aligned =
            (pointer as u64 | size).is_multiple_of(limits.min_imported_host_pointer_alignment);
        if !aligned || size == 0 || size > self.properties().max_buffer_bytes {
            return Ok(None);
        }

        let (raw, needs) = self.unbound(size, true)?;
        let mut usable = vk::MemoryHostPointerPropertiesEXT::default();
        let query = extension.fp().get_memory_host_pointer_properties_ext;
        // SAFETY: the pointer is a live mapping, aligned as the driver asks.
        let known = unsafe { query(extension.device(), IMPORTED, pointer.cast(), &mut usable) };
        let type_index = (0..types.len()).find(|&index| {
            (usable.memory_type_bits & needs.memory_type_bits) >> index & 1 == 1
                && types[index].property_flags.contains(vk::MemoryPropertyFlags::HOST_COHERENT)
        });
        let (Some(type_index), vk::Result::SUCCESS, true) = (type_index, known, needs.size <= size)
        else {
            return Ok(None);
        };

        let mut import = vk::ImportMemoryHostPointerInfoEXT::default()
            .handle_type(IMPORTED)
            .host_pointer(pointer.cast());
        let mut flags =
            vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(size)
            .memory_type_index(type_index as u32)
            .push_next(&mut import)
            .push_next(&mut flags);
        let imported = Owned::create(&self.context, "vkAllocateMemory", |device| {
            // SAFETY: the mapping is `size` bytes long, and outlives the memory.
            unsafe { device.allocate_memory(&info, None) }
        });
        match imported {
            Ok(memory) => {
                let handle = memory.handle;
                let memory = Memory::Imported { _memory: memory, mapping: mapping.clone() };
                self.bind(raw, size, handle, 0, memory).map(Some)
            }
            Err(lost @ Error::DeviceLost(_)) => Err(lost),
            Err(_) => Ok(None),
        }
    }

    fn unbound(
        &self,
        size: u64,
        imported: bool,
    ) -> Result<(Owned<vk::Buffer>, vk::MemoryRequirements)> {
        let limit = self.properties().max_buffer_bytes;
        if size > limit {
            return Err(Error::OutOfMemory(format!(
                "a buffer of {size} bytes is over this device's limit of {limit}"
            )));
        }
        type Usage = vk::BufferUsageFlags;
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(IMPORTED);
        let mut info = vk::BufferCreateInfo::default().size(size.max(4)).usage(
            Usage::SHADER_DEVICE_ADDRESS
                | Usage::STORAGE_BUFFER
                | Usage::INDIRECT_BUFFER
                | Usage::TRANSFER_SRC
                | Usage::TRANSFER_DST,
        );
        if imported {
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

    fn bind(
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
        let (state, targets) = Default::default();
        Ok(Buffer(Arc::new(Shared { raw, memory, size, address, state, targets })))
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
        !matches!(&self.buffer.0.memory, Memory::Block(block) if block.charged > 0)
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
        let size = size_of_val(values);
        // SAFETY: `host` checks the length, and mapped memory cannot overlap a Rust slice.
        unsafe { ptr::copy_nonoverlapping(values.as_ptr().cast(), self.host(size), size) }
    }

    /// The first `count` values of this span of host memory.
    pub fn load<T: Pod>(&self, count: usize) -> Vec<T> {
        let mut values = vec![T::zeroed(); count];
        let size = size_of_val(values.as_slice());
        // SAFETY: as in `store`; and any bytes are a valid `T`.
        unsafe { ptr::copy_nonoverlapping(self.host(size), values.as_mut_ptr().cast(), size) };
        values
    }

    /// Fills this span of host memory from `offset` in `mapping`.
    pub fn copy_from(&self, mapping: &Mapping, offset: u64) {
        let size = self.size() as usize;
        // SAFETY: both pointers are checked to have `size` bytes.
        unsafe { ptr::copy(mapping.at(offset, self.size()), self.host(size), size) }
    }

    /// Copies this span of host memory to `offset` in `mapping`.
    pub fn copy_to(&self, mapping: &Mapping, offset: u64) {
        let size = self.size() as usize;
        // SAFETY: both pointers are checked to have `size` bytes.
        unsafe { ptr::copy(self.host(size), mapping.at(offset, self.size()), size) }
    }

    /// # Panics
    /// If the span is shorter than `size`, or not in host memory.
    fn host(&self, size: usize) -> *mut u8 {
        assert!(size as u64 <= self.size(), "a copy longer than its span");
        let base = match &self.buffer.0.memory {
            Memory::Block(block) => {
                block.allocation.mapped_ptr().expect("a span of host memory").as_ptr().cast()
            }
            Memory::Imported { mapping, .. } => mapping.pointer(),
        };
        base.wrapping_add(self.bytes.start as usize)
    }
}
