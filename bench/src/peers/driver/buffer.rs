//! Buffers in device memory, and the staging buffer through which the host reaches them.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use ash::vk::{self, BufferUsageFlags as Usage, MemoryPropertyFlags as Memory};

use super::gpu::Gpu;

pub struct Buffer {
    gpu: Rc<Gpu>,
    pub raw: vk::Buffer,
    memory: vk::DeviceMemory,
    /// Of the contents, which start `offset` bytes into `raw` so that this is aligned.
    pub address: u64,
    pub offset: u64,
    pub length: u64,
}

impl Buffer {
    /// Device-local, with an address that is a multiple of `alignment`.
    pub fn new(gpu: &Rc<Gpu>, length: u64, usage: Usage, alignment: u64) -> Result<Self> {
        Self::with_memory(gpu, length, usage, alignment, &[Memory::DEVICE_LOCAL])
    }

    /// Takes the first kind of memory in `kinds` that the device has.
    fn with_memory(
        gpu: &Rc<Gpu>,
        length: u64,
        usage: Usage,
        alignment: u64,
        kinds: &[Memory],
    ) -> Result<Self> {
        let device = &gpu.device;
        let always = Usage::SHADER_DEVICE_ADDRESS
            | Usage::STORAGE_BUFFER
            | Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST;
        let info = vk::BufferCreateInfo::default().size(length + alignment).usage(usage | always);
        // SAFETY: the device is live, and the size is not zero.
        let raw = unsafe { device.create_buffer(&info, None) }.context("vkCreateBuffer")?;
        let memory = vk::DeviceMemory::null();
        let mut buffer = Self { gpu: gpu.clone(), raw, memory, address: 0, offset: 0, length };

        // SAFETY: the buffer is this device's.
        let needs = unsafe { device.get_buffer_memory_requirements(raw) };
        let find = |&kind| {
            (0..gpu.memory.memory_type_count).find(|&index| {
                let flags = gpu.memory.memory_types[index as usize].property_flags;
                needs.memory_type_bits >> index & 1 == 1 && flags.contains(kind)
            })
        };
        let mut addressable =
            vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let allocation = vk::MemoryAllocateInfo::default()
            .allocation_size(needs.size)
            .memory_type_index(kinds.iter().find_map(find).context("no memory type suits")?)
            .push_next(&mut addressable);
        // SAFETY: the memory has the size and a type that the buffer asks for, and is bound once.
        let start = unsafe {
            buffer.memory = device
                .allocate_memory(&allocation, None)
                .with_context(|| format!("allocating {length} bytes for the driver's tracer"))?;
            device.bind_buffer_memory(raw, buffer.memory, 0)?;
            device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(raw))
        };
        buffer.address = start.next_multiple_of(alignment);
        buffer.offset = buffer.address - start;
        Ok(buffer)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the device is idle, and these handles are ours alone.
        unsafe {
            self.gpu.device.destroy_buffer(self.raw, None);
            self.gpu.device.free_memory(self.memory, None);
        }
    }
}

const STAGING_BYTES: usize = 16 << 20;

pub struct Staging {
    buffer: Buffer,
    /// `STAGING_BYTES` of coherent memory.
    mapped: *mut u8,
}

impl Staging {
    pub fn new(gpu: &Rc<Gpu>) -> Result<Self> {
        let host = Memory::HOST_VISIBLE | Memory::HOST_COHERENT;
        let kinds = [host | Memory::HOST_CACHED, host];
        let buffer = Buffer::with_memory(gpu, STAGING_BYTES as u64, Usage::empty(), 1, &kinds)?;
        let flags = vk::MemoryMapFlags::empty();
        // SAFETY: the memory is host-visible and not yet mapped. Freeing it unmaps it.
        let mapped = unsafe { gpu.device.map_memory(buffer.memory, 0, vk::WHOLE_SIZE, flags) }?;
        Ok(Self { buffer, mapped: mapped.cast() })
    }

    /// A new [`Buffer`] that holds `bytes`.
    pub fn upload(&self, bytes: &[u8], usage: Usage, alignment: u64) -> Result<Buffer> {
        let buffer = Buffer::new(&self.buffer.gpu, bytes.len() as u64, usage, alignment)?;
        self.write(&buffer, bytes)?;
        Ok(buffer)
    }

    pub fn write(&self, target: &Buffer, bytes: &[u8]) -> Result<()> {
        for (start, part) in (0..).step_by(STAGING_BYTES).zip(bytes.chunks(STAGING_BYTES)) {
            // SAFETY: the part fits in the mapping, and the device is idle.
            unsafe { self.mapped.copy_from_nonoverlapping(part.as_ptr(), part.len()) };
            self.copy((&self.buffer, 0), (target, start), part.len() as u64)?;
        }
        Ok(())
    }

    pub fn read(&self, source: &Buffer, bytes: &mut [u8]) -> Result<()> {
        for (start, part) in (0..).step_by(STAGING_BYTES).zip(bytes.chunks_mut(STAGING_BYTES)) {
            self.copy((source, start), (&self.buffer, 0), part.len() as u64)?;
            // SAFETY: the part fits in the mapping, and the device is idle.
            unsafe { self.mapped.copy_to_nonoverlapping(part.as_mut_ptr(), part.len()) };
        }
        Ok(())
    }

    /// Each end is a buffer and a position in its contents.
    fn copy(&self, from: (&Buffer, u64), to: (&Buffer, u64), size: u64) -> Result<()> {
        let fits = |(buffer, start): (&Buffer, u64)| start + size <= buffer.length;
        ensure!(fits(from) && fits(to), "a copy runs past its buffer");
        let region = vk::BufferCopy {
            src_offset: from.0.offset + from.1,
            dst_offset: to.0.offset + to.1,
            size,
        };
        let gpu = &self.buffer.gpu;
        // SAFETY: the region lies within both buffers, which outlive the run.
        gpu.run(|commands| unsafe {
            gpu.device.cmd_copy_buffer(commands, from.0.raw, to.0.raw, &[region]);
        })?;
        Ok(())
    }
}
