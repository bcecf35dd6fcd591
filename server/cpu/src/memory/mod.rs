//! The backend's own memory, its budget, and the memory that it shares.

mod array;
mod budget;
mod shared;

pub use array::Array;
pub use budget::{Budget, Reservation};
pub use shared::{Attached, Mapping, Region};
