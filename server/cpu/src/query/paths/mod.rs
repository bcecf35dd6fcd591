//! Paths among materials. All of a piece's paths take each bounce together, as one batch of rays.

mod course;
mod follow;
mod sinks;

pub use follow::follow;
pub use sinks::{Amounts, Deposits, Echoes, Gathering, Recording};
