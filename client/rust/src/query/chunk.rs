//! One request of a query, from its first attempt to its last response.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use raycastd_proto::v1::{self, QueryRequest, SharedOutput, SharedRange, column};

use super::{
    array::Role,
    carrier::Carrier,
    exchange::{Answer, ask},
};
use crate::{
    Result,
    call::joined,
    net::{Content, Failure, Session},
    shared::{Memory, Region},
};

/// Bytes of a shared region.
#[derive(Clone)]
pub(super) struct Span {
    pub region: Arc<Region>,
    pub offset: u64,
    pub length: u64,
}

pub(super) enum Storage {
    /// The bytes, or what stands in for them until they are fed.
    Inline(Bytes),
    Shared(Span),
}

pub(super) struct ChunkColumn {
    pub role: Role,
    pub repeat: u64,
    pub first_element: u64,
    pub storage: Storage,
}

/// A request that borrows nothing. Regions are named anew for each attempt.
pub(super) struct Chunk {
    pub request: QueryRequest,
    pub columns: Vec<ChunkColumn>,
    pub shared_outputs: Vec<(v1::Field, Span)>,
}

impl Span {
    pub fn bytes(&self) -> Range<usize> {
        self.offset as usize..(self.offset + self.length) as usize
    }

    async fn named(&self) -> Result<SharedRange, Failure> {
        Ok(SharedRange {
            region: self.region.name().await?,
            offset: self.offset,
            length: self.length,
        })
    }
}

impl Chunk {
    /// The responses of the first attempt that gets through.
    pub async fn run(
        &self,
        session: &Session,
        content: &Content,
        carrier: Option<&Carrier>,
    ) -> Result<Answer> {
        let lane = carrier.map(|carrier| carrier.lane);
        let mut attempts = session.attempts(Some(content)).starting_on(lane);
        loop {
            let connection = attempts.connection().await?;
            let failure = match self.bind().await {
                Ok(request) => match ask(&connection, request, carrier).await {
                    Ok(answer) => return Ok(answer),
                    Err(failure) => self.clean_up_after(failure, session).await,
                },
                Err(failure) => {
                    session.memory.iter().for_each(Memory::note_refusal);
                    failure
                }
            };
            attempts.recover(connection, failure).await?;
        }
    }

    async fn bind(&self) -> Result<QueryRequest, Failure> {
        let mut request = self.request.clone();
        for &ChunkColumn { role, repeat, first_element, ref storage } in &self.columns {
            let storage = Some(match storage {
                Storage::Inline(bytes) => column::Storage::Data(bytes.clone()),
                Storage::Shared(span) => column::Storage::Shared(span.named().await?),
            });
            role.place(&mut request, v1::Column { storage, repeat, first_element });
        }
        for (field, span) in &self.shared_outputs {
            let range = Some(span.named().await?);
            request.shared_outputs.push(SharedOutput { field: (*field).into(), range });
        }
        Ok(request)
    }

    async fn clean_up_after(&self, failure: Failure, session: &Session) -> Failure {
        let written = self.shared_outputs.iter().map(|(_, span)| span);
        match &failure {
            Failure::Missing { regions, .. } => {
                let read = self.columns.iter().filter_map(|column| match &column.storage {
                    Storage::Shared(span) => Some(span),
                    Storage::Inline(_) => None,
                });
                read.chain(written).for_each(|span| span.region.forget(regions));
            }
            // The GPU may still be at work on this attempt, and must not write after the next.
            Failure::Broken(..) | Failure::Busy(..) => {
                for region in written.map(|span| span.region.clone()).collect::<Vec<_>>() {
                    let limit = Some(session.target.options.patience);
                    if !joined(tokio::task::spawn_blocking(move || region.settle(limit)).await) {
                        return Failure::Fatal(failure.into_error());
                    }
                }
            }
            Failure::Fatal(_) => {}
        }
        failure
    }
}
