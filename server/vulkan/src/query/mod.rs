//! Answering a slice: a source makes rays in device memory, walks answer them, and a sink writes
//! the results. Packed rays with records as their results skip the first and the last step.

mod answers;
mod columns;
mod fields;
mod filter;
mod job;
mod page;
mod pass;
mod paths;
mod rays;
mod reductions;
mod source;
mod tiles;
mod visits;
mod walk;

pub use job::Job;
pub use visits::Visits;
