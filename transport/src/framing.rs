//! gRPC's framing, for messages whose arrays go between HTTP/2 and the caller without a copy.
//!
//! tonic copies each message into a buffer of its own, on both sides. Here a large array leaves
//! from where it lies, and is taken from where it arrived. The bytes on the wire are the same, so
//! either end may be a stock one.

use std::{
    collections::VecDeque,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::{Buf, BufMut, Bytes};
use http::HeaderMap;
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use prost::Message;
use raycastd_proto::codec::decode;
use tonic::Status;

pub use crate::rope::{LEAST_KEPT_BYTES, Rope};

/// Large arrays move in pieces of about this size, which is whole elements of any column. On a fast
/// network the time goes to copies that miss the cache, and a few pieces fit in a core's own.
pub const PIECE_BYTES: usize = 240 << 10;
/// A flag for compression, and a big-endian length.
const PREFIX_BYTES: usize = 5;

/// Why no message could be read.
#[derive(Debug)]
pub enum ReadError {
    /// The body failed, or ended within a message.
    Broken(Status),
    Malformed(Status),
}

impl From<ReadError> for Status {
    fn from((ReadError::Broken(status) | ReadError::Malformed(status)): ReadError) -> Self {
        status
    }
}

/// A message with its prefix, which also counts `more` bytes that the caller will add. Fails if it
/// is too long for that.
pub fn frame(message: &impl Message, more: usize) -> Result<Rope, Status> {
    let length = u32::try_from(message.encoded_len() + more)
        .map_err(|_| Status::resource_exhausted("a message is over gRPC's limit of 4 GiB"))?;
    let mut rope = Rope::default();
    rope.put_u8(0);
    rope.put_u32(length);
    message.encode_raw(&mut rope);
    Ok(rope)
}

/// A body with a frame for each piece of a rope.
pub struct Pieces(VecDeque<Bytes>);

impl From<VecDeque<Bytes>> for Pieces {
    fn from(pieces: VecDeque<Bytes>) -> Self {
        Self(pieces)
    }
}

impl Body for Pieces {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        Poll::Ready(self.0.pop_front().map(|piece| Ok(Frame::data(piece))))
    }

    /// So the last piece ends the stream, and no frame has to follow it.
    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }
}

/// The messages in a body.
pub struct Messages<B> {
    body: B,
    largest: usize,
    /// The rest of the last frame.
    unread: Bytes,
    trailers: HeaderMap,
}

impl<B: Body<Data = Bytes, Error = Status> + Unpin> Messages<B> {
    /// Refuses any message of more than `largest` bytes.
    pub fn new(body: B, largest: usize) -> Self {
        Self { body, largest, unread: Bytes::new(), trailers: HeaderMap::new() }
    }

    /// The next message, or `None` where the body ends between two.
    pub async fn next<M: Message + Default>(&mut self) -> Result<Option<M>, ReadError> {
        let Some(length) = self.begin().await? else { return Ok(None) };
        decode(self.gather(length).await?).map(Some).map_err(ReadError::Malformed)
    }

    /// The length of the next message, whose bytes then come as [`part`](Self::part)s.
    pub async fn begin(&mut self) -> Result<Option<usize>, ReadError> {
        if self.has_ended().await? {
            return Ok(None);
        }
        let mut prefix = self.gather(PREFIX_BYTES).await?;
        let (flag, length, largest) = (prefix.get_u8(), prefix.get_u32() as usize, self.largest);
        if flag != 0 {
            let problem = "a message is compressed, or this is not gRPC";
            return Err(ReadError::Malformed(Status::internal(problem)));
        }
        if length > largest {
            let problem = format!("a message of {length} bytes is over the limit of {largest}");
            return Err(ReadError::Malformed(Status::internal(problem)));
        }
        Ok(Some(length))
    }

    /// The next bytes, up to `most` and the end of their frame.
    pub async fn part(&mut self, most: usize) -> Result<Bytes, ReadError> {
        if self.has_ended().await? {
            return Err(ReadError::Broken(Status::internal("EOF within a message")));
        }
        // Taking all of it lets go of HTTP/2's buffer, which the next frame can then use.
        Ok(if most < self.unread.len() {
            self.unread.split_to(most)
        } else {
            std::mem::take(&mut self.unread)
        })
    }

