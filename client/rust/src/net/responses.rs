//! The answer to a call, read without tonic's message buffers.

use http::{Response, StatusCode};
use prost::Message;
use raycastd_transport::framing::{Messages, ReadError};
use tonic::{Code, Status, body::Body};

use super::{Failure, silence::SilenceWatch};
use crate::error::root_cause;

/// The protocol keeps each message under this.
pub(super) const RESPONSE_BYTES: u32 = 4 << 20;

/// Only OK ends them without a failure.
pub(crate) struct Responses {
    messages: Messages<Body>,
    /// Known from the start if the answer has no messages.
    status: Option<Status>,
    silence: SilenceWatch,
}

impl Responses {
    pub(super) fn new(response: Response<Body>, silence: SilenceWatch) -> Self {
        let (head, body) = response.into_parts();
        let failed = || (head.status != StatusCode::OK).then(|| without_status(head.status));
        let status = Status::from_header_map(&head.headers).or_else(failed);
        Self { status, messages: Messages::new(body, RESPONSE_BYTES as usize), silence }
    }

    pub async fn next<M: Message + Default>(&mut self) -> Result<Option<M>, Failure> {
        if self.status.is_none() {
            match self.silence.unless_silent(self.messages.next()).await? {
                Ok(None) => {}
                Ok(message) => return Ok(message),
                Err(ReadError::Broken(cause)) => return Err(Failure::Broken(root_cause(&cause))),
                Err(ReadError::Malformed(status)) => return Err(status.into()),
            }
        }
        let status =
            self.status.take().or_else(|| Status::from_header_map(self.messages.trailers()));
        let status = status.unwrap_or_else(|| without_status(StatusCode::OK));
        if status.code() == Code::Ok { Ok(None) } else { Err(status.into()) }
    }
}

/// What an answer with no gRPC status amounts to. Only a proxy gives one.
fn without_status(http: StatusCode) -> Status {
    let code = match http.as_u16() {
        400 | 404 => Code::Internal,
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        _ => Code::Unavailable,
    };
    Status::new(code, format!("an answer with HTTP status {http} ended without a gRPC status"))
}
