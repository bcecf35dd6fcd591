//! Sorting leaves by Morton code.

use raycastd_backend::Result;
use raycastd_gpu::{Access, Groups, Span};
use raycastd_kernels::{
    MORTON_KEYS, MORTON_PREFIXES, SORT_COUNT, SORT_SCAN, SORT_SCATTER,
    constants::{GRID_BITS, NONE, SORT_RADIX, SORT_TILE, WORD_AXIS_BITS},
    layout::{LEAF_BYTES, Survey, from_ordered_bits},
    params::{MortonParams, SortParams},
};
use raycastd_model::Preset;

use super::builder::Builder;

const DIGIT_BITS: u32 = SORT_RADIX.ilog2();
const WORD_BITS: u32 = 3 * WORD_AXIS_BITS;
/// One leaf in this many may be smaller than a cell of the grid.
const UNRESOLVED_SHARE: u32 = 64;
/// A second word of the codes adds a sixth to a small build. The fast preset does not sort by it
/// for the sake of small leaves, unless they need over this many more bits of each axis.
const FAST_SHORTFALL: u32 = 5;

pub(super) struct Sorted {
    pub leaves: Span,
    /// For each leaf, how many leading bits its code shares with the next one's.
    pub prefixes: Span,
    /// A cluster for each leaf.
    pub clusters: Span,
}

/// How many leading bits of the codes to sort by: enough for cells as small as nearly all leaves.
/// So a dense object in a vast scene gets long codes, and other scenes do not pay for them.
fn code_bits(survey: &Survey, count: u32, preset: Preset) -> u32 {
    let half_side = |axis: usize| {
        0.5 * from_ordered_bits(survey.high[axis]) - 0.5 * from_ordered_bits(!survey.low[axis])
    };
    let whole = half_side(0).max(half_side(1)).max(half_side(2)).to_bits() >> 23 & 255;
    let mut smaller = 0;
    let small = survey.sizes.iter().take_while(|&&leaves| {
        smaller += leaves;
        smaller <= survey.live_faces / UNRESOLVED_SHARE
    });
    let mut by_size = (whole + 2).saturating_sub(small.count() as u32);
    if preset == Preset::Fast && by_size <= WORD_AXIS_BITS + FAST_SHORTFALL {
        by_size = by_size.min(WORD_AXIS_BITS);
    }
    3 * by_size.max(count.ilog2() / 2 + 1).min(GRID_BITS)
}

pub(super) fn sort(
    builder: &mut Builder,
    survey: &Survey,
    leaves: &Span,
    count: u32,
    group_count: u32,
    preset: Preset,
) -> Result<Sorted> {
    let (mut pairs, mut spare) = (builder.array(count, 8)?, builder.array(count, 8)?);
    let tiles = count.div_ceil(SORT_TILE);
    let counts = builder.array((tiles + 1) * SORT_RADIX, 4)?;
    let steps = [
        (builder.gpu.pipelines.get(&SORT_COUNT, &[])?, tiles),
        (builder.gpu.pipelines.get(&SORT_SCAN, &[])?, SORT_RADIX),
        (
            builder
                .gpu
                .pipelines
                .get(&SORT_SCATTER, &[builder.gpu.capabilities.device.software.into()])?,
            tiles,
        ),
    ];

    // The last word is sorted only by as many whole digits as are needed.
    let bits = code_bits(survey, count, preset);
    let words = bits.div_ceil(WORD_BITS);
    let last_digits = (bits - (words - 1) * WORD_BITS).div_ceil(DIGIT_BITS);
    let unsorted_bits = WORD_BITS.saturating_sub(last_digits * DIGIT_BITS);
    let morton = |access: &mut Access, survey: &Span| MortonParams {
        survey: access.read(survey),
        leaves: access.read(leaves),
        count,
        sorted_bits: words * WORD_BITS - unsorted_bits,
        has_groups: (group_count > 0).into(),
        ..MortonParams::default()
    };
    for word in (0..words).rev().chain((group_count > 0).then_some(NONE)) {
        let is_last = word == words - 1;
        builder.pass(&MORTON_KEYS, count, |access, survey| MortonParams {
            pairs: access.write(&pairs),
            word,
            is_ordered: u32::from(!is_last),
            ..morton(access, survey)
        })?;
        let lowest = if is_last { unsorted_bits } else { 0 };
        let end = if word == NONE { group_count.next_power_of_two().ilog2() } else { WORD_BITS };
        for shift in (lowest..end).step_by(DIGIT_BITS as usize) {
            for (pipeline, groups) in &steps {
                builder.list.dispatch(pipeline, Groups::Count(*groups), |access| SortParams {
                    from: access.read(&pairs),
                    to: access.write(&spare),
                    counts: access.write(&counts),
                    count,
                    shift,
                });
            }
            std::mem::swap(&mut pairs, &mut spare);
        }
    }

    let sorted = Sorted {
        leaves: builder.array(count, LEAF_BYTES)?,
        prefixes: builder.array(count, 4)?,
        clusters: spare,
    };
    builder.pass(&MORTON_PREFIXES, count, |access, survey| MortonParams {
        pairs: access.read(&pairs),
        sorted_leaves: access.write(&sorted.leaves),
        prefixes: access.write(&sorted.prefixes),
        clusters: access.write(&sorted.clusters),
        ..morton(access, survey)
    })?;
    Ok(sorted)
}
