//! Why one attempt at a call failed, sorted by what might cure it.

use std::time::Duration;

use raycastd_proto::MISSING_REGION;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::Error;

#[derive(Debug)]
pub(crate) enum Failure {
    /// The connection broke, for this cause: try a new one.
    Broken(String),
    /// Nothing has come from the daemon for this long: try a new connection, elsewhere if possible.
    Silent(Duration),
    /// Whoever answers cannot work: try a new connection, after at least the pause.
    Unavailable(String, Duration),
    /// The daemon is full: try again after at least the pause.
    Busy(Error, Duration),
    /// The daemon lacks this geometry or these shared regions, and has not started on the call.
    Missing {
        ids: Vec<String>,
        regions: Vec<String>,
    },
    Fatal(Error),
}

impl Failure {
    /// A proxy may have dropped the list of what is missing.
    pub fn lacks_geometry(&self) -> bool {
        matches!(self, Self::Missing { ids, regions } if !ids.is_empty() || regions.is_empty())
    }

    pub fn into_error(self) -> Error {
        match self {
            Self::Broken(cause) => Error::Unavailable(format!("the connection broke: {cause}")),
            Self::Silent(time) => Error::Unavailable(format!("the daemon was silent for {time:?}")),
            Self::Unavailable(message, _) => Error::Unavailable(message),
            Self::Busy(error, _) | Self::Fatal(error) => error,
            Self::Missing { .. } if self.lacks_geometry() => Error::Misrouted,
            Self::Missing { .. } => Error::Unavailable("the daemon lost the shared memory".into()),
        }
    }
}

/// Goes by the code and the details. The message is only for people.
impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let pause =
            status.get_details_retry_info().map(|info| info.retry_delay.unwrap_or_default());
        let message = status.message().to_owned();
        let error = match status.code() {
            Code::NotFound => {
                let (mut ids, mut regions) = (Vec::new(), Vec::new());
                for each in status
                    .get_details_precondition_failure()
                    .into_iter()
                    .flat_map(|all| all.violations)
                {
                    (if each.r#type == MISSING_REGION { &mut regions } else { &mut ids })
                        .push(each.subject);
                }
                return Self::Missing { ids, regions };
            }
            Code::Unavailable | Code::Cancelled | Code::Unknown => {
                return Self::Unavailable(message, pause.unwrap_or_default());
            }
            Code::InvalidArgument | Code::OutOfRange => Error::Invalid(message),
            Code::ResourceExhausted => Error::Exhausted(message),
            Code::Unauthenticated | Code::PermissionDenied => Error::Denied(message),
            Code::DeadlineExceeded => Error::DeadlineExceeded,
            _ => Error::Failed(message),
        };
        match pause {
            Some(pause) => Self::Busy(error, pause),
            None => Self::Fatal(error),
        }
    }
}
