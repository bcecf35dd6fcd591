//! Slots: the memory through which rays and results that travel by gRPC reach the device.

use std::{
    io,
    ops::{Deref, DerefMut, Range},
    os::fd::OwnedFd,
    sync::{Arc, Mutex},
};

use raycastd_transport::memory::Piece;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    error::{Error, Result},
    sync::lock,
};

struct Class {
    bytes: usize,
    count: usize,
    /// How many one client may hold or wait for, so that the others' turns come.
    per_client: usize,
}

/// Small batches have slots of their own, and never wait for those of large ones.
const CLASSES: [Class; 3] = [
    Class { bytes: 128 << 10, count: 256, per_client: 64 },
    Class { bytes: Arena::SLOT_BYTES as usize, count: 16, per_client: 7 },
    Class { bytes: (2 << 20) + (64 << 10), count: 64, per_client: 56 },
];
/// The class whose slots may stay with a caller that is slow to send or to read. So nothing waits
/// for one: without, the same bytes go through the heap.
const LENT: usize = 2;

pub struct Arena {
    pools: [Pool; CLASSES.len()],
    addresses: Range<usize>,
}

struct Pool {
    /// A stack, so that the same few pages stay in use.
    free: Mutex<Vec<Space>>,
    permits: Arc<Semaphore>,
}

struct Space {
    piece: Piece,
    /// The last user, who has written nothing beyond `used` bytes.
    client: Arc<str>,
    used: usize,
}

/// One client's claim on each class of slot.
pub struct SlotShare {
    id: Arc<str>,
    permits: [Arc<Semaphore>; CLASSES.len()],
}

impl SlotShare {
    pub fn new(id: Arc<str>) -> Self {
        Self { id, permits: CLASSES.map(|class| Arc::new(Semaphore::new(class.per_client))) }
    }
}

impl Arena {
    /// The size of the largest slot.
    pub const SLOT_BYTES: u64 = 8 << 20;
    /// Each array in a slot starts on a line of the GPU's cache.
    pub const ALIGNMENT: u64 = 128;

    pub fn new() -> io::Result<(Arc<Self>, Arc<OwnedFd>)> {
        let lengths = CLASSES.map(|class| vec![class.bytes; class.count]).concat();
        let (file, pieces) = Piece::create("raycastd-slots", &lengths)?;
        let start = pieces[0].as_ptr().addr();
        let addresses = start..start + lengths.iter().sum::<usize>();
        let mut spaces =
            pieces.into_iter().map(|piece| Space { piece, client: "".into(), used: 0 });
        let pools = CLASSES.map(|class| Pool {
            free: Mutex::new(spaces.by_ref().take(class.count).collect()),
            permits: Arc::new(Semaphore::new(class.count)),
        });
        Ok((Arc::new(Self { pools, addresses }), file))
    }

    /// Waits for a slot of `bytes`.
    pub async fn take(self: &Arc<Self>, client: &SlotShare, bytes: u64) -> Result<DirtySlot> {
        let no_slot = || Error::Internal(format!("no slot holds {bytes} bytes"));
        let holds = |class: &Class| bytes <= class.bytes as u64;
        let class = CLASSES[..LENT].iter().position(holds).ok_or_else(no_slot)?;
        let share = client.permits[class].clone().acquire_owned().await.map_err(|_| no_slot())?;
        let permit =
            self.pools[class].permits.clone().acquire_owned().await.map_err(|_| no_slot())?;
        self.hand_out(client, class, bytes, [share, permit]).ok_or_else(no_slot)
    }

    /// A slot of `bytes` that may be kept while the network is waited for, if one is free.
    pub fn lend(self: &Arc<Self>, client: &SlotShare, bytes: u64) -> Option<DirtySlot> {
        if bytes > CLASSES[LENT].bytes as u64 {
            return None;
        }
        let share = client.permits[LENT].clone().try_acquire_owned().ok()?;
        let permit = self.pools[LENT].permits.clone().try_acquire_owned().ok()?;
        self.hand_out(client, LENT, bytes, [share, permit])
    }

