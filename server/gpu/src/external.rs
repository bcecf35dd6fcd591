//! Buffers over memory that other processes share: the host's, or the device's own.

use std::{
    os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd},
    sync::Arc,
};

use ash::vk::{self, ExternalMemoryHandleTypeFlags as HandleType};
use raycastd_backend::DeviceMemory;

use crate::{Buffer, Device, Error, Fault, Mapping, Result, buffer::Memory, context::Owned};

const HOST: HandleType = HandleType::HOST_ALLOCATION_EXT;
const OPAQUE: HandleType = HandleType::OPAQUE_FD;
/// A multiple of the alignment that any driver asks of imported memory.
const PROBE_BYTES: u64 = 64 << 10;

impl Device {
    /// Whether the driver takes a memfd. Having the extension does not tell: AMD's kernel driver
    /// takes only private memory.
    pub fn can_import(&self) -> Result<bool> {
        Ok(self.import(&Arc::new(Mapping::zeroed(PROBE_BYTES)?))?.is_some())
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

        let (raw, needs) = self.unbound(size, Some(HOST))?;
        let mut usable = vk::MemoryHostPointerPropertiesEXT::default();
        let query = extension.fp().get_memory_host_pointer_properties_ext;
        // SAFETY: the pointer is a live mapping, aligned as the driver asks.
        let known = unsafe { query(extension.device(), HOST, pointer.cast(), &mut usable) };
        let type_index = (0..types.len()).find(|&index| {
            (usable.memory_type_bits & needs.memory_type_bits) >> index & 1 == 1
                && types[index].property_flags.contains(vk::MemoryPropertyFlags::HOST_COHERENT)
        });
        let (Some(type_index), vk::Result::SUCCESS, true) = (type_index, known, needs.size <= size)
        else {
            return Ok(None);
        };

        let mut import = vk::ImportMemoryHostPointerInfoEXT::default()
            .handle_type(HOST)
            .host_pointer(pointer.cast());
        let mut flags =
            vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(size)
            .memory_type_index(type_index as u32)
            .push_next(&mut import)
            .push_next(&mut flags);
        let imported = Owned::create(&self.context, "vkAllocateMemory", |device| {
            if self.context.instance.faults.is_armed(Fault::Import) {
                return Err(vk::Result::ERROR_INVALID_EXTERNAL_HANDLE);
            }
            // SAFETY: the mapping is `size` bytes long, and outlives the memory.
            unsafe { device.allocate_memory(&info, None) }
        });
        match imported {
            Ok(memory) => {
                let handle = memory.handle;
                let memory = Memory::Imported { _memory: memory, mapping: Some(mapping.clone()) };
                self.bind(raw, size, handle, 0, memory).map(Some)
            }
            Err(lost @ Error::DeviceLost(_)) => Err(lost),
            Err(_) => Ok(None),
        }
    }

    /// Whether the driver passes its own memory between processes.
    pub fn shares_device_memory(&self) -> bool {
        let info = vk::PhysicalDeviceExternalBufferInfo::default()
            .usage(vk::BufferUsageFlags::STORAGE_BUFFER)
            .handle_type(OPAQUE);
        let (instance, adapter) = (&self.context.instance.raw, self.context.adapter.raw);
        let mut found = vk::ExternalBufferProperties::default();
        // SAFETY: the adapter came from this instance.
        unsafe {
            instance.get_physical_device_external_buffer_properties(adapter, &info, &mut found)
        };
        type Features = vk::ExternalMemoryFeatureFlags;
        let features = found.external_memory_properties.external_memory_features;
        self.context.opaque_memory.is_some()
            && features & (Features::IMPORTABLE | Features::DEDICATED_ONLY) == Features::IMPORTABLE
    }

    /// A buffer over memory of this device that another process exported.
    pub fn import_device_memory(&self, file: &OwnedFd, memory: DeviceMemory) -> Result<Buffer> {
        let refuse = |why| Error::Invalid(format!("device_memory: the driver refuses it: {why}"));
        let file = file.try_clone().map_err(|error| Error::OutOfMemory(error.to_string()))?;
        let mut import =
            vk::ImportMemoryFdInfoKHR::default().handle_type(OPAQUE).fd(file.as_raw_fd());
        match self.opaque(memory, &mut import) {
            Ok((raw, memory, size)) => {
                // The driver owns a descriptor that it has imported.
                let _ = file.into_raw_fd();
                self.bind(
                    raw,
                    size.size,
                    memory.handle,
                    0,
                    Memory::Imported { _memory: memory, mapping: None },
                )
            }
            Err(lost @ Error::DeviceLost(_)) => Err(lost),
            Err(error) => Err(refuse(error)),
        }
    }

    /// New memory for another process to import, as a client makes it.
    pub fn export_device_memory(&self, size: u64) -> Result<(Buffer, OwnedFd, DeviceMemory)> {
        let mut export = vk::ExportMemoryAllocateInfo::default().handle_types(OPAQUE);
        let (raw, memory, made) =
            self.opaque(DeviceMemory { size, memory_type: None }, &mut export)?;
        let extension = self.context.opaque_memory.as_ref().expect("`opaque` has checked for it");
        let info = vk::MemoryGetFdInfoKHR::default().memory(memory.handle).handle_type(OPAQUE);
        // SAFETY: the memory was made exportable, and the new descriptor is ours alone.
        let file = self.context.call("vkGetMemoryFdKHR", |_| unsafe {
            extension.get_memory_fd(&info).map(|file| OwnedFd::from_raw_fd(file))
        })?;
        let buffer = self.bind(
            raw,
            size,
            memory.handle,
            0,
            Memory::Imported { _memory: memory, mapping: None },
        )?;
        Ok((buffer, file, made))
    }

    /// A buffer and its memory, not yet bound. Without a type, it takes the first that is local.
    fn opaque(
        &self,
        DeviceMemory { size, memory_type }: DeviceMemory,
        origin: &mut impl vk::ExtendsMemoryAllocateInfo,
    ) -> Result<(Owned<vk::Buffer>, Owned<vk::DeviceMemory>, DeviceMemory)> {
        if !self.shares_device_memory() {
            return Err(Error::Invalid("it shares no device memory".into()));
        }
        let (raw, needs) = self.unbound(size, Some(OPAQUE))?;
        let (instance, adapter) = (&self.context.instance.raw, self.context.adapter.raw);
        // SAFETY: the adapter came from this instance.
        let types = unsafe { instance.get_physical_device_memory_properties(adapter) };
        let fits = |&(index, kind): &(u32, &vk::MemoryType)| {
            let is_local = kind.property_flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL);
            needs.memory_type_bits >> index & 1 == 1
                && memory_type.map_or(is_local, |asked| asked == index)
        };
        let Some((index, _)) =
            (0..).zip(types.memory_types_as_slice()).find(fits).filter(|_| needs.size <= size)
        else {
            return Err(Error::Invalid("a buffer cannot have its size or memory type".into()));
        };
        let mut flags =
            vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(size)
            .memory_type_index(index)
            .push_next(origin)
            .push_next(&mut flags);
        let memory = Owned::create(&self.context, "vkAllocateMemory", |device| {
            // SAFETY: the type exists. A driver must validate a descriptor that it imports.
            unsafe { device.allocate_memory(&info, None) }
        })?;
        Ok((raw, memory, DeviceMemory { size, memory_type: Some(index) }))
    }
}
