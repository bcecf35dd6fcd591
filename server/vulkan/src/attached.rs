//! The memory that regions name.

use std::{collections::HashMap, os::fd::OwnedFd, sync::Arc};

use raycastd_backend::{DeviceMemory, Error, Key, MemoryRange, Result};
use raycastd_gpu::{Location, Mapping, Span};
use raycastd_model::require;

use crate::gpu::Gpu;

enum Memory {
    /// Device memory, or shared memory that the driver imported.
    Reachable(Span),
    /// Shared memory that is copied through staging.
    Mapped(Arc<Mapping>),
}

#[derive(Default)]
pub(crate) struct Attached(HashMap<Key, Memory>);

/// Where the GPU writes a region.
pub(crate) struct Output {
    pub span: Span,
    /// The mapping and offset that `span` stands in for.
    home: Option<(Arc<Mapping>, u64)>,
}

impl Attached {
    pub fn attach(
        &mut self,
        gpu: &Gpu,
        key: Key,
        file: &OwnedFd,
        device: Option<DeviceMemory>,
    ) -> Result<()> {
        if let Some(memory) = device {
            self.add(key, gpu.device.import_device_memory(file, memory)?.whole());
            return Ok(());
        }
        let mapping = Arc::new(Mapping::new(file)?);
        let imported =
            if gpu.capabilities.imports_memory { gpu.device.import(&mapping)? } else { None };
        let memory = imported.map_or(Memory::Mapped(mapping), |all| Memory::Reachable(all.whole()));
        self.0.insert(key, memory);
        Ok(())
    }

    pub fn add(&mut self, key: Key, span: Span) {
        self.0.insert(key, Memory::Reachable(span));
    }

    pub fn detach(&mut self, key: Key) {
        self.0.remove(&key);
    }

    /// Bytes `offset..offset + size` of the region, where the GPU can read them.
    pub fn input(
        &self,
        gpu: &mut Gpu,
        region: MemoryRange,
        offset: u64,
        size: u64,
    ) -> Result<Span> {
        let Output { span, home } = self.reach(gpu, region, offset, size)?;
        if let Some((mapping, offset)) = home {
            span.copy_from(&mapping, offset);
        }
        Ok(span)
    }

    /// The first `size` bytes of the region, where the GPU can write them.
    pub fn output(&self, gpu: &mut Gpu, region: MemoryRange, size: u64) -> Result<Output> {
        self.reach(gpu, region, 0, size)
    }

    fn reach(&self, gpu: &mut Gpu, region: MemoryRange, offset: u64, size: u64) -> Result<Output> {
        let memory = self.0.get(&region.memory);
        let memory = memory.ok_or_else(|| Error::Invalid(format!("{region:?} names no memory")))?;
        let total = match memory {
            Memory::Reachable(span) => span.size(),
            Memory::Mapped(mapping) => mapping.size(),
        };
        let rule = |holds, problem| require(holds, format_args!("{region:?}"), problem);
        rule(
            region.offset <= total && region.length <= total - region.offset,
            "outside its memory",
        )?;
        rule(region.offset.is_multiple_of(4), "not aligned")?;
        rule(offset.saturating_add(size) <= region.length, "shorter than the slice needs")?;
        let offset = region.offset + offset;
        Ok(match memory {
            Memory::Reachable(span) => Output { span: span.part(offset, size), home: None },
            Memory::Mapped(mapping) => Output {
                span: gpu.scratch(size, Location::Host)?,
                home: Some((mapping.clone(), offset)),
            },
        })
    }
}

impl Output {
    /// Whether the GPU writes the memory itself, and not a copy.
    pub fn is_in_place(&self) -> bool {
        self.home.is_none()
    }

    /// Brings home the first `size` bytes, which the GPU has written. The rest of the staging
    /// memory may hold another caller's results.
    pub fn deliver(&self, size: u64) {
        if let Some((mapping, offset)) = &self.home {
            self.span.part(0, size).copy_to(mapping, *offset);
        }
    }
}
