//! Memory for results and chunks. Filling fresh pages takes several times as long as the copy.

use std::sync::{Arc, Mutex, Weak};

use bytemuck::Pod;
use bytes::Bytes;
use rayon::prelude::*;
use rustix::mm::{Advice, madvise};

use crate::{Error, Result, process::lock};

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// Smaller buffers are left to the allocator, which keeps them itself.
const LEAST_SPARE_BYTES: usize = 64 << 10;
/// Enough for a query's chunks in flight.
const MOST_SPARE_BYTES: usize = 64 << 20;

/// An array of results. A formula can describe more rays than there is memory for results.
pub(super) fn zeroed<T: Pod>(length: u64) -> Result<Vec<T>> {
    let array =
        usize::try_from(length).ok().and_then(|length| bytemuck::try_zeroed_vec(length).ok());
    let mut array = array.ok_or_else(|| no_memory(length))?;
    prefer_huge_pages(bytemuck::cast_slice_mut(&mut array));
    Ok(array)
}

pub(super) fn no_memory(results: u64) -> Error {
    Error::Exhausted(format!("there is no memory for {results} results"))
}

/// As NumPy does for its own large arrays. Where the system has none, nothing changes.
fn prefer_huge_pages(bytes: &mut [u8]) {
    let (pages, _) = from_huge_page(bytes).as_chunks_mut::<HUGE_PAGE_BYTES>();
    if !pages.is_empty() {
        #[expect(unsafe_code, reason = "there is no safe way to advise on the heap")]
        // SAFETY: the range is borrowed, and this advice changes none of its content.
        let _ = unsafe {
            madvise(pages.as_mut_ptr().cast(), size_of_val(pages), Advice::LinuxHugepage)
        };
    }
}

/// Brings in the huge pages that start in `bytes`, one a thread, and spoils their content. Threads
/// that first met a page while sharing a copy would each clear one, and keep only the first.
pub(super) fn touch(bytes: &mut [u8]) {
    from_huge_page(bytes).par_chunks_mut(HUGE_PAGE_BYTES).for_each(|page| page[0] = 0);
}

/// The part of `bytes` from the first start of a huge page.
fn from_huge_page(bytes: &mut [u8]) -> &mut [u8] {
    let lead = bytes.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
    bytes.get_mut(lead..).unwrap_or_default()
}

/// The buffers of chunks that have been answered, for the next ones.
#[derive(Default)]
pub(crate) struct Spares(Mutex<Vec<Vec<u8>>>);

/// The first `length` bytes of a buffer that goes back when dropped.
struct Loan {
    buffer: Vec<u8>,
    length: usize,
    home: Weak<Spares>,
}

impl Spares {
    /// `length` bytes, all of which `write` must write.
    pub fn fill(self: &Arc<Self>, length: usize, write: impl FnOnce(&mut [u8])) -> Bytes {
        if length < LEAST_SPARE_BYTES {
            let mut buffer = vec![0; length];
            write(&mut buffer);
            return buffer.into();
        }
        let mut buffer = self.take(length).unwrap_or_else(|| vec![0; length]);
        write(&mut buffer[..length]);
        Bytes::from_owner(Loan { buffer, length, home: Arc::downgrade(self) })
    }

    /// The last one to come back that is large enough, which is the likeliest to be in a cache.
    fn take(&self, length: usize) -> Option<Vec<u8>> {
        let mut spares = lock(&self.0);
        let index = spares.iter().rposition(|spare| spare.len() >= length)?;
        Some(spares.remove(index))
    }

    fn put_back(&self, buffer: Vec<u8>) {
        let mut spares = lock(&self.0);
        spares.push(buffer);
        while spares.iter().map(Vec::len).sum::<usize>() > MOST_SPARE_BYTES {
            spares.remove(0);
        }
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.buffer[..self.length]
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(home) = self.home.upgrade() {
            home.put_back(std::mem::take(&mut self.buffer));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_used_again_only_once_its_last_part_is_dropped() {
        let spares = Arc::<Spares>::default();
        let fill = |length, byte| spares.fill(length, |buffer| buffer.fill(byte));
        let part = fill(1 << 20, 1).slice(..4);
        let (address, other) = (part.as_ptr(), fill(1 << 20, 2));
        assert_eq!(part, [1; 4][..]);
        drop((other, part));
        let again = fill(1 << 19, 3);
        assert_eq!((again.as_ptr(), again.to_vec()), (address, vec![3; 1 << 19]));
    }

    #[test]
    fn spares_are_bounded() {
        let spares = Arc::<Spares>::default();
        drop([(); 40].map(|()| spares.fill(2 << 20, |_| ())));
        assert_eq!(lock(&spares.0).iter().map(Vec::len).sum::<usize>(), MOST_SPARE_BYTES);
    }
}
