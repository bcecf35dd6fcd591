//! Counting bytes against a limit.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytesize::ByteSize;

use crate::error::{Error, Result};

pub struct Budget {
    /// The flag that sets the limit.
    flag: &'static str,
    /// What the limit is called in a refusal.
    name: &'static str,
    /// How long a refused caller should wait.
    wait: Duration,
    limit: u64,
    used: AtomicU64,
    /// A budget that this one is a share of.
    parent: Option<Arc<Budget>>,
    reclaim: OnceLock<Box<Reclaim>>,
}

/// Drops charges that can be spared, until its argument says that there is room.
type Reclaim = dyn Fn(&dyn Fn() -> bool) + Send + Sync;

impl Budget {
    fn new(flag: &'static str, name: &'static str, wait: Duration, limit: u64) -> Arc<Self> {
        let (used, parent, reclaim) = Default::default();
        Arc::new(Self { flag, name, wait, limit, used, parent, reclaim })
    }

    pub fn host(limit: u64) -> Arc<Self> {
        Self::new("host-memory", "host memory", Duration::from_millis(500), limit)
    }

    pub fn imported(limit: u64) -> Arc<Self> {
        Self::new("imported-memory", "clients' device memory", Duration::from_millis(500), limit)
    }

    pub fn queue(limit: u64) -> Arc<Self> {
        Self::new("queue-memory", "the queue", Duration::from_millis(20), limit)
    }

    /// The part that one client may use, so that a slow one leaves room for the others.
    pub fn client_share(self: &Arc<Self>) -> Arc<Self> {
        Arc::new(Self {
            name: "this client's half of the queue",
            limit: self.limit / 2,
            used: 0.into(),
            parent: Some(self.clone()),
            reclaim: OnceLock::new(),
            ..**self
        })
    }

    /// Has `reclaim` run before a charge is refused. It must not wait for whoever charges.
    pub fn reclaim_with(&self, reclaim: impl Fn(&dyn Fn() -> bool) + Send + Sync + 'static) {
        self.reclaim.get_or_init(|| Box::new(reclaim));
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn charge(self: &Arc<Self>, bytes: u64) -> Result<Charge> {
        self.take(bytes)?;
        Ok(Charge { budget: self.clone(), bytes })
    }

    fn take(&self, bytes: u64) -> Result<()> {
        let add = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= self.limit);
        let has_room = || add(self.used()).is_some();
        if let Some(reclaim) = self.reclaim.get().filter(|_| bytes <= self.limit && !has_room()) {
            reclaim(&has_room);
        }
        self.used.fetch_update(Relaxed, Relaxed, add).map_err(|used| self.refusal(bytes, used))?;
        let Some(parent) = &self.parent else { return Ok(()) };
        parent.take(bytes).inspect_err(|_| _ = self.used.fetch_sub(bytes, Relaxed))
    }

    fn give(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
        if let Some(parent) = &self.parent {
            parent.give(bytes);
        }
    }

    fn refusal(&self, bytes: u64, used: u64) -> Error {
        let wait = (bytes <= self.limit).then_some(self.wait);
        let [bytes, used, limit] = [bytes, used, self.limit].map(ByteSize);
        let problem = format!("{} has no room for {bytes}: {used} of {limit} is in use", self.name);
        Error::Exhausted { limit: self.flag, problem, wait }
    }
}

/// Bytes taken from a budget, and given back on drop.
pub struct Charge {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Charge {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Raises the charge to at least `bytes`.
    pub fn grow_to(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.budget.limit {
            return Err(self.budget.refusal(bytes, self.budget.used() - self.bytes));
        }
        self.budget.take(bytes.saturating_sub(self.bytes))?;
        self.bytes = self.bytes.max(bytes);
        Ok(())
    }

    /// Moves `bytes` of this charge, or all that it has, into a charge of their own.
    pub fn split(&mut self, bytes: u64) -> Self {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Self { budget: self.budget.clone(), bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.give(self.bytes);
    }
}
