//! Mappings of the memory that the daemon shares with its worker. The crate's only `unsafe`.
#![allow(unsafe_code, reason = "mapping shared memory")]

use std::{
    io,
    ops::{Deref, DerefMut},
    os::fd::OwnedFd,
    slice,
    sync::Arc,
};

use memmap2::{Mmap, MmapOptions, MmapRaw};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};

/// A part of a memfd of this process's own, which no other `Piece` overlaps.
///
/// The worker maps the memfd too. It writes to a piece only while the scheduler owns that piece,
/// and the scheduler never looks inside.
pub struct Piece {
    mapping: Arc<MmapRaw>,
    offset: usize,
    length: usize,
}

impl Piece {
    /// Makes a zeroed memfd of fixed size, and cuts it into pieces of the given lengths.
    pub fn create(name: &str, lengths: &[usize]) -> io::Result<(Arc<OwnedFd>, Vec<Self>)> {
        let total: usize = lengths.iter().sum();
        let file = memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, total as u64)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        let mapping = Arc::new(MmapOptions::new().len(total).map_raw(&file)?);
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
        // covers it, and the worker does not write to it while it can be borrowed (see the type).
        unsafe { slice::from_raw_parts(self.mapping.as_ptr().add(self.offset), self.length) }
    }
}

impl DerefMut for Piece {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and this borrow is the only one of the only piece over the range.
        unsafe {
            slice::from_raw_parts_mut(self.mapping.as_mut_ptr().add(self.offset), self.length)
        }
    }
}

/// In the worker, maps a stored array that the daemon sent.
pub fn map_stored(file: &OwnedFd) -> io::Result<Mmap> {
    // SAFETY: the file comes from `Piece::create`, so it cannot shrink, and the daemon never
    // writes to an array once it is stored.
    unsafe { MmapOptions::new().populate().map(file) }
}
