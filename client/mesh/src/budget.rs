//! A limit on how much memory a file may unpack to, for formats in which a few bytes can stand for
//! any number of them.

use std::cell::Cell;

use crate::error::{Result, cause};

const BASE_BYTES: u64 = 1 << 30;
const BYTES_PER_STORED_BYTE: u64 = 100;

pub(crate) struct Budget {
    pub limit: u64,
    spent: Cell<u64>,
}

impl Budget {
    pub fn new(stored_bytes: u64) -> Self {
        Self { limit: BASE_BYTES + BYTES_PER_STORED_BYTE * stored_bytes, spent: Cell::new(0) }
    }

    /// Call it before allocating `count` things of `size` bytes.
    pub fn spend(&self, count: u64, size: usize) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(count.saturating_mul(size as u64)));
        if self.spent.get() <= self.limit {
            return Ok(());
        }
        Err(cause!("the file unpacks to over {} MiB, the limit for its size", self.limit >> 20))
    }
}
