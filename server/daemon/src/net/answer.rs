//! The body of a response, which ends early at its deadline or when nobody reads it.

use std::{
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
    time::Duration,
};

use http::HeaderMap;
use http_body::{Body, Frame};
use http_body_util::combinators::UnsyncBoxBody;
use raycastd_transport::framing::Rope;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep_until},
};
use tonic::Status;

use super::{body::Polled, call::Call};
use crate::{error::Error, sync::lock};

/// Each frame holds whole messages, so a status can follow any.
pub type Answer = UnsyncBoxBody<Rope, Status>;

/// A response under a watch of its own: hyper does not poll a body while the caller's window is
/// full, so the body could not notice the time by itself.
pub struct WatchedResponse {
    open: Arc<Mutex<Open>>,
    watch: Option<JoinHandle<()>>,
}

struct Open {
    body: Answer,
    /// `None` once the status is known.
    call: Option<Call>,
    /// When the connection last took a frame, unless it is waiting for the next.
    unread_since: Option<Instant>,
    waker: Option<Waker>,
    /// The status that the watch ended the call with, until it is sent.
    cut_short: Option<Result<HeaderMap, Status>>,
}

impl WatchedResponse {
    pub fn new(call: Call, body: Answer, idle_timeout: Duration) -> Self {
        let call = Some(call).filter(|_| !body.is_end_stream());
        let deadline = call.as_ref().map(|call| call.deadline);
        let unread_since = Some(Instant::now());
        let open =
            Arc::new(Mutex::new(Open { body, call, unread_since, waker: None, cut_short: None }));
        let watch =
            deadline.map(|deadline| tokio::spawn(watch(open.clone(), deadline, idle_timeout)));
        Self { open, watch }
    }
}

/// The trailers that end a response with `status`.
pub fn trailers(status: &Status) -> Result<HeaderMap, Status> {
    let mut trailers = HeaderMap::new();
    status.add_header(&mut trailers).map(|()| trailers)
}

async fn watch(open: Arc<Mutex<Open>>, deadline: Option<Instant>, idle_timeout: Duration) {
    loop {
        let next = {
            let (mut open, now) = (lock(&open), Instant::now());
            let stalls = open.unread_since.unwrap_or(now).checked_add(idle_timeout);
            if deadline.is_some_and(|deadline| deadline <= now) {
                return open.end_with(Error::Deadline);
            }
            if stalls.is_some_and(|stalls| stalls <= now) {
                return open.end_with(Error::Stalled);
            }
            deadline.into_iter().chain(stalls).min()
        };
        let Some(next) = next else { return };
        sleep_until(next).await;
    }
}

impl Open {
    /// Drops the work and all that it is charged for.
    fn end_with(&mut self, error: Error) {
        let Some(mut call) = self.call.take() else { return };
        self.body = Answer::default();
        self.cut_short =
            Some(trailers(&error.into()).inspect(|trailers| call.note_status(trailers)));
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl Body for WatchedResponse {
    type Data = Rope;
    type Error = Status;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled<Rope> {
        let open = &mut *lock(&self.open);
        if let Some(trailers) = open.cut_short.take() {
            return Poll::Ready(Some(trailers.map(Frame::trailers)));
        }
        let polled = {
            let _entered = open.call.as_ref().map(|call| call.span.enter());
            Pin::new(&mut open.body).poll_frame(context)
        };
        open.unread_since = polled.is_ready().then(Instant::now);
        open.waker = polled.is_pending().then(|| context.waker().clone());
        // Ending the call here means that a caller who has its status also finds it counted.
        if let Poll::Ready(Some(Ok(frame))) = &polled
            && let Some(trailers) = frame.trailers_ref()
            && let Some(mut call) = open.call.take()
        {
            call.note_status(trailers);
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        let open = lock(&self.open);
        open.cut_short.is_none() && open.body.is_end_stream()
    }
}

impl Drop for WatchedResponse {
    fn drop(&mut self) {
        self.watch.iter().for_each(JoinHandle::abort);
    }
}
