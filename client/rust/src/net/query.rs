//! The `Query` call, made without tonic's message buffers.

use http::{
    HeaderValue, Request, StatusCode, Version,
    header::{CONTENT_TYPE, TE},
};
use http_body_util::BodyExt;
use raycastd_proto::{
    framing::{Messages, QUERY_PATH},
    v1::QueryResponse,
};
use tonic::{Code, Status, body::Body, metadata::GRPC_CONTENT_TYPE};
use tower::ServiceExt;

use super::Connection;

/// The protocol keeps each chunk under this.
pub(super) const RESPONSE_BYTES: u32 = 4 << 20;

/// The responses to a request. Only OK ends them without an error.
pub(crate) struct Responses {
    messages: Messages<Body>,
    /// Known from the start if the answer has no messages.
    status: Option<Status>,
}

impl Connection {
    pub async fn query(&self, request: Body) -> Result<Responses, Status> {
        let request = Request::post(QUERY_PATH)
            .version(Version::HTTP_2)
            .header(TE, HeaderValue::from_static("trailers"))
            .header(CONTENT_TYPE, GRPC_CONTENT_TYPE)
            .body(request)
            .map_err(broken)?;
        let (head, body) =
            self.service.clone().oneshot(request).await.map_err(broken)?.into_parts();
        let failed = || (head.status != StatusCode::OK).then(|| without_status(head.status));
        Ok(Responses {
            status: Status::from_header_map(&head.headers).or_else(failed),
            messages: Messages::new(Body::new(body.map_err(broken)), RESPONSE_BYTES as usize),
        })
    }
}

impl Responses {
    pub async fn next(&mut self) -> Result<Option<QueryResponse>, Status> {
        if self.status.is_none()
            && let Some(response) = self.messages.next().await?
        {
            return Ok(Some(response));
        }
        let status =
            self.status.take().or_else(|| Status::from_header_map(self.messages.trailers()));
        let status = status.unwrap_or_else(|| without_status(StatusCode::OK));
        if status.code() == Code::Ok { Ok(None) } else { Err(status) }
    }
}

fn broken(error: impl std::error::Error + Send + Sync + 'static) -> Status {
    Status::from_error(error.into())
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
