//! A Vulkan client of its own, whose memory the daemon imports.

use std::{os::fd::OwnedFd, sync::Mutex};

use bytemuck::Pod;
use raycastd_backend::Options;
use raycastd_client::{Client, DeviceArray, DeviceMemory, Exported, Number};
use raycastd_gpu::{CommandList, Device, Location, Span};

pub const BYTES: u64 = 16 << 20;

pub struct Exporter {
    device: Device,
    whole: Span,
    pub file: OwnedFd,
    memory_type: Option<u32>,
    used: Mutex<u64>,
}

/// An array, as the daemon's client and as its owner know it.
pub struct Placed {
    pub array: DeviceArray,
    pub span: Span,
}

impl Exporter {
    pub fn new() -> Self {
        let device = Device::new(&Options::default()).unwrap();
        let (buffer, file, memory) = device.export_device_memory(BYTES).unwrap();
        Self {
            device,
            whole: buffer.whole(),
            file,
            memory_type: memory.memory_type,
            used: 0.into(),
        }
    }

    pub fn exported(&self) -> Exported {
        Exported::new(
            self.file.try_clone().unwrap(),
            self.device.properties().uuid,
            BYTES,
            self.memory_type,
        )
    }

    pub fn share(&self, client: &Client) -> DeviceMemory {
        client.share(self.exported()).wait().unwrap()
    }

    pub fn room(&self, memory: &DeviceMemory, number: Number, shape: &[u32]) -> Placed {
        let bytes = u64::from(shape.iter().product::<u32>()) * number.bytes();
        let mut used = self.used.lock().unwrap();
        let offset = *used;
        *used = (offset + bytes).next_multiple_of(16);
        Placed { array: memory.array(offset, number, shape), span: self.whole.part(offset, bytes) }
    }

    pub fn put<T: Pod>(
        &self,
        memory: &DeviceMemory,
        values: &[T],
        number: Number,
        shape: &[u32],
    ) -> Placed {
        let placed = self.room(memory, number, shape);
        self.write(&placed.span, values);
        placed
    }

    pub fn write<T: Pod>(&self, span: &Span, values: &[T]) {
        let staging =
            self.device.buffer(size_of_val(values) as u64, Location::Host).unwrap().whole();
        staging.store(values);
        self.copy(&staging, span);
    }

    /// Overwrites every array so far.
    pub fn scribble(&self, mut word: impl FnMut() -> u32) {
        let count = *self.used.lock().unwrap() / 4;
        self.write(&self.whole, &Vec::from_iter((0..count).map(|_| word())));
    }

    pub fn get<T: Pod>(&self, placed: &Placed) -> Vec<T> {
        let staging = self.device.buffer(placed.span.size(), Location::Host).unwrap().whole();
        self.copy(&placed.span, &staging);
        staging.load(staging.size() as usize / size_of::<T>())
    }

    fn copy(&self, from: &Span, to: &Span) {
        let mut list = CommandList::default();
        list.copy(from, to);
        self.device.run(list).unwrap();
    }
}
