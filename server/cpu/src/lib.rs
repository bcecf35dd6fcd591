//! The backend that traces rays on the host's cores. It needs no driver.
//!
//! `tree` and `geometry` build, `walk` finds the faces that may answer a ray or a point, `exact`
//! decides, and `query` turns slices into rays and answers into fields.

mod backend;
mod capabilities;
mod exact;
mod faults;
mod geometry;
mod memory;
mod query;
mod random;
mod round;
mod self_test;
mod simd;
mod tree;
mod vector;
mod walk;

pub use backend::Cpu;
pub use geometry::Geometry;
pub use memory::Mapping;
