//! Whether other callers are likely to want a turn on the device soon.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::sync::lock;

/// How long a query that wanted a turn soon keeps slices short.
const CONTENTION_TIME: Duration = Duration::from_secs(1);

/// When the last query came that was small and had to share, or whose client had company.
#[derive(Default)]
pub struct Contention(Mutex<Option<Instant>>);

impl Contention {
    pub fn note(&self, is_small: bool, open_calls: usize, alone: bool) {
        if (is_small && open_calls > 1) || !alone {
            *lock(&self.0) = Some(Instant::now());
        }
    }

    /// Whether slices may be long, for a client that is `alone` in holding geometry.
    pub fn is_quiet(&self, alone: bool) -> bool {
        alone && lock(&self.0).is_none_or(|when| when.elapsed() >= CONTENTION_TIME)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_are_long_only_for_a_lone_client_whose_small_queries_wait_for_none() {
        let is_quiet_after = |is_small, open_calls, alone| {
            let contention = Contention::default();
            contention.note(is_small, open_calls, alone);
            // As if it had come just now, however slowly this test runs.
            lock(&contention.0).iter_mut().for_each(|when| *when += 100 * CONTENTION_TIME);
            contention.is_quiet(true)
        };
        assert!(is_quiet_after(false, 2, true) && is_quiet_after(true, 1, true));
        assert!(!is_quiet_after(true, 2, true) && !is_quiet_after(false, 1, false));
        assert!(!Contention::default().is_quiet(false));
    }
}
