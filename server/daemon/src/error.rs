//! Why a call fails, and the gRPC status that says so.

use std::{fmt::Display, io, time::Duration};

use raycastd_model::Invalid;
use raycastd_proto::{MISSING_GEOMETRY, MISSING_REGION};
use tokio::task::JoinError;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A status travels in headers, of which nginx takes 4 KiB. This many ids fit, with a message.
const MAX_LISTED: usize = 32;
/// A message is there three times, once with three bytes for each of its own.
const MAX_MESSAGE_BYTES: usize = 512;
/// Enough for any id that the daemon gives out.
const MAX_NAME_BYTES: usize = 64;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("unknown geometry {}: upload it again", list(.0))]
    MissingGeometry(Vec<String>),
    #[error("unknown shared region {}: attach it again", list(.0))]
    MissingRegion(Vec<String>),
    /// `limit` is a flag's name. `wait` is set where trying again later may help.
    #[error("{problem} (--{limit})")]
    Exhausted { limit: &'static str, problem: String, wait: Option<Duration> },
    #[error("{0}")]
    Unavailable(String),
    #[error("this work keeps taking the device down when run alone: {0}")]
    BreaksDevice(String),
    #[error("the deadline passed")]
    Deadline,
    #[error("the call stalled for longer than --idle-timeout")]
    Stalled,
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("fault injection is off (--allow-faults)")]
    FaultsOff,
    #[error("{0}")]
    Internal(String),
}

impl Error {
    pub fn invalid(field: impl Display, problem: impl Display) -> Self {
        Invalid::new(field, problem).into()
    }

    /// A limit that waiting will not lift.
    pub fn too_large(limit: &'static str, problem: impl Display) -> Self {
        Self::Exhausted { limit, problem: problem.to_string(), wait: None }
    }

    pub fn stopping() -> Self {
        Self::Unavailable("the daemon is stopping".into())
    }
}

/// Refuses `field` unless `valid`.
pub fn require(valid: bool, field: impl Display, problem: impl Display) -> Result<()> {
    Ok(raycastd_model::require(valid, field, problem)?)
}

impl From<io::Error> for Error {
    /// The system is out of memory or descriptors, which may pass.
    fn from(error: io::Error) -> Self {
        Self::Unavailable(format!("the host is short of resources: {error}"))
    }
}

impl From<JoinError> for Error {
    fn from(error: JoinError) -> Self {
        if error.is_cancelled() { Self::stopping() } else { Self::Internal(error.to_string()) }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let mut details = ErrorDetails::new();
        let mut missing = |kind: &str, names: &[String]| {
            for name in names.iter().take(MAX_LISTED) {
                details.add_precondition_failure_violation(kind, clip(name), "");
            }
            Code::NotFound
        };
        let code = match &error {
            Error::MissingGeometry(ids) => missing(MISSING_GEOMETRY, ids),
            Error::MissingRegion(names) => missing(MISSING_REGION, names),
            Error::Invalid(Invalid { field, problem }) => {
                details
                    .add_bad_request_violation(clip(field), start_of(problem, MAX_MESSAGE_BYTES));
                Code::InvalidArgument
            }
            Error::Exhausted { limit, problem, wait } => {
                details.add_quota_failure_violation(*limit, start_of(problem, MAX_MESSAGE_BYTES));
                if wait.is_some() {
                    details.set_retry_info(*wait);
                }
                Code::ResourceExhausted
            }
            Error::Unavailable(_) | Error::Stalled => {
                details.set_retry_info(Some(Duration::from_millis(250)));
                Code::Unavailable
            }
            Error::BreaksDevice(..) | Error::Internal(_) => Code::Internal,
            Error::Deadline => Code::DeadlineExceeded,
            Error::Unauthenticated(_) => Code::Unauthenticated,
            Error::FaultsOff => Code::PermissionDenied,
        };
        Status::with_error_details(code, start_of(&error.to_string(), MAX_MESSAGE_BYTES), details)
    }
}

/// The start of a name that a caller chose.
pub fn clip(name: &str) -> &str {
    start_of(name, MAX_NAME_BYTES)
}

fn start_of(text: &str, bytes: usize) -> &str {
    let end = (0..=bytes.min(text.len())).rfind(|&end| text.is_char_boundary(end));
    &text[..end.unwrap_or(0)]
}

fn list(names: &[String]) -> String {
    // Any other character would grow in the header.
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
    let first = clip(names.first().map_or("", String::as_str)).replace(|c| !is_plain(c), "_");
    match names.len() {
        0 | 1 => format!("{first:?}"),
        count => format!("{first:?} and {} more", count - 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_status_fits_a_proxys_header_buffer() {
        let names = |character: &str| vec![character.repeat(1000); 1000];
        let long = "é".repeat(10_000);
        for error in [
            Error::MissingGeometry(names("a")),
            Error::MissingGeometry(names("\u{1}")),
            Error::MissingRegion(names("é")),
            Error::invalid(&long, &long),
            Error::too_large("host-memory", &long),
            Error::Unavailable(long.clone()),
        ] {
            let mut headers = http::HeaderMap::new();
            Status::from(error).add_header(&mut headers).unwrap();
            let bytes: usize =
                headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
            // The rest is for the other headers, and their framing.
            assert!(bytes < 3900, "{bytes} bytes in {headers:?}");
        }
    }
}
