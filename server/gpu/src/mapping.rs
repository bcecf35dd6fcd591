//! Memory that is shared with other processes.

use std::os::fd::OwnedFd;

use memmap2::MmapRaw;
use rustix::fs::{
    MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, ftruncate, memfd_create,
};

use crate::{Error, Result};

/// A mapped memfd. Others may write to it at any time, so it is only ever copied from and to.
pub struct Mapping(MmapRaw);

impl Mapping {
    /// Maps the whole of `memfd`, which must be sealed so that its pages cannot go away.
    pub fn new(memfd: &OwnedFd) -> Result<Self> {
        if !fcntl_get_seals(memfd).is_ok_and(|seals| seals.contains(SealFlags::SHRINK)) {
            return Err(Error::Invalid("shared memory must be sealed against shrinking".into()));
        }
        MmapRaw::map_raw(memfd)
            .map(Self)
            .map_err(|error| Error::Invalid(format!("cannot map shared memory: {error}")))
    }

    pub(crate) fn zeroed(bytes: u64) -> Result<Self> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = memfd_create("raycastd-probe", flags).and_then(|file| {
            ftruncate(&file, bytes)?;
            fcntl_add_seals(&file, SealFlags::SHRINK).map(|()| file)
        });
        Self::new(&file.map_err(|error| Error::Driver(format!("cannot make a memfd: {error}")))?)
    }

    pub fn size(&self) -> u64 {
        self.0.len() as u64
    }

    pub(crate) fn pointer(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    /// # Panics
    /// If the mapping does not have `size` bytes from `offset`.
    pub(crate) fn at(&self, offset: u64, size: u64) -> *mut u8 {
        assert!(offset <= self.size() && size <= self.size() - offset, "outside the mapping");
        self.pointer().wrapping_add(offset as usize)
    }
}
