//! Reading the request of a query. If it is large, it goes where the device can read its arrays.

use std::{mem, sync::Arc};

use bytes::{Bytes, BytesMut};
use http::Request;
use http_body::Body;
use raycastd_proto::{codec::decode, wire::QueryRequest};
use raycastd_transport::{
    cache::copy_out,
    framing::{LEAST_KEPT_BYTES, Messages, Rope},
};
use tonic::{Status, metadata::MetadataValue};

use super::body::Admitted;
use crate::{
    clients::Client,
    device::{Arena, Slot},
    state::State,
};

pub async fn read(
    state: &State,
    client: &Client,
    request: Request<Admitted>,
) -> Result<QueryRequest, Status> {
    if request.headers().get("grpc-encoding").is_some_and(|encoding| encoding != "identity") {
        let mut refusal = Status::unimplemented("compressed messages are not supported");
        let accepted = MetadataValue::from_static("identity");
        refusal.metadata_mut().insert("grpc-accept-encoding", accepted);
        return Err(refusal);
    }
    let not_one = || Status::internal("a query is one request message");
    // Admission has refused larger messages, with a better status.
    let mut messages = Messages::new(request.into_body(), usize::MAX);
    let length = messages.begin().await?.ok_or_else(not_one)?;
    let message = match lend(&state.device.arena, client, length) {
        Some(slot) => into_slot(&mut messages, length, slot).await?,
        None => into_heap(&mut messages, length).await?.into(),
    };
    let request = decode(message)?;
    if messages.has_ended().await? { Ok(request) } else { Err(not_one()) }
}

/// A slot for a message of `length`, with room to move up each of its large frames.
fn lend(arena: &Arc<Arena>, client: &Client, length: usize) -> Option<Slot> {
    let frames = Some(length / LEAST_KEPT_BYTES).filter(|&frames| frames > 0)?;
    Some(arena.lend(&client.slots, length as u64 + frames as u64 * Arena::ALIGNMENT)?.wipe())
}

/// A copy, since a frame would keep all of HTTP/2's buffer, which no budget counts.
async fn into_heap(messages: &mut Messages<Admitted>, length: usize) -> Result<Bytes, Status> {
    let mut message = BytesMut::with_capacity(length);
    while message.len() < length {
        message.extend_from_slice(&messages.part(length - message.len()).await?);
    }
    Ok(message.freeze())
}

/// Our clients start each large array with a frame of its own. So a large frame that follows a
/// small one is moved up to where the device can read it in place.
async fn into_slot(
    messages: &mut Messages<impl Body<Data = Bytes, Error = Status> + Unpin>,
    length: usize,
    mut slot: Slot,
) -> Result<Rope, Status> {
    let (mut runs, mut run, mut left, mut was_small) = (Vec::new(), 0..0, length, true);
    while left > 0 {
        let part = messages.part(left).await?;
        let is_small = part.len() < LEAST_KEPT_BYTES;
        if was_small && !is_small {
            let start = usize::next_multiple_of(run.end, Arena::ALIGNMENT as usize);
            runs.push(mem::replace(&mut run, start..start));
        }
        copy_out(&part, &mut slot[run.end..run.end + part.len()]);
        (run.end, left, was_small) = (run.end + part.len(), left - part.len(), is_small);
    }
    let slot = Bytes::from_owner(slot);
    Ok(runs.into_iter().chain([run]).map(|run| slot.slice(run)).collect())
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use raycastd_proto::wire::{Column, column::Storage};
    use raycastd_transport::framing::{PIECE_BYTES, Pieces, frame};

    use super::*;
    use crate::{clients::Clients, store::Keys};

    /// Sends two arrays in frames of at most `frame_bytes`, and says which can be read in place.
    async fn in_place(frame_bytes: usize) -> [bool; 2] {
        let (arena, client) =
            (Arena::new(Keys::new(drop)).unwrap().0, Clients::new(1).get(b"", "").unwrap());
        let column = |length: usize| {
            let data = Storage::Data((0..length).map(|index| (index % 251) as u8).collect());
            Some(Column { storage: Some(data), ..Column::default() })
        };
        let sent =
            QueryRequest { t_min: column(500_004), t_max: column(200_012), ..Default::default() };
        let parts = frame(&sent, 0).unwrap().into_pieces();
        let frames = parts.iter().flat_map(|part| part.chunks(frame_bytes));
        let frames: VecDeque<_> = frames.map(Bytes::copy_from_slice).collect();

        let mut messages = Messages::new(Pieces::from(frames), usize::MAX);
        let length = messages.begin().await.unwrap().unwrap();
        let slot = lend(&arena, &client, length).unwrap();
        let got: QueryRequest =
            decode(into_slot(&mut messages, length, slot).await.unwrap()).unwrap();
        assert!(got == sent);
        [got.t_min, got.t_max].map(|column| match column.unwrap().storage {
            Some(Storage::Data(data)) => arena.range_of(&data).is_some(),
            _ => false,
        })
    }

    #[tokio::test]
    async fn arrays_in_frames_of_their_own_are_read_in_place() {
        assert_eq!(in_place(PIECE_BYTES).await, [true; 2]);
        assert_eq!(in_place(usize::MAX).await, [true; 2]);
        assert_eq!(in_place(16 << 10).await, [false; 2]);
    }
}
