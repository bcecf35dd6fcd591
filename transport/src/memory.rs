//! Memory that processes share.
#![expect(unsafe_code, reason = "mapping shared memory")]

use std::{
    io,
    ops::{Deref, DerefMut},
    os::fd::OwnedFd,
    slice,
    sync::Arc,
};

use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};

/// Unmapping this much takes well under a millisecond.
const UNMAP_STEP: usize = 4 << 20;

/// A shared mapping. Unmapping can stall every thread of a process, so this goes in steps.
struct Mapping(MmapRaw);

impl Drop for Mapping {
    fn drop(&mut self) {
        for step in 0..self.0.len() / UNMAP_STEP {
            let advice = UncheckedAdvice::DontNeed;
            // SAFETY: nothing borrows the mapping, and the file keeps its content.
            let _ = unsafe { self.0.unchecked_advise_range(advice, step * UNMAP_STEP, UNMAP_STEP) };
        }
    }
}

/// Zeroed memory whose length is fixed, so that no access to a mapping of it can fault.
fn sealed_memfd(name: &str, length: usize) -> io::Result<OwnedFd> {
    let file = memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    ftruncate(&file, length as u64)?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// A part of a memfd of this process's own, which no other `Piece` overlaps.
///
/// The device writes to the memfd too, so whoever hands out its descriptor must see to it that the
/// device writes only to bytes that nothing else can borrow. In the daemon, the scheduler owns the
/// piece meanwhile and never looks inside. In a client, the query borrows the bytes mutably.
pub struct Piece {
    mapping: Arc<Mapping>,
    offset: usize,
    length: usize,
}

impl Piece {
    /// Makes a zeroed memfd of fixed size, and cuts it into pieces of the given lengths.
    pub fn create(name: &str, lengths: &[usize]) -> io::Result<(Arc<OwnedFd>, Vec<Self>)> {
        let total: usize = lengths.iter().sum();
        let file = sealed_memfd(name, total)?;
        let mapping = Arc::new(Mapping(MmapOptions::new().len(total).map_raw(&file)?));
        let mut end = 0;
        let pieces = lengths.iter().map(|&length| {
            end += length;
            Self { mapping: mapping.clone(), offset: end - length, length }
        });
        Ok((Arc::new(file), pieces.collect()))
    }

    /// Where the piece starts in its memfd.
    pub fn offset(&self) -> u64 {
        self.offset as u64
    }
}

impl Deref for Piece {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the range lies in a live mapping of a file that cannot shrink. No other piece
        // covers it, and the device does not write to bytes that are in use (see the type).
        unsafe { slice::from_raw_parts(self.mapping.0.as_ptr().add(self.offset), self.length) }
    }
}

impl DerefMut for Piece {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and this borrow is the only one of the only piece over the range.
        unsafe {
            slice::from_raw_parts_mut(self.mapping.0.as_mut_ptr().add(self.offset), self.length)
        }
    }
}

/// In the worker, a stored array that the daemon sent.
pub struct Stored(Mapping);

impl Stored {
    /// Pages come as they are read: populating them all would stall the other threads too.
    pub fn map(file: &OwnedFd) -> io::Result<Self> {
        Ok(Self(Mapping(MmapOptions::new().map_raw_read_only(file)?)))
    }
}

impl Deref for Stored {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let Self(Mapping(raw)) = self;
        // SAFETY: the file comes from `Piece::create`, so it cannot shrink, and the daemon never
        // writes to an array once it is stored.
        unsafe { slice::from_raw_parts(raw.as_ptr(), raw.len()) }
    }
}
