//! Sending a request whose large arrays are read from the caller's memory piece by piece, as the
//! connection takes them. Each piece passes through one small buffer, which stays in the cache.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use raycastd_proto::{convert::column_header, wire::QueryRequest};
use raycastd_transport::framing::{PIECE_BYTES, frame};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tonic::{Status, body::Body};

use super::{
    chunk::{Chunk, Storage},
    scoped_borrow::Borrower,
};

/// Sends one query's requests on one connection. They take turns whole: by the piece, all would
/// arrive late.
#[derive(Clone)]
pub(super) struct RequestStreamer {
    pub borrower: Borrower,
    turn: Arc<Mutex<Arc<Mutex<Vec<u8>>>>>,
}

enum Part {
    Ready(Bytes),
    /// Bytes of what the chunk reads of the column of this number.
    Column {
        number: usize,
        start: usize,
        length: usize,
    },
}

/// HTTP/2 drops it once it has been sent, which frees the buffer for the next.
struct Piece(OwnedMutexGuard<Vec<u8>>, usize);

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

impl RequestStreamer {
    pub fn new(borrower: Borrower) -> Self {
        Self { borrower, turn: Arc::default() }
    }

    /// Waits for its turn first, so that no stream stays open waiting for it. The body fails if the
    /// query is dropped, so that the daemon sees a cancelled call.
    pub async fn body(&self, chunk: &Chunk, request: &QueryRequest) -> Result<Body, Status> {
        let (mut parts, mut more) = (Vec::new(), 0);
        for (number, (role, column)) in chunk.query.columns().into_iter().enumerate() {
            let Storage::Streamed = column.data else { continue };
            let bytes = (column.length * role.element.bytes()) as usize;
            let header = column_header(role, bytes);
            more += header.len() + bytes;
            parts.push(Part::Ready(header.into()));
            let piece =
                |start| Part::Column { number, start, length: PIECE_BYTES.min(bytes - start) };
            parts.extend((0..bytes).step_by(PIECE_BYTES).map(piece));
        }
        let parts = frame(request, more)?.into_pieces().into_iter().map(Part::Ready).chain(parts);
        let (borrower, rays) = (self.borrower.clone(), chunk.query.rays.clone());
        let turn = self.turn.clone().lock_owned().await;
        let frames = stream::iter(parts).then(move |part| {
            let (buffer, borrower, rays) = (Arc::clone(&turn), borrower.clone(), rays.clone());
            async move {
                let (number, start, length) = match part {
                    Part::Ready(bytes) => return Ok::<_, Status>(Frame::data(bytes)),
                    Part::Column { number, start, length } => (number, start, length),
                };
                let mut buffer = buffer.lock_owned().await;
                buffer.resize(PIECE_BYTES, 0);
                let batch = borrower
                    .borrow()
                    .await
                    .ok_or_else(|| Status::cancelled("the query was dropped"))?;
                batch.read(number, rays, start, &mut buffer[..length]);
                Ok(Frame::data(Bytes::from_owner(Piece(buffer, length))))
            }
        });
        Ok(Body::new(StreamBody::new(frames)))
    }
}
