//! An uploaded array, in a form that the worker can be handed without a copy on this side.

use std::{mem, os::fd::OwnedFd, sync::Arc};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use raycastd_transport::memory::Piece;
use tokio::runtime::Handle;

use crate::{
    budget::Charge,
    error::{Error, Result, require},
};

/// Arrays from this size up get a memfd. Smaller ones would use up descriptors, and are quick to
/// send through the worker's socket.
const MEMFD_BYTES: usize = 1 << 20;
/// Unmapping this much takes about a millisecond.
const SLOW_TO_FREE_BYTES: usize = 8 << 20;

pub struct Array {
    storage: Storage,
    length: usize,
    _charge: Charge,
}

enum Storage {
    /// Words, for the alignment of every element type.
    Heap(Vec<u64>),
    Memfd(Arc<OwnedFd>, Piece),
}

impl Array {
    pub fn bytes(&self) -> &[u8] {
        match &self.storage {
            Storage::Heap(words) => &cast_slice(words)[..self.length],
            Storage::Memfd(_, piece) => piece,
        }
    }

    /// The elements, whose size the length must be a multiple of.
    pub fn elements<T: Pod>(&self) -> &[T] {
        cast_slice(self.bytes())
    }

    pub fn elements_mut<T: Pod>(&mut self) -> &mut [T] {
        cast_slice_mut(match &mut self.storage {
            Storage::Heap(words) => &mut cast_slice_mut::<_, u8>(words)[..self.length],
            Storage::Memfd(_, piece) => piece,
        })
    }

    pub fn file(&self) -> Option<&Arc<OwnedFd>> {
        match &self.storage {
            Storage::Heap(_) => None,
            Storage::Memfd(file, _) => Some(file),
        }
    }
}

impl Drop for Array {
    /// The last owner may be the scheduler, or a thread that serves other clients' connections.
    fn drop(&mut self) {
        if self.length >= SLOW_TO_FREE_BYTES
            && let Ok(runtime) = Handle::try_current()
        {
            let storage = mem::replace(&mut self.storage, Storage::Heap(Vec::new()));
            runtime.spawn_blocking(move || drop(storage));
        }
    }
}

/// An array that is arriving in parts.
pub struct PartialArray {
    field: &'static str,
    array: Array,
    received: usize,
}

impl PartialArray {
    /// Expects as many bytes as `charge` covers.
    pub fn new(field: &'static str, charge: Charge) -> Result<Self> {
        let length = charge.bytes() as usize;
        let storage = if length < MEMFD_BYTES {
            Storage::Heap(vec![0; length.div_ceil(8)])
        } else {
            let (file, mut pieces) = Piece::create("raycastd-geometry", &[length])?;
            Storage::Memfd(file, pieces.remove(0))
        };
        Ok(Self { field, array: Array { storage, length, _charge: charge }, received: 0 })
    }

    pub fn append(&mut self, part: &[u8]) -> Result<()> {
        let (start, length) = (self.received, self.array.length);
        let Some(room) = self.array.elements_mut::<u8>().get_mut(start..start + part.len()) else {
            let problem = format!("more than the {length} bytes that the header announced");
            return Err(Error::invalid(self.field, problem));
        };
        room.copy_from_slice(part);
        self.received += part.len();
        Ok(())
    }

    pub fn finish(self) -> Result<Array> {
        let (received, length) = (self.received, self.array.length);
        let problem = format_args!("the upload ended after {received} of {length} bytes");
        require(received == length, self.field, problem)?;
        Ok(self.array)
    }
}
