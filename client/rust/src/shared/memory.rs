//! A session's shared memory: slots that chunks are copied through, and the caller's buffers.

use std::{
    io,
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use raycastd_proto::wire::AttachRequest;
use raycastd_transport::{lock, memory::Piece};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Region, Span, region::Endpoint};
use crate::options::LEAST_SILENCE;

/// Holds 2^18 packed rays and their records.
pub(crate) const SLOT_BYTES: usize = (12 << 20) + 1024;
const MAX_SLOTS: usize = 16;
/// How long batches go over the socket after the daemon would not take a slot.
const REFUSAL_PAUSE: Duration = Duration::from_secs(5);

pub(crate) struct Memory {
    pub(super) endpoint: Arc<Endpoint>,
    free_slots: Mutex<Vec<Slot>>,
    slot_budget: Arc<Semaphore>,
    refused: Mutex<Option<Instant>>,
    buffers: Mutex<Vec<MappedBuffer>>,
}

/// Room for one chunk. A slot whose chunk did not finish is dropped, never used again.
pub(crate) struct Slot {
    pub region: Arc<Region>,
    pub mapping: Piece,
    _permit: OwnedSemaphorePermit,
}

/// Where a caller's buffer is mapped.
struct MappedBuffer {
    addresses: Range<usize>,
    region: Weak<Region>,
    /// Alive while the buffer is mapped. The region is no such sign: a cancelled chunk may keep it.
    mapped: Weak<()>,
}

/// Keeps a caller's buffer attached and listed.
pub(super) struct Attachment {
    _region: Arc<Region>,
    _mapped: Arc<()>,
}

impl Memory {
    pub fn new(socket: PathBuf, client: String, token: String, attach_time: Duration) -> Self {
        Self {
            endpoint: Arc::new(Endpoint {
                socket,
                request: AttachRequest { client, token, device_memory: None },
                attach_time,
            }),
            free_slots: Mutex::default(),
            slot_budget: Arc::new(Semaphore::new(MAX_SLOTS)),
            refused: Mutex::default(),
            buffers: Mutex::default(),
        }
    }

    /// A slot, unless all are in use or the daemon takes no more.
    pub async fn slot(&self) -> Option<Slot> {
        let slot = lock(&self.free_slots).pop();
        let is_refused = lock(&self.refused).is_some_and(|when| when.elapsed() < REFUSAL_PAUSE);
        if slot.is_some() || is_refused {
            return slot;
        }
        let permit = self.slot_budget.clone().try_acquire_owned().ok()?;
        let (region, mapping) = Region::new(self.endpoint.clone(), SLOT_BYTES).ok()?;
        // The connection can take the chunk, and finds out whether the daemon has stopped.
        if region.attach_within(LEAST_SILENCE).await.is_err() {
            self.note_refusal();
            return None;
        }
        Some(Slot { region, mapping, _permit: permit })
    }

    /// Sends batches over the socket for a while. The free slots would be refused too, if they
    /// date from before a restart.
    pub fn note_refusal(&self) {
        *lock(&self.refused) = Some(Instant::now());
        lock(&self.free_slots).clear();
    }

    pub fn put_back(&self, slot: Slot) {
        lock(&self.free_slots).push(slot);
    }

    /// Memory for a caller's buffer, and its attachment if the daemon took it.
    pub(super) async fn buffer(&self, bytes: usize) -> io::Result<(Piece, Option<Attachment>)> {
        let (region, mapping) = Region::new(self.endpoint.clone(), bytes)?;
        if region.attach().await.is_err() {
            return Ok((mapping, None));
        }
        let mapped = Arc::new(());
        let mut buffers = lock(&self.buffers);
        buffers.retain(|listing| listing.mapped.strong_count() > 0);
        buffers.push(MappedBuffer {
            addresses: addresses(&mapping),
            region: Arc::downgrade(&region),
            mapped: Arc::downgrade(&mapped),
        });
        Ok((mapping, Some(Attachment { _region: region, _mapped: mapped })))
    }

    /// Where `bytes` lie in a region, if the daemon can use them in place.
    pub fn locate(&self, bytes: &[u8]) -> Option<Span> {
        let wanted = addresses(bytes);
        if bytes.is_empty() || !wanted.start.is_multiple_of(16) {
            return None;
        }
        let buffers = lock(&self.buffers);
        let listing = buffers.iter().find(|MappedBuffer { addresses, mapped, .. }| {
            addresses.start <= wanted.start
                && wanted.end <= addresses.end
                && mapped.strong_count() > 0
        })?;
        let start = wanted.start - listing.addresses.start;
        Some(Span::new(&listing.region.upgrade()?, start..start + bytes.len()))
    }
}

fn addresses(bytes: &[u8]) -> Range<usize> {
    let pointers = bytes.as_ptr_range();
    pointers.start.addr()..pointers.end.addr()
}
