//! Sorting leaves by Morton code.

use raycastd_backend::Result;
use raycastd_gpu::{Groups, Span};
use raycastd_kernels::{
    MORTON_KEYS, SORT_COUNT, SORT_SCAN, SORT_SCATTER,
    constants::{GRID_BITS, NONE, SORT_RADIX, SORT_TILE, WORD_AXIS_BITS},
    layout::{Survey, from_ordered_bits},
    params::{MortonParams, SortParams},
};
use raycastd_model::Preset;

use super::builder::Builder;

const DIGIT_BITS: u32 = SORT_RADIX.ilog2();
const WORD_BITS: u32 = 3 * WORD_AXIS_BITS;
/// A word's key also has the first bits of the next word.
const KEY_BITS: u32 = u32::BITS;
const LEAST_BITS: u32 = 16;
/// One leaf in this many may be far smaller than a cell of the grid.
const UNRESOLVED_SHARE: u32 = 64;

/// How many leaves may share a cell, on average. Their order within it is arbitrary: with 64,
/// rays visit a tenth more nodes.
fn most_crowding(preset: Preset) -> f64 {
    if preset == Preset::Fast { 32.0 } else { 8.0 }
}

/// How many leading bits of the codes to sort by: the fewest whose cells are not crowded. So a
/// dense object in a vast scene gets long codes, and other scenes do not pay for them.
fn code_bits(survey: &Survey, count: u32, preset: Preset) -> u32 {
    let half_side = |axis: usize| {
        0.5 * from_ordered_bits(survey.high[axis]) - 0.5 * from_ordered_bits(!survey.low[axis])
    };
    let whole = half_side(0).max(half_side(1)).max(half_side(2)).to_bits() >> 23 & 255;
    // The mean number of leaves of each leaf's size that would tile a side of the whole.
    let (mut skipped, mut crowding) = (survey.live_faces / UNRESOLVED_SHARE, 0.0);
    for (exponent, &leaves) in (0..).zip(&survey.sizes) {
        let share = f64::from(leaves.saturating_sub(skipped)) / f64::from(survey.live_faces);
        crowding += share * 4f64.powi(whole as i32 + 1 - exponent);
        skipped = skipped.saturating_sub(leaves);
    }
    // Three bits quarter that. Leaves that overlap, as long ones do, crowd by their number.
    let crowding = crowding.max(count.into()) / most_crowding(preset);
    ((1.5 * crowding.log2()).ceil() as u32).clamp(LEAST_BITS, 3 * GRID_BITS)
}

/// Gives the (key, leaf) pairs in order.
pub(super) fn sort(
    builder: &mut Builder,
    survey: &Survey,
    leaves: &Span,
    count: u32,
    group_count: u32,
    preset: Preset,
) -> Result<Span> {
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
    let words = (bits - (KEY_BITS - WORD_BITS)).div_ceil(WORD_BITS);
    let unsorted_bits = KEY_BITS - (bits - (words - 1) * WORD_BITS).next_multiple_of(DIGIT_BITS);
    for word in (0..words).rev().chain((group_count > 0).then_some(NONE)) {
        let is_last = word == words - 1;
        builder.pass(&MORTON_KEYS, count, |access, survey| MortonParams {
            survey: access.read(survey),
            leaves: access.read(leaves),
            pairs: access.write(&pairs),
            count,
            word,
            is_ordered: u32::from(!is_last),
            padding: 0,
        })?;
        let lowest = if is_last { unsorted_bits } else { 0 };
        let end = if word == NONE { group_count.next_power_of_two().ilog2() } else { KEY_BITS };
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
    Ok(pairs)
}
