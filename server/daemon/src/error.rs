//! Why a call fails, and the gRPC status that says so.

use std::{fmt::Display, io, time::Duration};

use raycastd_model::Invalid;
use raycastd_proto::{MISSING_GEOMETRY, MISSING_REGION};
use tokio::task::JoinError;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Details travel in trailers, which stock clients and proxies refuse above 8 KiB.
const MAX_LISTED: usize = 64;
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
    #[error("the bearer token is missing or wrong")]
    Unauthenticated,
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
                details.add_bad_request_violation(field, problem);
                Code::InvalidArgument
            }
            Error::Exhausted { limit, problem, wait } => {
                details.add_quota_failure_violation(*limit, problem);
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
            Error::Unauthenticated => Code::Unauthenticated,
            Error::FaultsOff => Code::PermissionDenied,
        };
        Status::with_error_details(code, error.to_string(), details)
    }
}

/// The start of a name that a caller chose.
pub fn clip(name: &str) -> &str {
    let end = (0..=MAX_NAME_BYTES.min(name.len())).rfind(|&end| name.is_char_boundary(end));
    &name[..end.unwrap_or(0)]
}

fn list(names: &[String]) -> String {
    let first = clip(names.first().map_or("", String::as_str));
    match names.len() {
        0 | 1 => format!("{first:?}"),
        count => format!("{first:?} and {} more", count - 1),
    }
}