    /// Where `bytes` start in the arena, if they are in it and the device can read them there.
    pub fn offset_of(&self, bytes: &[u8]) -> Option<u64> {
        let start = Some(bytes.as_ptr().addr()).filter(|start| self.addresses.contains(start))?;
        Some((start - self.addresses.start) as u64).filter(|at| at.is_multiple_of(Self::ALIGNMENT))
    }

    /// The client's own last slot needs no wiping.
    fn hand_out(
        self: &Arc<Self>,
        client: &SlotShare,
        class: usize,
        bytes: u64,
        _permits: [OwnedSemaphorePermit; 2],
    ) -> Option<DirtySlot> {
        let mut free = lock(&self.pools[class].free);
        let own = free.iter().rposition(|space| space.client == client.id);
        let index = own.or(free.len().checked_sub(1))?;
        let (space, length) = (Some(free.remove(index)), bytes as usize);
        let slot = Slot { arena: self.clone(), class, space, length, _permits };
        Some(DirtySlot { slot, client: client.id.clone() })
    }
}

/// A slot that may still hold another client's bytes.
pub struct DirtySlot {
    slot: Slot,
    client: Arc<str>,
}

impl DirtySlot {
    /// How many bytes `wipe` writes.
    pub fn foreign_bytes(&self) -> u64 {
        let foreign = self.slot.space.as_ref().filter(|space| space.client != self.client);
        foreign.map_or(0, |space| space.used as u64)
    }

    pub fn wipe(self) -> Slot {
        let Self { mut slot, client } = self;
        if let Some(space) = &mut slot.space {
            if space.client != client {
                space.piece[..space.used].fill(0);
                (space.client, space.used) = (client, 0);
            }
            space.used = space.used.max(slot.length);
        }
        slot
    }
}

/// Bytes of the arena that hold nothing of any other client's.
pub struct Slot {
    arena: Arc<Arena>,
    class: usize,
    /// `None` only while dropping.
    space: Option<Space>,
    length: usize,
    _permits: [OwnedSemaphorePermit; 2],
}

impl Slot {
    /// Where the slot starts in the arena.
    pub fn offset(&self) -> u64 {
        self.space.as_ref().map_or(0, |space| space.piece.offset())
    }

    pub fn is_lent(&self) -> bool {
        self.class == LENT
    }
}

impl AsRef<[u8]> for Slot {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Deref for Slot {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.space.as_ref().map_or(&[], |space| &space.piece[..self.length])
    }
}

impl DerefMut for Slot {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.space.as_mut().map_or(&mut [], |space| &mut space.piece[..self.length])
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        lock(&self.arena.pools[self.class].free).extend(self.space.take());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_slot_shows_nothing_of_its_last_client() -> Result<()> {
        let (arena, _) = Arena::new()?;
        let [first, second] = ["first", "second"].map(|id| SlotShare::new(id.into()));
        let mut slot = arena.take(&first, 4096).await?.wipe();
        slot.fill(7);
        let offset = slot.offset();
        drop(slot);
        for bytes in [16, 8192] {
            let slot = arena.take(&second, bytes).await?.wipe();
            assert_eq!(slot.offset(), offset);
            assert!(slot.iter().all(|&byte| byte == 0));
        }
        Ok(())
    }

    #[tokio::test]
    async fn lent_slots_run_out_without_holding_anyone_up() -> Result<()> {
        let (arena, _) = Arena::new()?;
        let [slow, other] = ["slow", "other"].map(|id| SlotShare::new(id.into()));
        let all_of =
            |client| std::iter::from_fn(|| arena.lend(client, 1 << 20)).collect::<Vec<_>>();
        let (mut most, rest) = (all_of(&slow), all_of(&other));
        assert!(!rest.is_empty() && most.len() + rest.len() == CLASSES[LENT].count);
        assert!(!arena.take(&other, 1 << 20).await?.wipe().is_lent());

        most.pop().map(DirtySlot::wipe).into_iter().for_each(|mut slot| slot.fill(7));
        let again = arena.lend(&other, 1 << 20).map(DirtySlot::wipe);
        assert!(again.is_some_and(|slot| slot.iter().all(|&byte| byte == 0)));
        Ok(())
    }
}
