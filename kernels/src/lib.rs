//! The compute kernels as SPIR-V, the structs and constants that they share with the host, and
//! which of them serve each source and question.

#[macro_use]
mod shared_struct;

mod compiled;
pub mod constants;
pub mod layout;
pub mod params;
pub mod questions;
pub mod sources;

pub use compiled::*;
