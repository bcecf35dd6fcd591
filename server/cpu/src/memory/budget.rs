//! Counting memory against a limit.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use raycastd_backend::{Error, Result};

use crate::faults::Faults;

/// The reservations of every budget in the process.
static LIVE: AtomicU64 = AtomicU64::new(0);

pub struct Budget {
    limit: u64,
    used: Arc<AtomicU64>,
    pub faults: Faults,
}

/// Bytes that count against a budget until this is dropped.
pub struct Reservation {
    pub bytes: u64,
    used: Arc<AtomicU64>,
}

impl Budget {
    pub fn new(limit: u64, faults: Faults) -> Self {
        Self { limit, used: Arc::default(), faults }
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn live_reservations() -> u64 {
        LIVE.load(Relaxed)
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        self.faults.count_call("reserving memory")?;
        let (bytes, limit) = (bytes as u64, self.limit);
        let add = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= limit);
        self.used.fetch_update(Relaxed, Relaxed, add).map_err(|used| {
            Error::OutOfMemory(format!(
                "{bytes} bytes are needed, and {used} of {limit} are in use"
            ))
        })?;
        LIVE.fetch_add(1, Relaxed);
        Ok(Reservation { bytes, used: self.used.clone() })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Relaxed);
        LIVE.fetch_sub(1, Relaxed);
    }
}
