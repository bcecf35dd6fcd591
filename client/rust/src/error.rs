//! What can go wrong, sorted by what the caller can do about it.

use raycastd_model::Invalid;
use tonic::Status;

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Retries that could have helped have already been made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument is wrong. The message names it.
    #[error("{0}")]
    Invalid(String),
    /// The daemon cannot be reached, or has no working device.
    #[error("{0}")]
    Unavailable(String),
    /// The call is past a limit, which the message names.
    #[error("{0}")]
    Exhausted(String),
    /// The daemon refused the caller.
    #[error("{0}")]
    Denied(String),
    /// The call ran past its [`timeout`](crate::Call::timeout).
    #[error("the call ran past its deadline")]
    DeadlineExceeded,
    /// Uploads do not reach the daemon that answers the queries.
    #[error(
        "the geometry was uploaded again and again, yet the daemon that answers does not have it; \
         if a proxy is in between, it must send all calls of a connection to one daemon: balance \
         by connection, or hash on the raycastd-route header"
    )]
    Misrouted,
    /// A private daemon did not start.
    #[error("{0}")]
    Start(String),
    /// The daemon could not do the work, and would fail at it again.
    #[error("{0}")]
    Failed(String),
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid.to_string())
    }
}

impl Error {
    /// The daemon's answer breaks the protocol.
    pub(crate) fn malformed(what: &str) -> Self {
        Self::Failed(format!("the daemon's answer is malformed: {what}"))
    }
}

/// The last error of a chain; the ones before it only say "transport error".
pub(crate) fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error
        .downcast_ref()
        .map_or_else(|| error.to_string(), |status: &Status| status.message().into())
}
