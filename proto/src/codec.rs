//! Decoding whose memory is in proportion to a message's bytes, which are what admission counts.

use std::marker::PhantomData;

use bytes::Buf;
use prost::{
    DecodeError, Message,
    encoding::{DecodeContext, decode_key},
};
use tonic::{
    Status,
    codec::{BufferSettings, DecodeBuf, Decoder},
};
use tonic_prost::ProstEncoder;

/// An empty entry of a list takes 2 bytes on the wire and up to 56 in memory. So beyond the first
/// few, entries must average this many bytes, which is half an id.
const LEAST_ENTRY_BYTES: usize = 32;
const FREE_ENTRIES: usize = 4096;

/// Every list of strings or messages that a caller can send is at a message's top level.
pub fn decode<M: Message + Default>(mut bytes: impl Buf) -> Result<M, Status> {
    let malformed = |error: DecodeError| Status::internal(error.to_string());
    let (mut message, length) = (M::default(), bytes.remaining());
    let most = FREE_ENTRIES + length / LEAST_ENTRY_BYTES;
    for _ in 0..=most {
        if !bytes.has_remaining() {
            return Ok(message);
        }
        let (tag, kind) = decode_key(&mut bytes).map_err(malformed)?;
        message.merge_field(tag, kind, &mut bytes, DecodeContext::default()).map_err(malformed)?;
    }
    let problem = format!("a message of {length} bytes has more than {most} fields and entries");
    Err(Status::invalid_argument(problem))
}

/// The codec of the generated client and server.
#[derive(Default)]
pub(crate) struct Codec<Sent, Received>(PhantomData<(Sent, Received)>);

impl<Sent, Received> tonic::codec::Codec for Codec<Sent, Received>
where
    Sent: Message + 'static,
    Received: Message + Default + 'static,
{
    type Encode = Sent;
    type Decode = Received;
    type Encoder = ProstEncoder<Sent>;
    type Decoder = Self;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::default())
    }

    fn decoder(&mut self) -> Self {
        Self(PhantomData)
    }
}

impl<Sent, Received: Message + Default> Decoder for Codec<Sent, Received> {
    type Item = Received;
    type Error = Status;

    fn decode(&mut self, bytes: &mut DecodeBuf<'_>) -> Result<Option<Received>, Status> {
        decode(bytes).map(Some)
    }
}
