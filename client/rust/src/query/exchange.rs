//! One attempt at a chunk: its request out, and its responses in.

use std::{future::pending, ops::Range};

use raycastd_proto::{
    framing::{LEAST_KEPT_BYTES, Pieces, frame},
    v1::{QueryRequest, QueryResponse},
};
use tonic::body::Body;

use super::carrier::Carrier;
use crate::{
    Error,
    net::{Connection, Failure},
};

/// The responses of an attempt that got through.
#[derive(Default)]
pub(super) struct Answer {
    pub responses: Vec<QueryResponse>,
    /// How many have been copied to the caller's arrays, and how many bytes of each those filled.
    pub placed: usize,
    pub filled: Vec<usize>,
}

/// With a carrier, large arrays come from the caller's and go to them while the call is under way.
pub(super) async fn ask(
    connection: &Connection,
    request: QueryRequest,
    carrier: Option<&Carrier>,
) -> Result<Answer, Failure> {
    let rays = request.first_ray..request.first_ray + request.ray_count();
    let parts = frame(&request)?.into_pieces();
    let Some(carrier) = carrier else {
        return receive(connection, Body::new(Pieces::from(parts)), rays, None).await;
    };
    // The turn comes first, so that no stream stays open waiting for it.
    let (body, feeding) = carrier.feeder.turn().await.feed(parts, rays.clone(), &carrier.borrower);
    let feeding = async {
        feeding.await;
        pending().await
    };
    tokio::select! {
        biased;
        never = feeding => never,
        answer = receive(connection, Body::new(body), rays, Some(carrier)) => answer,
    }
}

/// Checks that the responses cover the rays in order.
async fn receive(
    connection: &Connection,
    request: Body,
    rays: Range<u64>,
    carrier: Option<&Carrier>,
) -> Result<Answer, Failure> {
    let mut responses = connection.query(request).await?;
    let (mut answer, mut next) = (Answer::default(), rays.start);
    while let Some(response) = responses.next().await? {
        if response.ray_count > 0 {
            if response.first_ray != next || response.ray_count > rays.end - next {
                return Err(Failure::Fatal(Error::malformed("rays out of order")));
            }
            next += response.ray_count - u64::from(response.continues);
        }
        let bytes: usize = response.fields.iter().map(|field| field.data.len()).sum();
        answer.responses.push(response);
        // Waiting for a loan would leave the rest unread, filling the window that all calls share.
        let carrier = carrier.filter(|_| bytes >= LEAST_KEPT_BYTES);
        if let Some(loan) = carrier.and_then(|carrier| carrier.borrower.try_borrow()) {
            loan.batch().place(rays.start, &mut answer).map_err(Failure::Fatal)?;
        }
    }
    if next < rays.end {
        return Err(Failure::broken("the daemon's answer was cut short".into()));
    }
    Ok(answer)
}
