//! The `Query` call, served without tonic's message buffers.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http::{Request, Response, header::CONTENT_TYPE};
use http_body::Frame;
use http_body_util::StreamBody;
use raycastd_transport::framing::{Rope, frame};
use tonic::{Status, metadata::GRPC_CONTENT_TYPE};

use super::{
    answer::{Answer, trailers},
    body::Admitted,
    gateway::Gateway,
    request,
};
use crate::{clients::Client, query::Chunks, store};

pub(super) async fn answer(
    gateway: &Gateway,
    client: Arc<Client>,
    request: Request<Admitted>,
) -> Result<Response<Answer>, Status> {
    let mut request = request::read(&gateway.state, &client, request).await?;
    for upload in std::mem::take(&mut request.uploads) {
        store::receive_carried(gateway.state.uploader(&client.id), upload).await?;
    }
    let open_calls = gateway.open_calls.count();
    let mut query = Chunks::new(gateway.state.clone(), client, request, open_calls)?;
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

async fn next_frame(query: &mut Chunks) -> Result<Option<Frame<Rope>>, Status> {
    query.next().await?.map(|chunk| frame(&chunk, 0).map(Frame::data)).transpose()
}
