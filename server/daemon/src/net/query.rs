//! The `Query` call, served without tonic's message buffers.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request, Response, header::CONTENT_TYPE};
use http_body::Frame;
use http_body_util::StreamBody;
use raycastd_proto::{
    framing::{Framed, Messages},
    v1::QueryRequest,
};
use tonic::{
    Status,
    body::Body,
    metadata::{GRPC_CONTENT_TYPE, MetadataValue},
};

use super::body::Admitted;
use crate::{clients::Client, query::Query, state::State};

pub async fn answer(
    state: Arc<State>,
    client: Arc<Client>,
    request: Request<Admitted>,
) -> Result<Response<Body>, Status> {
    let mut query = Query::new(state, client, read(request).await?)?;
    // Holding the headers back lets them leave in one write with a small batch's answer.
    let first = query.next_chunk().await?;
    let rest = stream::unfold(Some(query), async |query| {
        let mut query = query?;
        let chunk = query.next_chunk().await.map_err(Status::from);
        Some(match chunk.and_then(|chunk| chunk.as_ref().map(Framed::new).transpose()) {
            Ok(Some(chunk)) => (chunk.into_frames().map(Ok).collect(), Some(query)),
            Ok(None) => (vec![trailers(&Status::ok(""))], None),
            Err(status) => (vec![trailers(&status)], None),
        })
    });
    let first = first.as_ref().map(Framed::new).transpose()?;
    let first = first.into_iter().flat_map(Framed::into_frames).map(Ok);
    let frames = stream::iter(first).chain(rest.flat_map(stream::iter));
    let mut response = Response::new(Body::new(StreamBody::new(frames)));
    response.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    Ok(response)
}

async fn read(request: Request<Admitted>) -> Result<QueryRequest, Status> {
    if request.headers().get("grpc-encoding").is_some_and(|encoding| encoding != "identity") {
        let mut refusal = Status::unimplemented("compressed messages are not supported");
        let none = MetadataValue::from_static("identity");
        refusal.metadata_mut().insert("grpc-accept-encoding", none);
        return Err(refusal);
    }
    // Admission has refused larger messages, with a better status.
    let mut messages = Messages::new(request.into_body(), usize::MAX);
    match (messages.next().await?, messages.next::<()>().await?) {
        (Some(request), None) => Ok(request),
        _ => Err(Status::internal("a query is one request message")),
    }
}

fn trailers(status: &Status) -> Result<Frame<Bytes>, Status> {
    let mut trailers = HeaderMap::new();
    status.add_header(&mut trailers)?;
    Ok(Frame::trailers(trailers))
}