    /// Whether the body ends here. It reads no further than it must to find out.
    pub async fn has_ended(&mut self) -> Result<bool, ReadError> {
        while self.unread.is_empty() {
            let Some(frame) = self.body.frame().await else { return Ok(true) };
            match frame.map_err(ReadError::Broken)?.into_data() {
                Ok(data) => self.unread = data,
                Err(other) => self.trailers.extend(other.into_trailers().unwrap_or_default()),
            }
        }
        Ok(false)
    }

    /// Empty until the body has ended.
    pub fn trailers(&self) -> &HeaderMap {
        &self.trailers
    }

    async fn gather(&mut self, length: usize) -> Result<Rope, ReadError> {
        let mut rope = Rope::default();
        while let missing @ 1.. = length - rope.remaining() {
            rope.receive(self.part(missing).await?, missing);
        }
        rope.seal();
        Ok(rope)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, stream};
    use http_body_util::StreamBody;
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use raycastd_proto::wire::{FieldData, QueryResponse};

    use super::*;

    fn response(lengths: &[usize]) -> QueryResponse {
        let field = |(field, &length): (i32, &usize)| FieldData {
            field,
            data: (0..length).map(|index| (index % 251) as u8 ^ field as u8).collect(),
        };
        QueryResponse {
            ray_count: 7,
            fields: (1..).zip(lengths).map(field).collect(),
            gpu_nanos: 9,
            ..QueryResponse::default()
        }
    }

    fn read_all(
        frames: impl IntoIterator<Item = Frame<Bytes>>,
    ) -> Result<Vec<QueryResponse>, ReadError> {
        let body = StreamBody::new(stream::iter(frames.into_iter().map(Ok)));
        let mut messages = Messages::new(body, 4 << 20);
        let next = || messages.next().now_or_never().expect("the body is ready").transpose();
        std::iter::from_fn(next).collect()
    }

    fn on_the_wire(message: &QueryResponse) -> Vec<u8> {
        let bytes = message.encode_to_vec();
        [&[0][..], &(bytes.len() as u32).to_be_bytes(), &bytes].concat()
    }

    #[test]
    fn large_arrays_are_never_copied() {
        let sent = response(&[1 << 20, 100, 300_000]);
        let got =
            read_all(frame(&sent, 0).unwrap().into_pieces().into_iter().map(Frame::data)).unwrap();
        assert_eq!(got, std::slice::from_ref(&sent));
        for field in [0, 2] {
            assert_eq!(got[0].fields[field].data.as_ptr(), sent.fields[field].data.as_ptr());
        }
    }

    #[test]
    fn the_bytes_are_prosts_and_may_be_cut_anywhere() {
        let mut rng = SmallRng::seed_from_u64(1);
        let size = |rng: &mut SmallRng| 2f64.powf(rng.random_range(0.0..20.0)) as usize;
        for _ in 0..100 {
            let mut message = || response(&[(); 3].map(|()| size(&mut rng) - 1));
            let sent = [message(), QueryResponse::default(), message()];
            let pieces = sent.iter().flat_map(|message| frame(message, 0).unwrap().into_pieces());
            let mut bytes = Bytes::from(pieces.collect::<Vec<_>>().concat());
            assert_eq!(bytes, sent.iter().flat_map(on_the_wire).collect::<Vec<_>>());

            let cut = || {
                let length = (size(&mut rng) - 1).min(bytes.len());
                (!bytes.is_empty()).then(|| Frame::data(bytes.split_to(length)))
            };
            assert_eq!(read_all(std::iter::from_fn(cut)).unwrap(), sent);
        }
    }

    #[test]
    fn a_body_that_ends_within_a_message_is_an_error() {
        let whole = Bytes::from(on_the_wire(&response(&[3])));
        for length in 1..whole.len() {
            let error = read_all([Frame::data(whole.slice(..length))]).unwrap_err();
            assert!(matches!(error, ReadError::Broken(_)), "{error:?}");
        }
    }

    #[test]
    fn a_bad_prefix_is_refused_before_its_message_comes() {
        for (prefix, cause) in [([1, 0, 0, 0, 1], "compressed"), ([0, 1, 0, 0, 0], "limit")] {
            let error = read_all([Frame::data(prefix.to_vec().into())]).unwrap_err();
            let is_named =
                matches!(&error, ReadError::Malformed(why) if why.message().contains(cause));
            assert!(is_named, "{error:?}");
        }
    }
}
