//! One chunk, from its first attempt to its last response.

use std::{
    mem,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use raycastd_proto::wire::{QueryRequest, QueryResponse};
use raycastd_transport::framing::{LEAST_KEPT_BYTES, Pieces, frame};
use tokio::task::spawn_blocking;
use tonic::body::Body;

use super::{
    chunk::{Answer, Chunk},
    request_stream::RequestStreamer,
    write_gate::WriteGate,
};
use crate::{
    Error, Result,
    call::joined,
    net::{Connection, Content, Failure, Session},
    shared::Memory,
};

/// What a query's chunks are exchanged with.
#[derive(Clone)]
pub(super) struct Exchange {
    pub session: Arc<Session>,
    pub content: Arc<Content>,
    pub gate: WriteGate,
    /// The connection to try first, if not the least busy.
    pub lane: Option<usize>,
    /// With one, large arrays come from the caller's and go to them while the call is under way.
    pub streamer: Option<RequestStreamer>,
}

impl Exchange {
    /// The responses of the first attempt that gets through, or `None` if the daemon refuses host
    /// memory that the chunk needs to share.
    pub async fn run(&self, chunk: &Chunk) -> Result<Option<Answer>> {
        let mut attempts = self.session.attempts(Some(&self.content)).starting_on(self.lane);
        'attempts: loop {
            let connection = attempts.connection().await?;
            let unsent = self.content.unsent();
            let regions: Vec<_> = chunk
                .regions()
                .into_iter()
                .chain(unsent.iter().flat_map(|one| one.regions()))
                .collect();
            for region in &regions {
                match region.attach().await {
                    Ok(()) => {}
                    Err(refusal) if region.is_on_device() => {
                        attempts.recover(connection, refusal.into()).await?;
                        continue 'attempts;
                    }
                    Err(_) => {
                        self.session.memory.iter().for_each(Memory::note_refusal);
                        return Ok(None);
                    }
                }
            }
            let uploads = unsent.iter().map(|content| content.carried()).collect();
            let request = QueryRequest { uploads, ..chunk.request(&self.content.id) };
            let writing = self.gate.enter().await;
            let failure = match self.attempt(&connection, chunk, &request).await {
                Ok(answer) => {
                    unsent.iter().for_each(|content| content.is_sent.store(true, Relaxed));
                    return Ok(Some(answer));
                }
                Err(failure) => failure,
            };
            if let Failure::Missing { regions: names, .. } = &failure {
                regions.iter().for_each(|region| region.forget(names));
            } else if matches!(failure, Failure::Fatal(_))
                || !self.settle(chunk, attempts.patience_after(&failure)).await
            {
                // The gate stays open until the query has ended, and has waited for the GPU.
                mem::forget(writing);
                return Err(failure.into_error());
            }
            drop(writing);
            attempts.recover(connection, failure).await?;
        }
    }

    /// The GPU may still be at work on an attempt that failed, and must not write after the next.
    async fn settle(&self, chunk: &Chunk, limit: Duration) -> bool {
        let regions = Vec::from_iter(chunk.written().cloned());
        joined(
            spawn_blocking(move || {
                regions.iter().all(|region| region.detach_and_wait(Some(limit)))
            })
            .await,
        )
    }

    /// Checks that the responses cover the rays in order.
    async fn attempt(
        &self,
        connection: &Connection,
        chunk: &Chunk,
        request: &QueryRequest,
    ) -> Result<Answer, Failure> {
        let body = match &self.streamer {
            Some(streamer) => streamer.body(chunk, request).await?,
            None => Body::new(Pieces::from(frame(request, 0)?.into_pieces())),
        };
        let (mut responses, rays) = (connection.call("Query", body).await?, &chunk.query.rays);
        let (mut answer, mut next) = (Answer::default(), rays.start);
        while let Some(response) = responses.next::<QueryResponse>().await? {
            if response.ray_count > 0 {
                if response.first_ray != next || response.ray_count > rays.end - next {
                    return Err(Failure::Fatal(Error::malformed("rays out of order")));
                }
                next += response.ray_count - u64::from(response.continues);
            }
            let bytes: usize = response.fields.iter().map(|field| field.data.len()).sum();
            answer.responses.push(response);
            // Waiting to borrow would leave the rest unread, filling the window that all calls
            // share.
            let streamer = self.streamer.as_ref().filter(|_| bytes >= LEAST_KEPT_BYTES);
            if let Some(batch) = streamer.and_then(|streamer| streamer.borrower.try_borrow()) {
                batch.place(rays.start, &mut answer).map_err(Failure::Fatal)?;
            }
        }
        if next < rays.end {
            return Err(Failure::Broken("the daemon's answer was cut short".into()));
        }
        Ok(answer)
    }
}
