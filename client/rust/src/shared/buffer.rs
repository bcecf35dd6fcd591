//! Arrays that the GPU reads and writes in place.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

use bytemuck::Pod;
use raycastd_transport::memory::Piece;

use super::memory::Attachment;
use crate::{Error, Result, net::Session};

/// An array from [`Client::buffer`](crate::Client::buffer), used like a slice.
///
/// That client's queries copy no part of it that starts on a multiple of 16 bytes: neither
/// columns that need no conversion, nor the records of
/// [`closest_into`](crate::Geometry::closest_into). Coordinates need none if they are f32 and
/// either the geometry's origin is zero or they are [`relative`](crate::Rays::relative).
///
/// A forked child sees the same memory, not a copy of it.
pub struct SharedBuffer<T> {
    /// Before the mapping, whose addresses may be given out again once it is dropped.
    attachment: Option<Attachment>,
    mapping: Piece,
    bytes: usize,
    element: PhantomData<T>,
}

impl<T: Pod> SharedBuffer<T> {
    pub(crate) async fn new(session: &Session, length: usize) -> Result<Self> {
        let bytes = length.saturating_mul(size_of::<T>());
        let memory = match &session.memory {
            Some(memory) => memory.buffer(bytes).await,
            None => {
                Piece::create("raycastd", &[bytes.max(1)]).map(|(_, mut all)| (all.remove(0), None))
            }
        };
        let (mapping, attachment) = memory.map_err(|error| {
            Error::Exhausted(format!("cannot make a buffer of {length} elements: {error}"))
        })?;
        Ok(Self { attachment, mapping, bytes, element: PhantomData })
    }

    /// Whether the daemon shares this memory. If not, queries copy it like any other.
    pub fn is_shared(&self) -> bool {
        self.attachment.is_some()
    }
}

impl<T: Pod> Deref for SharedBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.mapping[..self.bytes])
    }
}

impl<T: Pod> DerefMut for SharedBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.mapping[..self.bytes])
    }
}

impl<T: Pod> fmt::Debug for SharedBuffer<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("SharedBuffer");
        fields.field("length", &self.len()).field("is_shared", &self.is_shared()).finish()
    }
}
