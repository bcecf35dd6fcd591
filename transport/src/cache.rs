//! Copies that work with the processor's caches.
//!
//! A batch is far larger than the caches, and a plain copy of it spends most of its time waiting
//! for single lines. These ask for many lines ahead, and write without reading first. That takes
//! x86-64 with AVX; elsewhere they are plain copies.

const LINE_BYTES: usize = 64;
const PAGE_BYTES: usize = 4096;
/// What to [`fetch`] at a time: enough pages to keep all of a core's requests to memory under way.
pub const BLOCK_BYTES: usize = 8 * PAGE_BYTES;

/// Starts bringing a block into this core's cache. It goes through the pages side by side, since
/// the hardware looks ahead within a page but not across them.
pub fn fetch(block: &[u8]) {
    for line in (0..PAGE_BYTES.min(block.len())).step_by(LINE_BYTES) {
        block[line..].iter().step_by(PAGE_BYTES).for_each(|byte| arch::prefetch(byte));
    }
}

/// Copies from memory that is in no cache, for this thread to use next.
pub fn copy_in(source: &[u8], target: &mut [u8]) {
    arch::copy::<true, false>(source, target);
}

/// Copies what this thread has just received to memory that it is done with.
pub fn copy_out(source: &[u8], target: &mut [u8]) {
    arch::copy::<false, true>(source, target);
}

/// Copies from memory that is in no cache to memory that this thread is done with.
pub fn copy_through(source: &[u8], target: &mut [u8]) {
    arch::copy::<true, true>(source, target);
}

#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "these instructions have no safe form")]
mod arch {
    use std::arch::x86_64::{__m256i, _MM_HINT_T1, _mm_prefetch, _mm_sfence, _mm256_stream_si256};

    use super::{BLOCK_BYTES, LINE_BYTES, PAGE_BYTES};

    /// Less than this is likely to be in a cache, and worth leaving there.
    const LEAST_BYTES: usize = 128 << 10;
    const PAGES: usize = BLOCK_BYTES / PAGE_BYTES;

    pub fn prefetch(byte: *const u8) {
        // SAFETY: it is only a hint, whatever the address, and every x86-64 processor has it.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(byte.cast()) }
    }

    pub fn copy<const FETCHES: bool, const STREAMS: bool>(source: &[u8], target: &mut [u8]) {
        assert_eq!(source.len(), target.len());
        if source.len() < LEAST_BYTES || !is_x86_feature_detected!("avx") {
            return target.copy_from_slice(source);
        }
        let lead = target.as_ptr().addr().wrapping_neg() % LINE_BYTES;
        target[..lead].copy_from_slice(&source[..lead]);
        let (source, source_rest) = source[lead..].as_chunks();
        let (target, target_rest) = target[lead..].as_chunks_mut::<LINE_BYTES>();
        target_rest.copy_from_slice(source_rest);
        // SAFETY: the processor has AVX.
        unsafe { copy_lines::<FETCHES, STREAMS>(source, bytemuck::cast_slice_mut(target)) }
    }

    #[target_feature(enable = "avx")]
    fn copy_lines<const FETCHES: bool, const STREAMS: bool>(
        source: &[[u8; LINE_BYTES]],
        target: &mut [[__m256i; 2]],
    ) {
        for (index, (source, target)) in source.iter().zip(target).enumerate() {
            if FETCHES {
                // A line of the next block, in the order of `fetch`.
                let line = index % (BLOCK_BYTES / LINE_BYTES);
                let next_block = source.as_ptr().wrapping_add(BLOCK_BYTES - line * LINE_BYTES);
                let offset = line % PAGES * PAGE_BYTES + line / PAGES * LINE_BYTES;
                prefetch(next_block.wrapping_add(offset));
            }
            for (target, half) in target.iter_mut().zip(bytemuck::cast::<_, [__m256i; 2]>(*source))
            {
                match STREAMS {
                    // SAFETY: the target is borrowed, and nothing else touches it before the fence.
                    true => unsafe { _mm256_stream_si256(target, half) },
                    false => *target = half,
                }
            }
        }
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod arch {
    pub fn prefetch(_: *const u8) {}

    pub fn copy<const FETCHES: bool, const STREAMS: bool>(source: &[u8], target: &mut [u8]) {
        target.copy_from_slice(source);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_are_exact_at_any_alignment_and_touch_nothing_else() {
        let bytes: Vec<u8> = (0..200_000).map(|index| (index % 251) as u8 + 1).collect();
        for copy in [copy_in, copy_out, copy_through] {
            for start in 0..=LINE_BYTES {
                for length in [0, 1, 5000, 1 << 17, 170_000 + 7 * start] {
                    let (source, mut room) = (&bytes[3..3 + length], vec![0; bytes.len()]);
                    copy(source, &mut room[start..start + length]);
                    assert!(room[start..start + length] == *source);
                    assert!(room[..start].iter().chain(&room[start + length..]).all(|&b| b == 0));
                }
            }
        }
    }
}
