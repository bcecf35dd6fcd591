//! The body of a request, which is admitted as it arrives.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use bytesize::ByteSize;
use http_body::{Body, Frame};
use hyper::body::Incoming;
use tokio::time::{Instant, Sleep, sleep, timeout};
use tonic::Status;

use crate::{
    budget::Charge,
    error::{Error, Result},
    state::State,
    sync::lock,
};

/// Messages up to this size cost less than their stream does, and are not charged. So a full queue
/// neither hides the daemon's status nor keeps a client from releasing.
pub const FREE_BYTES: u64 = 1024;

pub type SharedCharge = Arc<Mutex<Charge>>;
/// The handler reads it, and what that leaves may be read after it.
pub type SharedBody = Arc<Mutex<Incoming>>;
pub type Polled<Data> = Poll<Option<Result<Frame<Data>, Status>>>;

/// Reads and drops the rest of a request, unless its sender pauses.
pub async fn discard(body: &SharedBody) {
    const PAUSE: Duration = Duration::from_secs(2);
    let next = || poll_fn(|context| Pin::new(&mut *lock(body)).poll_frame(context));
    while let Ok(Some(Ok(_))) = timeout(PAUSE, next()).await {}
}

/// A request whose messages are admitted by their length prefix, before tonic allocates them.
pub struct Admitted {
    state: Arc<State>,
    body: SharedBody,
    largest: u64,
    /// Covers the largest message so far. Handlers take one at a time.
    charge: Option<SharedCharge>,
    /// The part of a message's flag and big-endian length that has arrived.
    prefix: Vec<u8>,
    /// How much of the current message is still to come, and when it began.
    left: u64,
    began: Instant,
    stall: Option<Pin<Box<Sleep>>>,
}

impl Admitted {
    pub fn new(
        state: Arc<State>,
        body: SharedBody,
        largest: u64,
        charge: Option<SharedCharge>,
    ) -> Self {
        let (prefix, began) = (Vec::new(), Instant::now());
        Self { state, body, largest, charge, prefix, left: 0, began, stall: None }
    }

    fn scan(&mut self, mut data: &[u8]) -> Result<()> {
        while let Some((&byte, rest)) = data.split_first() {
            if self.left > 0 {
                let count = self.left.min(data.len() as u64);
                (self.left, data) = (self.left - count, &data[count as usize..]);
                if self.left == 0 {
                    self.state.metrics.transfer_seconds.inc_by(self.began.elapsed().as_secs_f64());
                }
                continue;
            }
            self.prefix.push(byte);
            data = rest;
            if let [_, a, b, c, d] = self.prefix[..] {
                self.prefix.clear();
                (self.left, self.began) = (u32::from_be_bytes([a, b, c, d]).into(), Instant::now());
                self.admit(self.left)?;
            }
        }
        Ok(())
    }

    fn admit(&self, bytes: u64) -> Result<()> {
        if bytes > self.largest {
            let (size, largest) = (ByteSize(bytes), ByteSize(self.largest));
            let problem = format!("a message of {size} is over the limit of {largest}: split it");
            return Err(Error::too_large("max-request", problem));
        }
        let charge = self.charge.as_ref().filter(|_| bytes > FREE_BYTES);
        charge.map_or(Ok(()), |charge| lock(charge).grow_to(bytes))
    }
}

impl Body for Admitted {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled<Bytes> {
        let polled = Pin::new(&mut *lock(&self.body)).poll_frame(context);
        let Poll::Ready(frame) = polled else {
            let limit = self.state.config.limits.idle_timeout;
            ready!(self.stall.get_or_insert_with(|| Box::pin(sleep(limit))).as_mut().poll(context));
            return Poll::Ready(Some(Err(Error::Stalled.into())));
        };
        self.stall = None;
        Poll::Ready(frame.map(|frame| {
            let frame = frame.map_err(|error| Status::from_error(error.into()))?;
            self.scan(frame.data_ref().map_or(&[], |data| data))?;
            Ok(frame)
        }))
    }
}
