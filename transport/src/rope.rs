//! Bytes in pieces, so that large arrays pass through a message without being copied.

use std::{collections::VecDeque, io::IoSlice};

use bytes::{Buf, BufMut, Bytes, BytesMut, buf::UninitSlice};

/// Less than this is copied. A piece that is kept also keeps the whole buffer that it lies in.
pub const LEAST_KEPT_BYTES: usize = 128 << 10;

/// Written at the back, and read at the front.
#[derive(Default)]
pub struct Rope {
    /// None is empty.
    pieces: VecDeque<Bytes>,
    piece_bytes: usize,
    /// What was copied in after the last piece.
    tail: BytesMut,
}

impl Rope {
    /// Adds the first of some `expected` bytes.
    pub(crate) fn receive(&mut self, bytes: Bytes, expected: usize) {
        // After two small parts in a row, the rest will most likely come in small ones too.
        if bytes.len() < LEAST_KEPT_BYTES && !self.tail.is_empty() {
            self.tail.reserve(expected);
        }
        self.put(bytes);
    }

    /// Makes a piece of the tail, so that reading it copies nothing.
    pub(crate) fn seal(&mut self) {
        let tail = self.tail.split().freeze();
        self.push(tail);
    }

    pub fn into_pieces(mut self) -> VecDeque<Bytes> {
        self.seal();
        self.pieces
    }

    fn push(&mut self, piece: Bytes) {
        self.piece_bytes += piece.len();
        self.pieces.extend((!piece.is_empty()).then_some(piece));
    }
}

impl From<Bytes> for Rope {
    fn from(piece: Bytes) -> Self {
        Self::from_iter([piece])
    }
}

impl FromIterator<Bytes> for Rope {
    fn from_iter<Pieces: IntoIterator<Item = Bytes>>(pieces: Pieces) -> Self {
        let mut rope = Self::default();
        pieces.into_iter().for_each(|piece| rope.push(piece));
        rope
    }
}

impl Buf for Rope {
    fn remaining(&self) -> usize {
        self.piece_bytes + self.tail.len()
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.front().map_or(&self.tail[..], |piece| piece)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let parts = self.pieces.iter().map(|piece| &piece[..]).chain([&self.tail[..]]);
        let parts = parts.filter(|part| !part.is_empty());
        slices.iter_mut().zip(parts).map(|(slice, part)| *slice = IoSlice::new(part)).count()
    }

    fn advance(&mut self, mut count: usize) {
        while let Some(piece) = self.pieces.front_mut() {
            let step = count.min(piece.len());
            piece.advance(step);
            (self.piece_bytes, count) = (self.piece_bytes - step, count - step);
            if !piece.is_empty() {
                return;
            }
            self.pieces.pop_front();
        }
        self.tail.advance(count);
    }

    /// Copies only what lies in several pieces.
    fn copy_to_bytes(&mut self, count: usize) -> Bytes {
        if let Some(piece) = self.pieces.front().filter(|piece| count <= piece.len()) {
            let bytes = piece.slice(..count);
            self.advance(count);
            return bytes;
        }
        let mut joined = BytesMut::with_capacity(count);
        joined.put(self.take(count));
        joined.freeze()
    }
}

#[expect(unsafe_code, reason = "prost writes only to a `BufMut`")]
// SAFETY: the three methods that the trait's contract is about are those of the tail.
unsafe impl BufMut for Rope {
    fn remaining_mut(&self) -> usize {
        self.tail.remaining_mut()
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        // SAFETY: the caller has filled that much of what `chunk_mut` gave, which is the tail's.
        unsafe { self.tail.advance_mut(count) }
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.tail.chunk_mut()
    }

    fn put<T: Buf>(&mut self, mut source: T) {
        if source.remaining() < LEAST_KEPT_BYTES {
            // A tail with no room at all would take over the source's buffer, however large.
            self.tail.reserve(source.remaining());
            return self.tail.put(source);
        }
        self.seal();
        self.push(source.copy_to_bytes(source.remaining()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_part_does_not_keep_its_buffer() {
        let mut buffer = BytesMut::with_capacity(1 << 20);
        buffer.put_u32(7);
        let mut rope = Rope::default();
        rope.receive(buffer.freeze(), 4);
        assert!(rope.tail.capacity() < 100);
        assert_eq!(rope.get_u32(), 7);
    }
}
