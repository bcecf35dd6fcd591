//! How many rays make a slice of the right duration on one geometry.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use raycastd_engine::{Info, Question, Report};

use crate::sync::lock;

/// Rays in a slice, by kind of question; zero until measured.
#[derive(Default)]
pub struct Pace([AtomicU64; 6]);

struct Target {
    nanos: u64,
    /// Where slices start and below which they never go: with fewer rays the device is not full,
    /// and a slice takes as long as its longest ray.
    least_rays: u64,
}

const GPU: Target = Target { nanos: 1_000_000, least_rays: 65_536 };
const SOFTWARE: Target = Target { nanos: 20_000_000, least_rays: 256 };

/// The device drains between slices, so they are this many times longer while no other caller is
/// likely to want a turn.
const STRETCH: u64 = 4;
/// How long a query that wanted a turn soon keeps slices short.
const HURRY: Duration = Duration::from_secs(1);

/// When the last query came that was small, or whose client had company.
#[derive(Default)]
pub struct Hurry(Mutex<Option<Instant>>);

impl Hurry {
    pub fn note(&self, rays: u64, alone: bool, device: &Info) {
        if !alone || rays <= target(device).least_rays {
            *lock(&self.0) = Some(Instant::now());
        }
    }

    /// By how much to lengthen a slice for a client that is `alone` in holding geometry.
    pub fn stretch(&self, alone: bool) -> u64 {
        if alone && lock(&self.0).is_none_or(|when| when.elapsed() >= HURRY) { STRETCH } else { 1 }
    }
}

impl Pace {
    pub fn rays(&self, question: Question, device: &Info, stretch: u64) -> u64 {
        (self.cell(question).load(Relaxed) * stretch).max(target(device).least_rays)
    }

    /// A quick slice can only raise the pace: small batches are mostly fixed cost, and say little
    /// about large ones.
    pub fn learn(&self, question: Question, device: &Info, report: &Report) {
        let (rays, cell) = (u64::from(report.ray_count), self.cell(question));
        let ideal = rays * target(device).nanos / report.gpu_nanos.max(1);
        if ideal >= rays {
            cell.fetch_max(ideal.min(4 * rays).min(device.full_slice_rays.into()), Relaxed);
        } else {
            cell.store(ideal, Relaxed);
        }
    }

    fn cell(&self, question: Question) -> &AtomicU64 {
        &self.0[match question {
            Question::Closest => 0,
            Question::Any => 1,
            Question::Count | Question::Contains => 2,
            Question::All { .. } => 3,
            Question::ClosestPoint | Question::SignedDistance => 4,
            Question::Rays => 5,
        }]
    }
}

fn target(device: &Info) -> Target {
    if device.software { SOFTWARE } else { GPU }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_are_long_only_for_a_lone_client_with_large_queries() {
        let device = raycastd_engine::Engine::new(&Default::default()).unwrap().info().clone();
        let stretch_after = |rays, alone| {
            let hurry = Hurry::default();
            hurry.note(rays, alone, &device);
            // As if it had come just now, however slowly this test runs.
            lock(&hurry.0).iter_mut().for_each(|when| *when += 100 * HURRY);
            hurry.stretch(true)
        };
        assert_eq!(stretch_after(1 << 20, true), STRETCH);
        assert_eq!([stretch_after(100, true), stretch_after(1 << 20, false)], [1, 1]);
        assert_eq!(Hurry::default().stretch(false), 1);
        let unmeasured = |stretch| Pace::default().rays(Question::Closest, &device, stretch);
        assert_eq!(unmeasured(STRETCH), unmeasured(1));
    }
}
