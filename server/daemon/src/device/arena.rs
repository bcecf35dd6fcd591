//! Slots: the memory through which rays and results that travel by gRPC reach the device.
//!
//! A driver pins all the memory that it imports. So slots come in blocks, each a memfd, which are
//! made when no slot is free and given back when unused.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    ops::{Deref, DerefMut, Range},
    os::fd::OwnedFd,
    sync::{Arc, Mutex},
};

use raycastd_backend::{Key, MemoryRange};
use raycastd_transport::memory::Piece;
use raycastd_worker::message::ARENA;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    error::{Error, Result},
    store::{Keys, OwnedKey},
    sync::lock,
};

struct Class {
    bytes: usize,
    count: usize,
    per_block: usize,
    /// How many one client may hold or wait for, so that the others' turns come.
    per_client: usize,
}

/// Small batches have slots of their own, and never wait for those of large ones.
const CLASSES: [Class; 3] = [
    Class { bytes: 128 << 10, count: 256, per_block: 16, per_client: 64 },
    Class { bytes: Arena::SLOT_BYTES as usize, count: 16, per_block: 1, per_client: 7 },
    Class { bytes: (2 << 20) + (64 << 10), count: 64, per_block: 1, per_client: 56 },
];
/// The class whose slots may stay with a caller that is slow to send or to read. So nothing waits
/// for one: without, the same bytes go through the heap.
const LENT: usize = 2;

pub struct Arena {
    pools: [Pool; CLASSES.len()],
    /// By the address at which each is mapped.
    blocks: Mutex<BTreeMap<usize, Arc<Block>>>,
    keys: Arc<Keys>,
}

pub struct Block {
    pub file: Arc<OwnedFd>,
    addresses: Range<usize>,
    /// `None` for the first, which every worker starts with and which is never given back.
    key: Option<OwnedKey>,
}

impl Block {
    pub fn key(&self) -> Key {
        self.key.as_ref().map_or(ARENA, OwnedKey::get)
    }
}

struct Pool {
    /// A stack, so that the same few pages stay in use.
    free: Mutex<Vec<Space>>,
    permits: Arc<Semaphore>,
}

struct Space {
    piece: Piece,
    block: Arc<Block>,
    /// It has not been handed out since the arena last shrank.
    is_idle: bool,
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

    /// Also gives the memfd of the first block.
    pub fn new(keys: Arc<Keys>) -> io::Result<(Arc<Self>, Arc<OwnedFd>)> {
        let pools = CLASSES.map(|class| Pool {
            free: Mutex::default(),
            permits: Arc::new(Semaphore::new(class.count)),
        });
        let arena = Arc::new(Self { pools, blocks: Mutex::default(), keys });
        let file = arena.add_block(&CLASSES[0], None, &mut lock(&arena.pools[0].free))?;
        Ok((arena, file))
    }

    /// Waits for a slot of `bytes`.
    pub async fn take(self: &Arc<Self>, client: &SlotShare, bytes: u64) -> Result<DirtySlot> {
        let no_slot = || Error::Internal(format!("no slot holds {bytes} bytes"));
        let holds = |class: &Class| bytes <= class.bytes as u64;
        let class = CLASSES[..LENT].iter().position(holds).ok_or_else(no_slot)?;
        let share = client.permits[class].clone().acquire_owned().await.map_err(|_| no_slot())?;
        let permit =
            self.pools[class].permits.clone().acquire_owned().await.map_err(|_| no_slot())?;
        Ok(self.hand_out(client, class, bytes, [share, permit])?)
    }

    /// A slot of `bytes` that may be kept while the network is waited for, if one is free.
    pub fn lend(self: &Arc<Self>, client: &SlotShare, bytes: u64) -> Option<DirtySlot> {
        if bytes > CLASSES[LENT].bytes as u64 {
            return None;
        }
        let share = client.permits[LENT].clone().try_acquire_owned().ok()?;
        let permit = self.pools[LENT].permits.clone().try_acquire_owned().ok()?;
        self.hand_out(client, LENT, bytes, [share, permit]).ok()
    }

    /// `bytes` as the worker names them, if they are in a slot and the device can read them there.
    pub fn range_of(&self, bytes: &[u8]) -> Option<MemoryRange> {
        let block = self.block_of(bytes)?;
        let offset = (bytes.as_ptr().addr() - block.addresses.start) as u64;
        let range = MemoryRange { memory: block.key(), offset, length: bytes.len() as u64 };
        offset.is_multiple_of(Self::ALIGNMENT).then_some(range)
    }

    pub fn block_of(&self, bytes: &[u8]) -> Option<Arc<Block>> {
        let (start, blocks) = (bytes.as_ptr().addr(), lock(&self.blocks));
        let (_, block) = blocks.range(..=start).next_back()?;
        (!bytes.is_empty() && block.addresses.contains(&start)).then(|| block.clone())
    }

