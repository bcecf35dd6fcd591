//! The CPU backend beside Embree.

mod clock;
mod ours;
mod race;

pub use race::measure;
