//! One request of a query, which borrows nothing of the caller's.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use raycastd_model::{Column, Query, Shared};
use raycastd_proto::{
    convert,
    wire::{self, QueryRequest, QueryResponse, SharedOutput, column},
};

use crate::shared::{Region, Span};

pub(super) enum Storage {
    Inline(Bytes),
    /// Read from the caller's array as it is sent, after the rest of the request.
    Streamed,
    Shared(Shared<Span>),
}

pub(super) struct Chunk {
    pub query: Query<Column<Storage>>,
    /// Where each of the caller's arrays gets its results, if not from the responses.
    pub shared_outputs: Vec<Option<Span>>,
    /// What the daemon subtracts from the positions in views.
    pub view_origin: [f64; 3],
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
        let read = self.query.columns().into_iter().flat_map(|(_, column)| match &column.data {
            Storage::Shared(shared) => shared.memories(),
            _ => Vec::new(),
        });
        read.map(|span| &span.region).chain(self.written()).collect()
    }

    /// The request, with the regions' names of the moment.
    pub fn request(&self, geometry_id: &str) -> QueryRequest {
        let query = self.query.map(|_, &Column { ref data, repeat, first_element, .. }| {
            let storage = match data {
                Storage::Inline(bytes) => Some(column::Storage::Data(bytes.clone())),
                Storage::Streamed => None,
                Storage::Shared(shared) => {
                    let Ok(named) = shared.try_map(|span| Ok::<_, Infallible>(span.range()));
                    Some(named.into())
                }
            };
            wire::Column { storage, repeat, first_element }
        });
        let outputs =
            self.query.fields.iter().zip(&self.shared_outputs).filter_map(|(field, span)| {
                Some(SharedOutput {
                    field: field.info().number,
                    range: Some(span.as_ref()?.range()),
                })
            });
        QueryRequest {
            shared_outputs: outputs.collect(),
            view_origin: (self.view_origin != [0.0; 3]).then(|| self.view_origin.into()),
            ..convert::request(geometry_id.into(), query)
        }
    }
}
