//! Queries: their sources, their results, and the pipeline that carries them in chunks.

mod allocation;
mod array;
mod batch;
mod camera;
mod carrier;
mod chunk;
mod column;
mod exchange;
mod feed;
mod flight;
mod hits;
mod inbox;
mod loan;
mod pipeline;
mod plan;
mod rays;
mod sums;
mod verbs;

pub use camera::{Orthographic, Pinhole, look_at};
pub use column::Column;
pub use hits::{Field, Hits, Positions};
pub use rays::{Cull, Points, Rays};
pub use sums::Weights;
