//! The `Query` call, served without tonic's message buffers.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response, header::CONTENT_TYPE};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use raycastd_proto::{
    framing::{LEAST_KEPT_BYTES, Messages, REQUEST_FRAME_BYTES, Rope, frame},
    v1::QueryRequest,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::{
    Status,
    metadata::{GRPC_CONTENT_TYPE, MetadataValue},
};

use super::{
    Front,
    answer::{Answer, trailers},
    body::Admitted,
};
use crate::{clients::Client, query::Query};

/// Limits how many of HTTP/2's read buffers requests keep. A request is charged for its own bytes,
/// but the buffer that they lie in may have grown to twice the largest frame.
pub struct ReadBuffers(Arc<Semaphore>);

struct Kept {
    data: Bytes,
    _permit: OwnedSemaphorePermit,
}

impl ReadBuffers {
    pub fn within(bytes: u64) -> Self {
        Self(Arc::new(Semaphore::new((bytes / u64::from(2 * REQUEST_FRAME_BYTES)) as usize)))
    }

    /// `data` where it lies, or past the limit a copy.
    fn keep(&self, data: Bytes) -> Bytes {
        if data.len() < LEAST_KEPT_BYTES {
            return data;
        }
        match self.0.clone().try_acquire_owned() {
            Ok(_permit) => Bytes::from_owner(Kept { data, _permit }),
            Err(_) => Bytes::copy_from_slice(&data),
        }
    }
}

impl AsRef<[u8]> for Kept {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

pub(super) async fn answer(
    front: &Front,
    client: Arc<Client>,
    request: Request<Admitted>,
) -> Result<Response<Answer>, Status> {
    let request = read(&front.read_buffers, request).await?;
    let open_calls = *front.open_calls.borrow();
    let mut query = Query::new(front.state.clone(), client, request, open_calls)?;
    // Holding the headers back lets them leave in one write with a small batch's answer.
    let first = next_frame(&mut query).await?;
    let rest = stream::unfold(Some(query), async |query| {
        let mut query = query?;
        Some(match next_frame(&mut query).await {
            Ok(Some(frame)) => (Ok(frame), Some(query)),
            Ok(None) => (trailers(&Status::ok("")).map(Frame::trailers), None),
            Err(status) => (trailers(&status).map(Frame::trailers), None),
        })
    });
    let frames = stream::iter(first.map(Ok)).chain(rest);
    let mut response = Response::new(Answer::new(StreamBody::new(frames)));
    response.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    Ok(response)
}

async fn read(buffers: &ReadBuffers, request: Request<Admitted>) -> Result<QueryRequest, Status> {
    if request.headers().get("grpc-encoding").is_some_and(|encoding| encoding != "identity") {
        let mut refusal = Status::unimplemented("compressed messages are not supported");
        let accepted = MetadataValue::from_static("identity");
        refusal.metadata_mut().insert("grpc-accept-encoding", accepted);
        return Err(refusal);
    }
    let body = request.into_body().map_frame(|frame| frame.map_data(|data| buffers.keep(data)));
    // Admission has refused larger messages, with a better status.
    let mut messages = Messages::new(body, usize::MAX);
    match (messages.next().await?, messages.has_ended().await?) {
        (Some(request), true) => Ok(request),
        _ => Err(Status::internal("a query is one request message")),
    }
}

async fn next_frame(query: &mut Query) -> Result<Option<Frame<Rope>>, Status> {
    query.next_chunk().await?.map(|chunk| frame(&chunk).map(Frame::data)).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_a_frame_is_copied() {
        let buffers = ReadBuffers::within(2 * u64::from(REQUEST_FRAME_BYTES));
        let data = Bytes::from(vec![7; LEAST_KEPT_BYTES]);
        let in_place = |kept: &Bytes| kept.as_ptr() == data.as_ptr();
        let [first, second] = [(); 2].map(|()| buffers.keep(data.clone()));
        assert!(in_place(&first) && !in_place(&second) && second == data);
        drop(first);
        assert!(in_place(&buffers.keep(data.clone())));
    }
}
