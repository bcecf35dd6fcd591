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

/// The device drains between slices, so they are this many times longer while nobody can be
/// waiting for a turn.
const STRETCH: u64 = 4;
/// How long a small query shows that its caller minds latency.
const HURRY: Duration = Duration::from_secs(1);

/// When the last small query came.
#[derive(Default)]
pub struct Hurry(Mutex<Option<Instant>>);

impl Hurry {
    pub fn note(&self, rays: u64, device: &Info) {
        if rays <= target(device).least_rays {
            *lock(&self.0) = Some(Instant::now());
        }
    }

    /// By how much to lengthen a slice for a client that is `alone` in holding geometry.
    pub fn stretch(&self, alone: bool) -> u64 {
        if alone && lock(&self.0).is_none_or(|when| when.elapsed() >= HURRY) { STRETCH } else { 1 }
    }
}

impl Pace {
    pub fn rays(&self, question: Question, device: &Info) -> u64 {
        self.cell(question).load(Relaxed).max(target(device).least_rays)
    }

    /// A quick slice can only raise the pace: small batches are mostly fixed cost, and say little
    /// about large ones.
    pub fn learn(&self, question: Question, device: &Info, report: &Report) {
        let (rays, cell) = (u64::from(report.ray_count), self.cell(question));
        let ideal = rays * target(device).nanos / report.gpu_nanos.max(1);
        if ideal >= rays {
            cell.fetch_max(ideal.min(4 * rays).min(device.max_slice_rays.into()), Relaxed);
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
