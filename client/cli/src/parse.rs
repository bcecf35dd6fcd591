//! The values of flags.

use std::time::Duration;

use glam::DVec3;

/// Flags that are each well formed, but cannot be obeyed. It exits as a malformed flag does.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misuse(pub String);

/// `N` finite numbers joined by commas.
pub fn numbers<const N: usize>(text: &str) -> Result<[f64; N], String> {
    let number = |part: &str| part.trim().parse().ok().filter(|value: &f64| value.is_finite());
    let numbers: Option<Vec<f64>> = text.split(',').map(number).collect();
    let numbers = numbers.and_then(|numbers| numbers.try_into().ok());
    numbers.ok_or_else(|| format!("expected {N} numbers joined by commas"))
}

pub fn number(text: &str) -> Result<f64, String> {
    numbers(text).map(|[value]| value).map_err(|_| "expected a number".into())
}

pub fn not_negative(text: &str) -> Result<f64, String> {
    let value = number(text).ok().filter(|&value| value >= 0.0);
    value.ok_or_else(|| "expected a number, zero or above".into())
}

/// `LOW,HIGH`.
pub fn interval(text: &str) -> Result<[f64; 2], String> {
    let ends = numbers(text).ok().filter(|[low, high]| low < high);
    ends.ok_or_else(|| "expected LOW,HIGH, with LOW the lower".into())
}

/// Any two opposite corners of a box, as its lowest and highest.
pub fn bounds(text: &str) -> Result<[DVec3; 2], String> {
    let values = numbers::<6>(text)?;
    let (one, other) = (DVec3::from_slice(&values), DVec3::from_slice(&values[3..]));
    Ok([one.min(other), one.max(other)])
}

pub fn point(text: &str) -> Result<DVec3, String> {
    numbers(text).map(DVec3::from_array)
}

/// An axis, such as `z` or `-y`, or a vector; normalised.
pub fn direction(text: &str) -> Result<DVec3, String> {
    let (sign, axis) = text.strip_prefix('-').map_or((1.0, text), |axis| (-1.0, axis));
    let vector = match ["x", "y", "z"].iter().position(|name| axis.eq_ignore_ascii_case(name)) {
        Some(axis) => Some(sign * DVec3::AXES[axis]),
        None => point(text).ok().and_then(DVec3::try_normalize),
    };
    vector.ok_or_else(|| "expected x, y, z or three numbers that are not all zero".into())
}

pub fn positive(text: &str) -> Result<f64, String> {
    let value = numbers(text).ok().filter(|&[value]| value > 0.0);
    value.map(|[value]| value).ok_or_else(|| "expected a number above zero".into())
}

pub fn field_of_view(text: &str) -> Result<f64, String> {
    let degrees = positive(text).ok().filter(|&degrees| degrees < 180.0);
    degrees.ok_or_else(|| "expected degrees between 0 and 180".into())
}

/// `LOW,HIGH`, in degrees above the horizon.
pub fn elevations(text: &str) -> Result<[f64; 2], String> {
    let degrees =
        numbers(text).ok().filter(|ends: &[f64; 2]| ends.iter().all(|end| end.abs() <= 90.0));
    degrees.ok_or_else(|| "expected LOW,HIGH in degrees from -90 to 90".into())
}

/// `WIDTHxHEIGHT`.
pub fn size(text: &str) -> Result<[u32; 2], String> {
    const MOST: u32 = 16_384;
    let side = |text: &str| text.trim().parse().ok().filter(|side| (1..=MOST).contains(side));
    let sides = text.split_once(['x', 'X', '×']).and_then(|(w, h)| Some([side(w)?, side(h)?]));
    sides.ok_or_else(|| format!("expected WIDTHxHEIGHT, each from 1 to {MOST}"))
}

/// A whole number above zero, which may end in k or M for thousands or millions.
pub fn count(text: &str) -> Result<usize, String> {
    let (digits, scale) = match text.strip_suffix(['k', 'K']) {
        Some(digits) => (digits, 1_000),
        None => text.strip_suffix('M').map_or((text, 1), |digits| (digits, 1_000_000)),
    };
    let count = digits.parse().ok().and_then(|count: usize| count.checked_mul(scale));
    count.filter(|&count| count > 0).ok_or_else(|| "expected a count such as 500, 10k or 4M".into())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let duration =
        humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && *time <= YEAR);
    duration.ok_or_else(|| "expected a time such as 500ms, 10s or 2m".into())
}
