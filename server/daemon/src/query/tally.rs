//! Closest hits per face, or the deposits of paths, added up over a query's slices.

use std::{collections::BTreeMap, iter, mem};

use bytemuck::{cast_slice, pod_read_unaligned};
use bytes::Bytes;
use raycastd_model::TallyEntry;

use crate::{budget::Charge, error::Result, sync::offload};

/// What an entry takes in a half-full B-tree node.
const ENTRY_BYTES: u64 = 40;

pub struct Tally {
    rays: BTreeMap<(u32, u32), u64>,
    charge: Charge,
}

impl Tally {
    pub fn new(charge: Charge) -> Self {
        Self { rays: BTreeMap::new(), charge }
    }

    pub async fn add(&mut self, entries: Bytes) -> Result<()> {
        let mut total = mem::take(&mut self.rays);
        // An insertion takes about as long as copying a few hundred bytes.
        let add = offload(entries.len() as u64 * 32, move || {
            for TallyEntry { instance, primitive, rays } in read(&entries) {
                let sum = total.entry((instance, primitive)).or_default();
                // The amounts of paths are signed.
                *sum = sum.wrapping_add(rays);
            }
            Ok(total)
        });
        self.rays = add.await?;
        self.charge.grow_to(self.rays.len() as u64 * ENTRY_BYTES)
    }

    /// Removes the first entries, up to `bytes` of them.
    pub async fn take(&mut self, bytes: u64) -> Result<Option<Bytes>> {
        let mut rest = mem::take(&mut self.rays);
        let count = rest.len().min(bytes as usize / size_of::<TallyEntry>());
        let take = offload(count as u64 * 128, move || {
            let entries: Vec<_> = iter::from_fn(|| rest.pop_first())
                .take(count)
                .map(|((instance, primitive), rays)| TallyEntry { instance, primitive, rays })
                .collect();
            Ok((rest, (count > 0).then(|| Bytes::copy_from_slice(cast_slice(&entries)))))
        });
        let entries;
        (self.rays, entries) = take.await?;
        Ok(entries)
    }
}

/// Sorts one slice's entries and joins those of one face. Slices do this in parallel, which
/// leaves little for [`Tally::add`].
pub fn condense(entries: &[u8]) -> Bytes {
    let face = |entry: &TallyEntry| u64::from(entry.instance) << 32 | u64::from(entry.primitive);
    let mut entries: Vec<_> = read(entries).collect();
    entries.sort_unstable_by_key(face);
    entries.dedup_by(|next, kept| {
        (face(next) == face(kept)).then(|| kept.rays = kept.rays.wrapping_add(next.rays)).is_some()
    });
    Bytes::copy_from_slice(cast_slice(&entries))
}

fn read(entries: &[u8]) -> impl Iterator<Item = TallyEntry> {
    entries.chunks_exact(size_of::<TallyEntry>()).map(pod_read_unaligned)
}
