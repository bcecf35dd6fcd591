//! End-to-end suites and the brute-force reference.

pub mod certificates;
pub mod daemon;
pub mod reference;
pub mod shapes;
