//! Times and sizes, as flags spell them.

use std::time::Duration;

use bytesize::ByteSize;

/// Parses a duration that is short enough to add to an instant.
pub fn time(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(366 * 24 * 3600);
    let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let valid = (Duration::from_millis(1)..=YEAR).contains(&time);
    valid.then_some(time).ok_or_else(|| "expected a time from 1ms to a year".into())
}

pub fn time_or_zero(text: &str) -> Result<Duration, String> {
    if humantime::parse_duration(text) == Ok(Duration::ZERO) {
        Ok(Duration::ZERO)
    } else {
        time(text)
    }
}

pub fn size<const LEAST: u64>(text: &str) -> Result<u64, String> {
    let ByteSize(bytes) = text.parse()?;
    (bytes >= LEAST)
        .then_some(bytes)
        .ok_or_else(|| format!("expected at least {}", ByteSize(LEAST)))
}
