//! Sending a request whose large arrays are read from the caller's memory piece by piece, as the
//! connection takes them. Each piece passes through one small buffer, which stays in the cache.

use std::{
    collections::VecDeque,
    ops::Range,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Body, Frame};
use once_cell::race::OnceBox;
use raycastd_proto::framing::{LEAST_KEPT_BYTES, PIECE_BYTES};
use tokio::sync::{Mutex, MutexGuard, OwnedMutexGuard, mpsc};
use tonic::Status;

use super::loan::Borrower;

/// More than a chunk has of either, unless it is one huge group of rays to sum.
const MOST_BYTES: usize = 2 << 20;
const MOST_COLUMNS: usize = 16;

/// What the request's encoding holds in place of the column of this number, if that can be fed.
///
/// The encoding keeps a large array by reference, so its address tells which column goes there.
pub(super) fn stand_in(column: usize, length: usize) -> Option<Bytes> {
    let can_be_fed = column < MOST_COLUMNS && (LEAST_KEPT_BYTES..=MOST_BYTES).contains(&length);
    can_be_fed.then(|| Bytes::from_static(&stand_ins()[column..column + length]))
}

/// Nothing reads or writes them, so they take no memory.
fn stand_ins() -> &'static [u8] {
    static ZEROS: OnceBox<Vec<u8>> = OnceBox::new();
    ZEROS.get_or_init(|| Box::new(vec![0; MOST_COLUMNS + MOST_BYTES]))
}

fn column_of(part: &[u8]) -> Option<usize> {
    let column = part.as_ptr().addr().wrapping_sub(stand_ins().as_ptr().addr());
    (column < MOST_COLUMNS).then_some(column)
}

/// Sends one query's requests on one connection. They take turns whole: by the piece, all would
/// arrive late.
#[derive(Default)]
pub(super) struct Feeder(Mutex<Buffer>);

type Buffer = Arc<Mutex<Vec<u8>>>;

/// The right to send the next request.
pub(super) struct Turn<'a>(MutexGuard<'a, Buffer>);

/// HTTP/2 drops it once it has been sent, which frees the buffer for the next.
struct Piece(OwnedMutexGuard<Vec<u8>>, usize);

impl Feeder {
    pub async fn turn(&self) -> Turn<'_> {
        Turn(self.0.lock().await)
    }
}

impl Turn<'_> {
    /// The body of the request for `rays` that is encoded as `parts`, and the work of feeding it.
    pub fn feed(
        self,
        parts: VecDeque<Bytes>,
        rays: Range<u64>,
        borrower: &Borrower,
    ) -> (Fed, impl Future<Output = ()>) {
        let (sender, pieces) = mpsc::unbounded_channel();
        let body = Fed { pieces, left: parts.iter().map(Bytes::len).sum() };
        let work = async move {
            let Turn(buffer) = self;
            for part in parts {
                let Some(column) = column_of(&part) else {
                    let _ = sender.send(part);
                    continue;
                };
                for start in (0..part.len()).step_by(PIECE_BYTES) {
                    let mut buffer = Arc::clone(&buffer).lock_owned().await;
                    buffer.resize(PIECE_BYTES, 0);
                    let (loan, length) =
                        (borrower.borrow().await, PIECE_BYTES.min(part.len() - start));
                    loan.batch().read(column, rays.clone(), start, &mut buffer[..length]);
                    if sender.send(Bytes::from_owner(Piece(buffer, length))).is_err() {
                        return;
                    }
                }
            }
        };
        (body, work)
    }
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

/// It fails if the feeding stops early, so that the daemon sees a cancelled call.
pub(super) struct Fed {
    pieces: mpsc::UnboundedReceiver<Bytes>,
    left: usize,
}

impl Body for Fed {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        if self.left == 0 {
            return Poll::Ready(None);
        }
        self.pieces.poll_recv(context).map(|piece| {
            self.left -= piece.as_ref().map_or(0, Bytes::len);
            Some(piece.map(Frame::data).ok_or_else(|| Status::cancelled("the query was dropped")))
        })
    }

    fn is_end_stream(&self) -> bool {
        self.left == 0
    }
}
