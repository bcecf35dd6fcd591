//! The colours that stand for values.

use std::f64::consts::TAU;

use colorous::{RED_BLUE, VIRIDIS};

/// sRGB.
pub type Colour = [u8; 3];

/// From dark violet at `low` to yellow at `high`. Values beyond an end have that end's colour.
pub fn rising(values: &[f32], [low, high]: [f64; 2]) -> Vec<Colour> {
    let share = |value: f32| (f64::from(value) - low) / (high - low).max(f64::MIN_POSITIVE);
    values.iter().map(|&value| VIRIDIS.eval_continuous(share(value)).into_array()).collect()
}

/// Blue at the least value, white at zero and red at the greatest.
pub fn signed(values: &[f32]) -> Vec<Colour> {
    let [least, greatest] = range(values);
    let colour = |value: f32| {
        let end = if value < 0.0 { -least } else { greatest };
        let share = f64::from(value) / end.max(f64::MIN_POSITIVE);
        RED_BLUE.eval_continuous(0.5 - 0.5 * share).into_array()
    };
    values.iter().copied().map(colour).collect()
}

/// A colour for each number. Hues step by the golden ratio, so near numbers look unlike.
pub fn distinct(number: i32) -> Colour {
    let hue = f64::from(number) * 0.618_033_988_749_895;
    let middle = [160.0, 130.0, 175.0][number.rem_euclid(3) as usize];
    [0.0, 1.0, 2.0].map(|third| (middle + 80.0 * (TAU * (hue - third / 3.0)).cos()) as u8)
}

/// The least and the greatest value. NaN is passed over.
pub fn range(values: &[f32]) -> [f64; 2] {
    let ends = [f64::INFINITY, f64::NEG_INFINITY];
    values.iter().fold(ends, |[low, high], &value| [low.min(value.into()), high.max(value.into())])
}
