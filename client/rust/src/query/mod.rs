//! Queries: their sources, their results, and the pipeline that carries them in chunks.

mod allocation;
mod array;
mod ask;
mod batch;
mod camera;
mod chunk;
mod column;
mod device_results;
mod exchange;
mod hits;
mod materials;
mod paths;
mod pipeline;
mod plan;
mod points;
mod questions;
mod rays;
mod request_stream;
mod results;
mod scoped_borrow;
mod sender;
mod sums;
mod tasks;
mod write_gate;

pub use array::{Array, Query};
pub use camera::look_at;
pub use column::Column;
pub use device_results::DeviceResults;
pub use hits::{Hits, Positions};
pub use materials::Materials;
pub use paths::{Absorbed, Bounces, Deposits};
pub use points::Points;
pub use rays::Rays;
pub use results::{Results, Values};
pub use sums::Weights;
