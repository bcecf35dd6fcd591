//! The allocator of buffers' memory, and its budget.

use std::{
    mem,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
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
/// The least size of a spare allocation on the device, and the one size of those on the host.
pub const SPARE_BYTES: u64 = 4 << 20;
/// How many there may be.
const MOST_SPARES: usize = 48;
/// A spare may be larger than is needed by one part in this many.
const SLACK_SHARE: u64 = 8;
/// What may become a spare is made larger by one part in this many, since the next mesh of the same
/// size can have a slightly larger tree.
const MARGIN_SHARE: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// Fast for kernels, and counted against the budget.
    Device,
    /// Mapped, cached and coherent.
    Host,
}

pub(crate) struct Heap {
    pool: Mutex<Pool>,
    pub used: AtomicU64,
    budget: u64,
    poison: bool,
    context: Arc<Context>,
}

struct Pool {
    allocator: Allocator,
    /// Freed allocations, oldest first, while they are being kept.
    spares: Option<Vec<(Allocation, Location)>>,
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
        let (pool, used) = (Mutex::new(Pool { allocator, spares: None }), AtomicU64::new(0));
        Ok(Self { pool, used, budget, poison, context: context.clone() })
    }

    pub fn keep_spares(&self, keeps: bool) {
        let mut pool = lock(&self.pool);
        if keeps {
            pool.spares.get_or_insert_default();
            return;
        }
        let spares = pool.spares.take();
        drop(pool);
        // Other threads allocate in between.
        spares.into_iter().flatten().for_each(|(spare, _)| lock(&self.pool).free(spare));
    }

    pub fn allocate(
        self: &Arc<Self>,
        needs: vk::MemoryRequirements,
        at: Location,
    ) -> Result<Block> {
        let charged = if at == Location::Device { needs.size } else { 0 };
        let mut pool = lock(&self.pool);
        let used = self.used.load(Ordering::Relaxed);
        if charged > self.budget - used {
            // The next try must not be charged for spares that are larger than it needs.
            drop(pool);
            self.keep_spares(false);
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
        let room = self.budget - used;
        let allocation = pool.allocate(&request, at, room).map_err(|error| match error {
            AllocationError::OutOfMemory => {
                Error::OutOfMemory(format!("the driver refused {} bytes", needs.size))
            }
            other => Error::Driver(format!("cannot allocate {} bytes: {other}", needs.size)),
        })?;
        let charged = if at == Location::Device { allocation.size() } else { 0 };
        self.used.fetch_add(charged, Ordering::Relaxed);
        let mut block = Block { allocation, charged, heap: self.clone(), _live: Live::new() };
        block.poison();
        Ok(block)
    }
}

impl Pool {
    /// The allocation and the spares on the device take at most `room` there.
    fn allocate(
        &mut self,
        request: &AllocationCreateDesc,
        at: Location,
        room: u64,
    ) -> gpu_allocator::Result<Allocation> {
        let Some(spares) = &mut self.spares else { return self.allocator.allocate(request) };
        let bytes = request.requirements.size;
        let sizes = bytes..=bytes + bytes / SLACK_SHARE;
        let fits = |&i: &usize| spares[i].1 == at && sizes.contains(&spares[i].0.size());
        if let Some(best) = (0..spares.len()).filter(fits).min_by_key(|&i| spares[i].0.size()) {
            return Ok(spares.remove(best).0);
        }
        let on_device = spares.iter().filter(|(_, at)| *at == Location::Device);
        let kept: u64 = on_device.map(|(spare, _)| spare.size()).sum();
        let has_margin = at == Location::Device && bytes >= SPARE_BYTES;
        let roomy = bytes + if has_margin { bytes / MARGIN_SHARE } else { 0 };
        let requirements = request.requirements.size(roomy);
        if (at == Location::Host || kept + roomy <= room)
            && let Ok(allocation) =
                self.allocator.allocate(&AllocationCreateDesc { requirements, ..*request })
        {
            return Ok(allocation);
        }
        mem::take(spares).into_iter().for_each(|(spare, _)| self.free(spare));
        self.allocator.allocate(request)
    }

    fn give_back(&mut self, allocation: Allocation, at: Location) {
        // No budget covers host memory, so only the parts of uploads are kept of that.
        let most = if at == Location::Host { SPARE_BYTES } else { u64::MAX };
        match &mut self.spares {
            Some(spares) if (SPARE_BYTES..=most).contains(&allocation.size()) => {
                spares.push((allocation, at));
                if spares.len() > MOST_SPARES {
                    let (oldest, _) = spares.remove(0);
                    self.free(oldest);
                }
            }
            _ => self.free(allocation),
        }
    }

    fn free(&mut self, allocation: Allocation) {
        if let Err(error) = self.allocator.free(allocation) {
            tracing::error!("cannot free device memory: {error}");
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.keep_spares(false);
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
        let at = if self.charged == 0 { Location::Host } else { Location::Device };
        let mut pool = lock(&self.heap.pool);
        pool.give_back(mem::take(&mut self.allocation), at);
        self.heap.used.fetch_sub(self.charged, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Device, Options};

    #[test]
    fn spares_are_used_again_stay_within_the_budget_and_go_at_the_end() {
        let options = Options { memory_budget: Some(40 << 20), ..Options::default() };
        let device = Device::new(&options).unwrap();
        let buffer = |mebibytes: u64| device.buffer(mebibytes << 20, Location::Device).unwrap();
        let spares = || -> Vec<u64> {
            let pool = lock(&device.heap.pool);
            pool.spares.iter().flatten().map(|(spare, _)| spare.size() >> 20).collect()
        };
        device.keep_freed_memory(true);
        drop([buffer(16), buffer(9), buffer(1)]);
        drop(device.buffer((16 << 20) + 4096, Location::Device).unwrap());
        assert_eq!((spares(), device.memory_used()), (vec![9, 16], 0));

        let (nearly, smaller) = (buffer(15), buffer(5));
        assert_eq!((spares(), device.memory_used() >> 20), (vec![9], 21));
        let rest = device.buffer((40 << 20) - device.memory_used(), Location::Device).unwrap();
        assert!(spares().is_empty());

        drop([nearly, smaller, rest]);
        assert_eq!(spares(), [16, 5, 18]);
        device.keep_freed_memory(false);
        drop(buffer(8));
        assert!(spares().is_empty());

        // These two fit the budget, unless the first takes the spare.
        device.keep_freed_memory(true);
        drop(buffer(22));
        let both = || [20 << 20; 2].map(|bytes| device.buffer(bytes, Location::Device));
        assert!(both()[1].is_err());
        assert!(both().iter().all(Result::is_ok));
    }
}
