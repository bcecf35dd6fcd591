//! Finds the bytes of a glTF file's buffer views.

use std::cell::OnceCell;

use super::buffer::Buffers;
use super::document::{View, item};
use super::meshopt;
use crate::budget::Budget;
use crate::error::{Result, cause};

pub(super) struct Views<'a> {
    views: &'a [View],
    buffers: Buffers<'a>,
    budget: &'a Budget,
    /// A compressed view is decoded when it is first used; most hold no geometry.
    decoded: Vec<OnceCell<Result<Vec<u8>>>>,
}

impl<'a> Views<'a> {
    pub fn new(views: &'a [View], buffers: Buffers<'a>, budget: &'a Budget) -> Self {
        Self { views, buffers, budget, decoded: vec![OnceCell::new(); views.len()] }
    }

    /// The most bytes that [`Self::get`] can give.
    pub fn most_bytes(&self, index: usize) -> u64 {
        match self.views.get(index).and_then(|view| view.extensions.meshopt.as_ref()) {
            Some(packed) => (packed.count as u64).saturating_mul(packed.byte_stride as u64),
            None => self.buffers.stored_bytes,
        }
    }

    pub fn get(&self, index: usize) -> Result<&[u8]> {
        let view = item(self.views, index, "buffer view")?;
        let stored = |buffer, start: usize, length| {
            let (buffer, end) = (self.buffers.get(buffer)?, start.saturating_add(length));
            buffer.get(start..end).ok_or_else(|| {
                cause!("truncated: buffer view {index} ends at byte {end} of {}", buffer.len())
            })
        };
        let Some(packed) = &view.extensions.meshopt else {
            return stored(view.buffer, view.byte_offset, view.byte_length);
        };
        let compressed = stored(packed.buffer, packed.byte_offset, packed.byte_length)?;
        let decoded =
            self.decoded[index].get_or_init(|| meshopt::decode(packed, compressed, self.budget));
        decoded.as_deref().map_err(|error| error.clone().at(format_args!("buffer view {index}")))
    }
}
