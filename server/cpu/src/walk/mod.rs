//! Walks through a tree. Their tests are in f32 and only ever rule out, so no answer depends on the
//! tree or on the SIMD width.

mod batch;
mod boxes;
mod bundle;
mod enclosure;
mod inside;
mod nearest;
mod search;
mod shear;
mod stream;
#[cfg(test)]
mod tests;
mod tiles;
mod tracer;
mod triangle_distance;
mod winding;

pub use batch::{Batch, Filter, Overdue};
pub use tiles::are_neighbours;
pub use tracer::Tracer;
