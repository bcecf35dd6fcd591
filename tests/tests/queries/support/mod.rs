//! What the suites share: daemons, seeded batches, and the judge.

mod answers;
mod batch;
mod daemons;
mod judge;
mod subject;

use rand::{SeedableRng, rngs::StdRng};

pub use answers::{Answers, Row, assert_same_rows, rows_of};
pub use batch::Batch;
pub use daemons::{Shared, connect};
pub use subject::{Subject, scatter, upload};

pub fn seeded(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}

/// The seeds of a property test, ten times as many in a full run.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    0..if raycastd_tests::daemon::full() { 10 * count } else { count }
}

pub fn wide(vector: [f32; 3]) -> glam::DVec3 {
    glam::Vec3::from(vector).as_dvec3()
}

pub fn narrow(vector: glam::DVec3) -> [f32; 3] {
    vector.as_vec3().into()
}

/// A ray from t = 0 to infinity.
pub fn ray(origin: [f32; 3], direction: [f32; 3]) -> raycastd_client::Ray {
    raycastd_client::Ray { origin, t_min: 0.0, direction, t_max: f32::INFINITY }
}
