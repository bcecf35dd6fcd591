//! Running a query: cutting it into slices, and turning their results into ordered chunks.

mod chunks;
mod materials;
mod pieces;
mod plan;
mod slice;
mod sums;
mod tally;

pub use chunks::Chunks;
