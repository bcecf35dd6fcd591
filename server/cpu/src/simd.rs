//! The few vector operations that `fearless_simd` lacks.

use fearless_simd::{f32x8, prelude::*, u32x8};

/// The larger of each pair, and `b` where `a` is NaN.
#[inline(always)]
pub fn larger<S: Simd>(a: f32x8<S>, b: f32x8<S>) -> f32x8<S> {
    if cfg!(target_arch = "x86_64") { a.max(b) } else { a.max_precise(b) }
}

/// The smaller of each pair, and `b` where `a` is NaN.
#[inline(always)]
pub fn smaller<S: Simd>(a: f32x8<S>, b: f32x8<S>) -> f32x8<S> {
    if cfg!(target_arch = "x86_64") { a.min(b) } else { a.min_precise(b) }
}

/// The largest magnitude in each lane.
#[inline(always)]
pub fn largest_size<S: Simd>([a, b, c]: [f32x8<S>; 3]) -> f32x8<S> {
    a.abs().max(b.abs()).max(c.abs())
}

/// Lane `i` gets the lane of `values` that the lowest three bits of `lanes[i]` name.
#[inline(always)]
pub fn permuted<S: Simd>(values: u32x8<S>, lanes: u32x8<S>) -> u32x8<S> {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = values.simd.level().as_avx2() {
        use std::arch::x86_64::{__m256i, _mm256_permutevar8x32_epi32};
        fearless_simd::kernel!(
            #[inline(always)]
            fn permute(avx2: Avx2, values: __m256i, lanes: __m256i) -> __m256i {
                _mm256_permutevar8x32_epi32(values, lanes)
            }
        );
        let [from, by] = [values.to_array(), lanes.to_array()];
        let moved: [u32; 8] =
            bytemuck::cast(permute(avx2, bytemuck::cast(from), bytemuck::cast(by)));
        return moved.simd_into(values.simd);
    }
    values.swizzle_dyn(((lanes & 7) * 0x0404_0404 + 0x0302_0100).to_bytes())
}

/// Starts to load `lines` cache lines from `address`, which need not be valid.
#[inline(always)]
#[cfg_attr(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    expect(unsafe_code, reason = "no safe prefetch exists")
)]
pub fn prefetch<T>(address: *const T, lines: usize) {
    for line in 0..lines {
        let address = address.cast::<i8>().wrapping_add(64 * line);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it is only a hint, whatever the address, and every x86-64 processor has it.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: it is only a hint, whatever the address, and changes no register or memory.
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
    }
}
