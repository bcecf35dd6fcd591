//! How many rays make a slice of the right duration on one geometry.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use raycastd_backend::{Capabilities, Report};
use raycastd_model::Question;

/// Rays in a slice, by question; zero until measured.
#[derive(Default)]
pub struct SliceSizes([AtomicU64; Question::EVERY.len()]);

impl SliceSizes {
    /// For a slice that is `stretch` times as long as usual.
    pub fn rays(&self, question: Question, device: &Capabilities, stretch: u64) -> u64 {
        (self.0[question as usize].load(Relaxed) * stretch).max(device.least_slice_rays.into())
    }

    /// A quick slice can only raise the size: small batches are mostly fixed cost, and say little
    /// about large ones.
    pub fn learn(&self, question: Question, device: &Capabilities, report: &Report) {
        let (rays, cell) = (u64::from(report.ray_count), &self.0[question as usize]);
        let ideal = rays * device.slice_nanos / report.gpu_nanos.max(1);
        if ideal >= rays {
            cell.fetch_max(ideal.min(4 * rays).min(device.full_slice_rays.into()), Relaxed);
        } else {
            cell.store(ideal, Relaxed);
        }
    }
}
