//! The `Query` call, made without tonic's message buffers.

use http::{
    HeaderValue, Request, StatusCode, Version,
    header::{CONTENT_TYPE, TE},
};
use http_body_util::BodyExt;
use raycastd_proto::{
    framing::{Messages, Pieces, QUERY_PATH, frame},
    v1::{QueryRequest, QueryResponse},
};
use tonic::{Code, Status, body::Body, metadata::GRPC_CONTENT_TYPE};
use tower::ServiceExt;

use super::Connection;

/// The protocol keeps each chunk under this.
pub(super) const RESPONSE_BYTES: u32 = 4 << 20;

impl Connection {
    /// Every response to a request that ends with OK.
    pub async fn query(&self, request: QueryRequest) -> Result<Vec<QueryResponse>, Status> {
        let request = Request::post(QUERY_PATH)
            .version(Version::HTTP_2)
            .header(TE, HeaderValue::from_static("trailers"))
            .header(CONTENT_TYPE, GRPC_CONTENT_TYPE)
            .body(Body::new(Pieces::from(frame(&request)?)))
            .map_err(broken)?;
        let (head, body) =
            self.service.clone().oneshot(request).await.map_err(broken)?.into_parts();
        let mut responses = Vec::new();
        let mut status = Status::from_header_map(&head.headers);
        if status.is_none() && head.status == StatusCode::OK {
            let mut messages = Messages::new(body.map_err(broken), RESPONSE_BYTES as usize);
            while let Some(response) = messages.next().await? {
                responses.push(response);
            }
            status = Status::from_header_map(messages.trailers());
        }
        let status = status.unwrap_or_else(|| without_status(head.status));
        if status.code() == Code::Ok { Ok(responses) } else { Err(status) }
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
