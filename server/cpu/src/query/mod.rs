//! From a slice to its results. A job cuts the slice into pieces, and one thread takes a piece
//! through its source, its question and its sink.

mod column;
mod fields;
mod filter;
mod job;
mod page;
mod paths;
mod piece;
mod plan;
mod pose;
mod reductions;
mod source;
mod tables;
mod transmittance;

pub use job::Job;
pub use piece::{Part, Piece};
pub use plan::Plan;
