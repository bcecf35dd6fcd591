//! Whether other callers are likely to want a turn on the device soon.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::sync::lock;

/// The device drains between slices, so they are this many times longer while no one else is about.
const STRETCH: u64 = 4;
/// How long a query that wanted a turn soon keeps slices short.
const CONTENTION_TIME: Duration = Duration::from_secs(1);

/// When the last query came that was small, or whose client had company.
#[derive(Default)]
pub struct Contention(Mutex<Option<Instant>>);

impl Contention {
    pub fn note(&self, is_small: bool, alone: bool) {
        if is_small || !alone {
            *lock(&self.0) = Some(Instant::now());
        }
    }

    /// By how much to lengthen a slice for a client that is `alone` in holding geometry.
    pub fn stretch(&self, alone: bool) -> u64 {
        if alone && lock(&self.0).is_none_or(|when| when.elapsed() >= CONTENTION_TIME) {
            STRETCH
        } else {
            1
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_are_long_only_for_a_lone_client_with_large_queries() {
        let stretch_after = |is_small, alone| {
            let contention = Contention::default();
            contention.note(is_small, alone);
            // As if it had come just now, however slowly this test runs.
            lock(&contention.0).iter_mut().for_each(|when| *when += 100 * CONTENTION_TIME);
            contention.stretch(true)
        };
        assert_eq!(stretch_after(false, true), STRETCH);
        assert_eq!([stretch_after(true, true), stretch_after(false, false)], [1, 1]);
        assert_eq!(Contention::default().stretch(false), 1);
    }
}
