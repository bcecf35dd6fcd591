//! Slots: the memory through which rays and results that travel by gRPC reach the device.

use std::{
    io,
    ops::{Deref, DerefMut},
    os::fd::OwnedFd,
    sync::{Arc, Mutex},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    clients::Client,
    error::{Error, Result},
    memory::Piece,
    sync::lock,
};

struct Class {
    bytes: usize,
    count: usize,
    /// How many one client may hold or wait for, so that the others' turns come.
    per_client: usize,
}

/// Small batches have slots of their own, and never wait for those of large ones.
const CLASSES: [Class; 2] = [
    Class { bytes: 128 << 10, count: 256, per_client: 64 },
    Class { bytes: Arena::SLOT_BYTES as usize, count: 24, per_client: 10 },
];

pub struct Arena {
    pools: [Pool; 2],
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
pub struct SlotShare([Arc<Semaphore>; 2]);

impl Default for SlotShare {
    fn default() -> Self {
        Self(CLASSES.map(|class| Arc::new(Semaphore::new(class.per_client))))
    }
}

impl Arena {
    /// The size of the largest slot.
    pub const SLOT_BYTES: u64 = 8 << 20;

    pub(super) fn new() -> io::Result<(Arc<Self>, Arc<OwnedFd>)> {
        let lengths = CLASSES.map(|class| vec![class.bytes; class.count]).concat();
        let (file, pieces) = Piece::create("raycastd-slots", &lengths)?;
        let mut spaces =
            pieces.into_iter().map(|piece| Space { piece, client: "".into(), used: 0 });
        let pools = CLASSES.map(|class| Pool {
            free: Mutex::new(spaces.by_ref().take(class.count).collect()),
            permits: Arc::new(Semaphore::new(class.count)),
        });
        Ok((Arc::new(Self { pools }), file))
    }

    /// Waits for a slot of `bytes`.
    pub async fn take(self: &Arc<Self>, client: &Client, bytes: u64) -> Result<Taken> {
        let no_slot = || Error::Internal(format!("no slot holds {bytes} bytes"));
        let length = bytes as usize;
        let class = CLASSES.iter().position(|class| length <= class.bytes).ok_or_else(no_slot)?;
        let pool = &self.pools[class];
        let share = client.slots.0[class].clone().acquire_owned().await.map_err(|_| no_slot())?;
        let permit = pool.permits.clone().acquire_owned().await.map_err(|_| no_slot())?;
        let space = Some(lock(&pool.free).pop().ok_or_else(no_slot)?);
        let slot = Slot { arena: self.clone(), class, space, length, _permits: [share, permit] };
        Ok(Taken { slot, client: client.id.clone() })
    }
}

/// A slot that may still hold another client's bytes.
pub struct Taken {
    slot: Slot,
    client: Arc<str>,
}

impl Taken {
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
    use crate::clients::Clients;

    #[tokio::test]
    async fn a_slot_shows_nothing_of_its_last_client() -> Result<()> {
        let (arena, _) = Arena::new()?;
        let clients = Clients::new(1 << 20);
        let (first, second) = (clients.get(b"first", "")?, clients.get(b"second", "")?);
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
}
