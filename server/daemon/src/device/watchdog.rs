//! Catching a worker whose heart beats while its main thread is stuck in the driver.

use std::time::Duration;

/// How long a worker whose heart beats may spend in the driver, which compiles pipelines there.
pub const DRIVER_PATIENCE: Duration = Duration::from_secs(120);
/// How often the scheduler looks at its oldest round.
pub const WATCH_INTERVAL: Duration = Duration::from_secs(5);

/// The looks that are left until the oldest round is overdue. Counting, rather than reading the
/// clock, leaves out any time for which the whole daemon was suspended.
pub struct RoundDeadline(u64);

impl RoundDeadline {
    /// For a round whose submission has `timeout`, after loads that may take `loading`.
    pub fn new(timeout: Duration, loading: Duration) -> Self {
        Self((DRIVER_PATIENCE + timeout + loading).div_duration_f64(WATCH_INTERVAL).ceil() as u64)
    }

    /// Counts a look, and says whether the round is overdue.
    pub fn runs_out(&mut self) -> bool {
        self.0.checked_sub(1).map(|left| self.0 = left).is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_gets_the_timeout_once_however_long_that_is() {
        for (timeout, loading, expected) in
            [(1, 0, 125), (5, 0, 125), (300, 0, 420), (3600, 40, 3760)]
        {
            let mut deadline =
                RoundDeadline::new(Duration::from_secs(timeout), Duration::from_secs(loading));
            let looks = (0..).take_while(|_| !deadline.runs_out()).count() as u32;
            assert_eq!(looks * WATCH_INTERVAL, Duration::from_secs(expected));
        }
    }
}
