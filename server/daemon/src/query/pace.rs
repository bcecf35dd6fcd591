//! How many rays make a slice of the right duration on one geometry.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use raycastd_engine::{Info, Question, Report};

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

impl Pace {
    pub fn rays(&self, question: Question, device: &Info) -> u64 {
        self.cell(question).load(Relaxed).max(target(device).least_rays)
    }

    /// A quick slice can only raise the pace, and a slow one only lower it: small batches are
    /// mostly fixed cost, and say little about large ones.
    pub fn learn(&self, question: Question, device: &Info, report: &Report) {
        let (rays, cell) = (u64::from(report.ray_count), self.cell(question));
        let ideal = rays * target(device).nanos / report.gpu_nanos.max(1);
        if ideal >= rays {
            cell.fetch_max(ideal.min(4 * rays).min(device.max_slice_rays.into()), Relaxed);
        } else {
            cell.fetch_min(ideal, Relaxed);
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
