//! Memory that other processes may write to at any time, so it is only ever copied from and to.
#![expect(unsafe_code, reason = "no reference may point into shared memory")]

use std::{collections::HashMap, os::fd::OwnedFd, sync::Arc};

use bytemuck::Pod;
use memmap2::MmapRaw;
use raycastd_backend::{Error, Key, MemoryRange, Result};
use raycastd_model::require;
use rustix::fs::{
    MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, ftruncate, memfd_create,
};

/// A mapped memfd.
pub struct Mapping(MmapRaw);

impl Mapping {
    /// Maps the whole of `file`, which must be sealed so that its pages cannot go away.
    fn new(file: &OwnedFd) -> Result<Self> {
        let is_sealed = fcntl_get_seals(file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK));
        require(is_sealed, "shared memory", "must be sealed against shrinking")?;
        MmapRaw::map_raw(file)
            .map(Self)
            .map_err(|error| Error::Invalid(format!("cannot map shared memory: {error}")))
    }

    /// New zeroed memory, with the descriptor that attaches it to a backend.
    pub fn create(bytes: u64) -> Result<(Self, OwnedFd)> {
        let file = memfd_create("raycastd", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)
            .and_then(|file| ftruncate(&file, bytes).map(|()| file))
            .and_then(|file| fcntl_add_seals(&file, SealFlags::SHRINK).map(|()| file))
            .map_err(|error| Error::Driver(format!("cannot make shared memory: {error}")))?;
        Ok((Self::new(&file)?, file))
    }

    fn at(&self, offset: u64, bytes: usize) -> *mut u8 {
        let size = self.0.len() as u64;
        assert!(offset <= size && bytes as u64 <= size - offset, "outside the mapping");
        self.0.as_mut_ptr().wrapping_add(offset as usize)
    }

    /// Appends `count` elements from the byte `offset` on.
    ///
    /// # Panics
    /// If the mapping ends before they do.
    pub fn read<T: Pod>(&self, offset: u64, count: usize, elements: &mut Vec<T>) {
        elements.reserve(count);
        let room = &mut elements.spare_capacity_mut()[..count];
        let bytes = size_of_val(room);
        // SAFETY: the source lies in a live mapping of a file that cannot shrink, and the room is
        // this thread's own. Whatever bytes a racing writer leaves make valid elements.
        unsafe {
            self.at(offset, bytes).copy_to_nonoverlapping(room.as_mut_ptr().cast(), bytes);
            elements.set_len(elements.len() + count);
        }
    }

    /// # Panics
    /// If the mapping ends before the elements do.
    pub fn write<T: Pod>(&self, offset: u64, elements: &[T]) {
        let bytes = size_of_val(elements);
        // SAFETY: the target lies in a live, writable mapping, to which no reference exists.
        unsafe { self.at(offset, bytes).copy_from_nonoverlapping(elements.as_ptr().cast(), bytes) }
    }
}

/// The memory that ranges name.
#[derive(Default)]
pub struct Attached(HashMap<Key, Arc<Mapping>>);

impl Attached {
    pub fn attach(&mut self, key: Key, file: &OwnedFd) -> Result<()> {
        self.0.insert(key, Arc::new(Mapping::new(file)?));
        Ok(())
    }

    pub fn detach(&mut self, key: Key) {
        self.0.remove(&key);
    }

    /// The first `bytes` of the range.
    pub fn region(&self, range: MemoryRange, bytes: u64) -> Result<Region> {
        let mapping = self.0.get(&range.memory);
        let mapping =
            mapping.ok_or_else(|| Error::Invalid(format!("{range:?} names no memory")))?;
        let rule = |holds, problem| require(holds, format_args!("{range:?}"), problem);
        let size = mapping.0.len() as u64;
        rule(range.offset <= size && range.length <= size - range.offset, "outside its memory")?;
        rule(range.offset.is_multiple_of(4), "not aligned")?;
        rule(bytes <= range.length, "shorter than the slice needs")?;
        Ok(Region { mapping: mapping.clone(), offset: range.offset, bytes })
    }
}

/// A checked part of a mapping, addressed in elements. Going outside it panics.
#[derive(Clone)]
pub struct Region {
    mapping: Arc<Mapping>,
    offset: u64,
    pub bytes: u64,
}

impl Region {
    fn offset_of<T>(&self, first: u64, count: usize) -> u64 {
        let size = size_of::<T>() as u64;
        assert!((first + count as u64) * size <= self.bytes, "outside the region");
        self.offset + first * size
    }

    pub fn read<T: Pod>(&self, first: u64, count: usize, elements: &mut Vec<T>) {
        self.mapping.read(self.offset_of::<T>(first, count), count, elements);
    }

    /// Zero past the end.
    pub fn element<T: Pod>(&self, index: u64) -> T {
        let mut element = T::zeroed();
        if index < self.bytes / size_of::<T>() as u64 {
            let source = self.mapping.at(self.offset_of::<T>(index, 1), size_of::<T>());
            // SAFETY: as in `Mapping::read`.
            element = unsafe { source.cast::<T>().read_unaligned() };
        }
        element
    }

    pub fn write<T: Pod>(&self, first: u64, elements: &[T]) {
        self.mapping.write(self.offset_of::<T>(first, elements.len()), elements);
    }
}
