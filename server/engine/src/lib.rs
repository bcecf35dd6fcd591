//! Builds, refits and queries BVHs on one Vulkan device. It is synchronous, and has no network.

mod build;
mod engine;
mod geometry;
mod inspect;
mod memories;
mod options;
mod pipelines;
mod query;
mod self_test;
mod slice;
mod workshop;

pub use build::{Faces, Instance, Preset};
pub use engine::{Engine, Outcome, Round};
pub use geometry::Geometry;
pub use inspect::TreeStats;
pub use options::{Info, Options};
pub use query::{Job, Visits};
pub use raycastd_gpu::{
    DeviceChoice, DeviceListing, Error, Fault, FaultResult, Result, devices, live_objects,
    validation_messages,
};
pub use slice::{
    Column, Cull, Field, Grid, HitKey, Lift, Question, Region, Report, Sink, Slice, Source,
};

/// Refuses an argument unless `condition` holds.
fn require(condition: bool, message: impl FnOnce() -> String) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Invalid(message())) }
}
