//! The allocator of buffers' memory, and its budget.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU64, Ordering},
};

use ash::vk;
use gpu_allocator::{
    AllocationError, AllocationSizes, MemoryLocation,
    vulkan::{Allocation, AllocationCreateDesc, AllocationScheme, Allocator, AllocatorCreateDesc},
};

use crate::{
    Error, Result,
    context::Context,
    object::{Live, lock},
};

/// As floats this is about -6e18, and as an index far out of range.
const POISON: u8 = 0xDE;
/// Keeps the structs in a buffer on the same cache lines wherever it lies.
const ALIGNMENT: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// Fast for kernels, and counted against the budget.
    Device,
    /// Mapped, cached and coherent.
    Host,
}

pub(crate) struct Heap {
    allocator: Mutex<Allocator>,
    pub used: AtomicU64,
    budget: u64,
    poison: bool,
    context: Arc<Context>,
}

/// A piece of the heap, given back on drop.
pub(crate) struct Block {
    pub allocation: Allocation,
    pub charged: u64,
    heap: Arc<Heap>,
    _live: Live,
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
        .map_err(|error| Error::Driver(format!("cannot make an allocator: {error}")))?;
        let (allocator, used) = (Mutex::new(allocator), AtomicU64::new(0));
        Ok(Self { allocator, used, budget, poison, context: context.clone() })
    }

    pub fn allocate(
        self: &Arc<Self>,
        needs: vk::MemoryRequirements,
        at: Location,
    ) -> Result<Block> {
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
            other => Error::Driver(format!("cannot allocate {} bytes: {other}", needs.size)),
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
