//! A broken rule.

use std::fmt::Display;

pub type Result<T, E = Invalid> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    /// As the protocol names it.
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(field: impl Display, problem: impl Display) -> Self {
        Self { field: field.to_string(), problem: problem.to_string() }
    }
}

/// Refuses `field` unless `valid`.
pub fn require(valid: bool, field: impl Display, problem: impl Display) -> Result<()> {
    if valid { Ok(()) } else { Err(Invalid::new(field, problem)) }
}

/// Refuses the first element of `field` that is infinite or NaN.
pub fn all_finite<T: Copy + Into<f64>>(field: &str, values: &[T]) -> Result<()> {
    let bad = values.iter().position(|&value| !value.into().is_finite());
    bad.map_or(Ok(()), |index| Err(Invalid::new(format_args!("{field}[{index}]"), "not finite")))
}
