//! One request of a query, which borrows nothing of the caller's.

use std::sync::Arc;

use bytes::Bytes;
use raycastd_model::{Column, Query};
use raycastd_proto::{
    convert,
    wire::{self, QueryRequest, QueryResponse, SharedOutput, SharedRange, column},
};

use crate::shared::{Region, Span};

pub(super) enum Storage {
    Inline(Bytes),
    /// Read from the caller's array as it is sent, after the rest of the request.
    Streamed,
    Shared(Span),
}

pub(super) struct Chunk {
    pub query: Query<Column<Storage>>,
    /// Where each of the caller's arrays gets its results, if not from the responses.
    pub shared_outputs: Vec<Option<Span>>,
}

/// The responses of an attempt.
#[derive(Default)]
pub(super) struct Answer {
    pub responses: Vec<QueryResponse>,
    /// How many have been copied to the caller's arrays, and how many bytes of each those filled.
    pub placed: usize,
    pub filled: Vec<usize>,
}

impl Chunk {
    pub fn written(&self) -> impl Iterator<Item = &Arc<Region>> {
        self.shared_outputs.iter().flatten().map(|span| &span.region)
    }

    pub fn regions(&self) -> Vec<&Arc<Region>> {
        let read = self.query.columns().into_iter().filter_map(|(_, column)| match &column.data {
            Storage::Shared(span) => Some(&span.region),
            _ => None,
        });
        read.chain(self.written()).collect()
    }

    /// The request, with the regions' names of the moment. `None` if the daemon refuses a region.
    pub async fn request(&self, geometry_id: &str) -> Option<QueryRequest> {
        let mut names = Vec::new();
        for region in self.regions() {
            names.push(region.name().await?);
        }
        let mut names = names.into_iter();
        let mut named = |Span { bytes, .. }: &Span| {
            let (offset, length) = (bytes.start as u64, bytes.len() as u64);
            SharedRange { region: names.next().unwrap_or_default(), offset, length }
        };
        let query = self.query.map(|_, &Column { ref data, repeat, first_element, .. }| {
            let storage = match data {
                Storage::Inline(bytes) => Some(column::Storage::Data(bytes.clone())),
                Storage::Streamed => None,
                Storage::Shared(span) => Some(column::Storage::Shared(named(span))),
            };
            wire::Column { storage, repeat, first_element }
        });
        let outputs =
            self.query.fields.iter().zip(&self.shared_outputs).filter_map(|(field, span)| {
                Some(SharedOutput {
                    field: field.info().number,
                    range: Some(named(span.as_ref()?)),
                })
            });
        Some(QueryRequest {
            shared_outputs: outputs.collect(),
            ..convert::request(geometry_id.into(), query)
        })
    }
}