    /// The client's own last slot needs no wiping.
    fn hand_out(
        self: &Arc<Self>,
        client: &SlotShare,
        class: usize,
        bytes: u64,
        _permits: [OwnedSemaphorePermit; 2],
    ) -> io::Result<DirtySlot> {
        let mut free = lock(&self.pools[class].free);
        if free.is_empty() {
            self.add_block(&CLASSES[class], Some(self.keys.owned()), &mut free)?;
        }
        let own = free.iter().rposition(|space| space.client == client.id);
        let index = own.unwrap_or(free.len() - 1);
        let (space, length) =
            (Some(Space { is_idle: false, ..free.remove(index) }), bytes as usize);
        let slot = Slot { arena: self.clone(), class, space, length, _permits };
        Ok(DirtySlot { slot, client: client.id.clone() })
    }

    /// Adds the new block's slots to `free`, and gives its memfd.
    fn add_block(
        &self,
        class: &Class,
        key: Option<OwnedKey>,
        free: &mut Vec<Space>,
    ) -> io::Result<Arc<OwnedFd>> {
        let (file, pieces) = Piece::create("raycastd-slots", &vec![class.bytes; class.per_block])?;
        let start = pieces[0].as_ptr().addr();
        let addresses = start..start + class.bytes * class.per_block;
        let block = Arc::new(Block { file: file.clone(), addresses, key });
        free.extend(pieces.into_iter().map(|piece| Space {
            piece,
            block: block.clone(),
            is_idle: false,
            client: "".into(),
            used: 0,
        }));
        lock(&self.blocks).insert(start, block);
        Ok(file)
    }

    /// Gives back the blocks that nothing has used since the last call.
    pub fn shrink(&self) {
        for (pool, class) in self.pools.iter().zip(&CLASSES) {
            let (mut free, mut idle) = (lock(&pool.free), HashMap::<Key, usize>::new());
            for space in free.iter_mut() {
                if std::mem::replace(&mut space.is_idle, true) {
                    *idle.entry(space.block.key()).or_default() += 1;
                }
            }
            idle.retain(|&key, &mut count| key != ARENA && count == class.per_block);
            let unused: Vec<_> =
                free.extract_if(.., |space| idle.contains_key(&space.block.key())).collect();
            drop(free);
            lock(&self.blocks).retain(|_, block| !idle.contains_key(&block.key()));
            drop(unused);
        }
    }

    pub fn bytes(&self) -> u64 {
        lock(&self.blocks).values().map(|block| block.addresses.len() as u64).sum()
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
    /// Bytes of the slot, as the worker names them.
    pub fn range(&self, at: Range<u64>) -> MemoryRange {
        let place = self.space.as_ref().map(|space| (space.block.key(), space.piece.offset()));
        let (memory, start) = place.unwrap_or((ARENA, 0));
        MemoryRange { memory, offset: start + at.start, length: at.end - at.start }
    }

    pub fn block(&self) -> Option<Arc<Block>> {
        self.space.as_ref().map(|space| space.block.clone())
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
        let (arena, _) = Arena::new(Keys::new(drop))?;
        let [first, second] = ["first", "second"].map(|id| SlotShare::new(id.into()));
        let mut slot = arena.take(&first, 4096).await?.wipe();
        slot.fill(7);
        let place = slot.range(0..0);
        drop(slot);
        for bytes in [16, 8192] {
            let slot = arena.take(&second, bytes).await?.wipe();
            assert_eq!(slot.range(0..0), place);
            assert!(slot.iter().all(|&byte| byte == 0));
        }
        Ok(())
    }

    #[tokio::test]
    async fn lent_slots_run_out_without_holding_anyone_up() -> Result<()> {
        let (arena, _) = Arena::new(Keys::new(drop))?;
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

    #[tokio::test]
    async fn blocks_come_with_use_and_go_without() -> Result<()> {
        let (arena, _) = Arena::new(Keys::new(drop))?;
        let (client, least) = (SlotShare::new("client".into()), arena.bytes());
        let kept = arena.take(&client, 1 << 20).await?.wipe();
        drop(arena.take(&client, 1 << 20).await?);
        arena.shrink();
        assert_eq!(arena.bytes(), least + 2 * Arena::SLOT_BYTES);
        arena.shrink();
        assert_eq!(arena.bytes(), least + Arena::SLOT_BYTES);
        assert_eq!(arena.range_of(&kept[128..256]), Some(kept.range(128..256)));
        drop(kept);
        (0..2).for_each(|_| arena.shrink());
        assert_eq!(arena.bytes(), least);
        Ok(())
    }
}
