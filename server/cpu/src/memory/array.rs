//! Zeroed arrays that count against the budget.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::{Advice, MmapMut};
use raycastd_backend::{Error, Result};

use super::budget::{Budget, Reservation};

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// A large one lies in huge pages, since a walk through small ones misses the TLB at most steps.
pub struct Array<T> {
    storage: Storage<T>,
    reservation: Reservation,
}

enum Storage<T> {
    Heap(Vec<T>),
    Pages(MmapMut),
}

impl<T: Pod> Array<T> {
    pub fn zeroed(budget: &Budget, length: usize) -> Result<Self> {
        let bytes = length * size_of::<T>();
        let reservation = budget.reserve(bytes)?;
        let storage = if bytes < HUGE_PAGE_BYTES {
            Storage::Heap(bytemuck::zeroed_vec(length))
        } else {
            let pages = MmapMut::map_anon(bytes).map_err(|error| {
                Error::OutOfMemory(format!("cannot map {bytes} bytes: {error}"))
            })?;
            // A kernel without huge pages refuses, and small ones do too.
            let _ = pages.advise(Advice::HugePage);
            Storage::Pages(pages)
        };
        Ok(Self { storage, reservation })
    }

    pub fn bytes(&self) -> u64 {
        self.reservation.bytes
    }
}

impl<T: Pod> Deref for Array<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match &self.storage {
            Storage::Heap(elements) => elements,
            Storage::Pages(pages) => bytemuck::cast_slice(pages),
        }
    }
}

impl<T: Pod> DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.storage {
            Storage::Heap(elements) => elements,
            Storage::Pages(pages) => bytemuck::cast_slice_mut(pages),
        }
    }
}
