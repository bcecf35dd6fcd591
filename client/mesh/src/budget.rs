//! A limit on how much memory a file may unpack to, for formats in which a few bytes can stand for
//! any number of them.

use crate::error::{Result, cause};

const BASE_BYTES: u64 = 1 << 30;
const BYTES_PER_STORED_BYTE: u64 = 100;

pub(crate) struct Budget {
    pub limit: u64,
    spent: u64,
}

impl Budget {
    pub fn new(stored_bytes: u64) -> Self {
        Self { limit: BASE_BYTES + BYTES_PER_STORED_BYTE * stored_bytes, spent: 0 }
    }

    /// Call it before allocating `count` things of `size` bytes.
    pub fn spend(&mut self, count: u64, size: usize) -> Result<()> {
        self.spent = self.spent.saturating_add(count.saturating_mul(size as u64));
        if self.spent <= self.limit {
            return Ok(());
        }
        Err(cause!("the file reuses its data so often that it needs over {} MiB", self.limit >> 20))
    }
}
