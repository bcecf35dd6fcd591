//! End-to-end suites and the brute-force reference.

pub mod certificates;
pub mod daemon;

pub use raycastd_reference::{self as reference, shapes};
