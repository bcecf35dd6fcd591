//! Memory for results. Filling fresh pages takes several times as long as the copy.

use bytemuck::Pod;
use rayon::prelude::*;
use rustix::mm::{Advice, madvise};

use super::array::in_parallel;
use crate::{Error, Result};

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// An array for that many `results`. A formula can describe more rays than there is memory for
/// results.
pub(super) fn zeroed<T: Pod>(length: u64, results: u64) -> Result<Vec<T>> {
    let array =
        usize::try_from(length).ok().and_then(|length| bytemuck::try_zeroed_vec(length).ok());
    let mut array = array
        .ok_or_else(|| Error::Exhausted(format!("there is no memory for {results} results")))?;
    prefer_huge_pages(bytemuck::cast_slice_mut(&mut array));
    Ok(array)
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
    let (bytes, touch) = (from_huge_page(bytes), |page: &mut [u8]| page[0] = 0);
    match in_parallel(bytes.len()) {
        true => bytes.par_chunks_mut(HUGE_PAGE_BYTES).for_each(touch),
        false => bytes.chunks_mut(HUGE_PAGE_BYTES).for_each(touch),
    }
}

/// The part of `bytes` from the first start of a huge page.
fn from_huge_page(bytes: &mut [u8]) -> &mut [u8] {
    let lead = bytes.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
    bytes.get_mut(lead..).unwrap_or_default()
}
