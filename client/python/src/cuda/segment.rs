//! One allocation of an arena, and the blocks that it is cut into.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use range_alloc::RangeAllocator;
use raycastd_client::DeviceMemory;
use raycastd_transport::lock;

use super::driver::Mapping;

/// What DLPack asks of an array's address.
const ALIGNMENT: u64 = 256;

pub struct Segment {
    pub mapping: Mapping,
    /// `None` where the daemon cannot reach the device.
    pub shared: Option<DeviceMemory>,
    room: Mutex<Room>,
}

struct Room {
    free: RangeAllocator<u64>,
    /// Blocks that another library had. It does not say whether its queued kernels still read them.
    returned: Vec<Range<u64>>,
}

pub struct Block {
    pub segment: Arc<Segment>,
    bytes: Range<u64>,
    /// As it was asked for.
    pub length: u64,
    pub was_lent: AtomicBool,
}

impl Segment {
    pub fn new(mapping: Mapping, shared: Option<DeviceMemory>) -> Arc<Self> {
        let room =
            Mutex::new(Room { free: RangeAllocator::new(0..mapping.size), returned: Vec::new() });
        Arc::new(Self { mapping, shared, room })
    }

    pub fn addresses(&self) -> Range<u64> {
        self.mapping.address..self.mapping.address + self.mapping.size
    }

    pub fn cut(self: &Arc<Self>, length: u64) -> Option<Block> {
        let bytes =
            lock(&self.room).free.allocate_range(length.max(1).next_multiple_of(ALIGNMENT)).ok()?;
        Some(Block { segment: self.clone(), bytes, length, was_lent: false.into() })
    }

    /// The blocks that have come back, to be [`free`](Self::free)d once the device is idle.
    pub fn take_returned(&self) -> Vec<Range<u64>> {
        std::mem::take(&mut lock(&self.room).returned)
    }

    pub fn free(&self, blocks: Vec<Range<u64>>) {
        let mut room = lock(&self.room);
        blocks.into_iter().for_each(|bytes| room.free.free_range(bytes));
    }
}

impl Block {
    pub fn address(&self) -> u64 {
        self.segment.mapping.address + self.bytes.start
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut room = lock(&self.segment.room);
        match self.was_lent.load(Relaxed) {
            true => room.returned.push(self.bytes.clone()),
            false => room.free.free_range(self.bytes.clone()),
        }
    }
}
