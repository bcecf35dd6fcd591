//! The chunks that carriers have finished, on their way to the thread that polls the query.

use std::future::pending;

use raycastd_proto::v1::QueryResponse;
use tokio::sync::mpsc::{Receiver, Sender, channel};

/// More chunks than end in a spell.
const MOST_FINISHED: usize = 1024;

pub(super) struct Finished {
    pub ray_count: u64,
    /// Less what has gone to the caller's arrays.
    pub responses: Vec<QueryResponse>,
}

pub(super) struct Inbox {
    receiver: Receiver<Finished>,
    next: Option<Finished>,
}

impl Inbox {
    /// Chunks that are `streamed` still hold their results, so their carriers wait for room.
    pub fn new(streamed: bool) -> (Sender<Finished>, Self) {
        let (sender, receiver) = channel(if streamed { 1 } else { MOST_FINISHED });
        (sender, Self { receiver, next: None })
    }

    /// Ends when there is one to take. Cancelling this loses nothing.
    pub async fn arrival(&mut self) {
        if self.next.is_none() {
            self.next = self.receiver.recv().await;
        }
        if self.next.is_none() {
            pending().await
        }
    }

    pub fn take(&mut self) -> Option<Finished> {
        self.next.take().or_else(|| self.receiver.try_recv().ok())
    }
}
