//! Queries: their sources, their results, and the pipeline that carries them in chunks.

mod allocation;
mod array;
mod camera;
mod chunk;
mod column;
mod flight;
mod hits;
mod pipeline;
mod plan;
mod rays;
mod sums;
mod verbs;

pub(crate) use allocation::Spares;
pub use camera::{Orthographic, Pinhole, look_at};
pub use column::Column;
pub use hits::{Field, Hits, Positions};
pub use rays::{Cull, Points, Rays};
pub use sums::Weights;
