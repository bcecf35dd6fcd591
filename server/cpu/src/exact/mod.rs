//! The tests in f64 that decide every answer, in the scene's space.
//!
//! They use no fused operations, so every processor and SIMD width gets the same bits.

mod meeting;
mod nearest;
mod ray;
mod surface;

pub use meeting::{
    MAX_CANCELLATION, depth_of, meet, meet_for_path, sides_after_a_step, weights_of,
};
pub use nearest::{distance_to, nearest_weights};
pub use ray::{ScaledRay, axes_of};
pub use surface::{normal_of, point_at, snapped_normal, uv_of};
