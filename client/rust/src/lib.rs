//! The Rust client of raycastd, a daemon that casts rays at triangle meshes on a GPU.
//!
//! ```no_run
//! use raycastd_client::{Client, Field, Rays};
//!
//! let client = Client::local().wait()?;
//! let vertices = [[0.0, 0.0, 1.0], [1.0, 0.0, 1.0], [0.0, 1.0, 1.0]];
//! let mesh = client.mesh(&vertices, &[[0, 1, 2]]).wait()?;
//! let hits = mesh.closest(&Rays::new([0.25, 0.25, 0.0], [0.0, 0.0, 1.0]), &[Field::T]).wait()?;
//! assert_eq!(hits.t, [1.0]);
//! # Ok::<(), raycastd_client::Error>(())
//! ```
//!
//! Whatever talks to the daemon returns a [`Call`]: `.await` it on any executor, or `.wait()` for
//! it. Batches are split, sent over several connections or through shared memory, and retried,
//! with nothing to set. Clients and handles are cheap to clone, can be shared between threads, and
//! go on working in a forked child.

mod call;
mod client;
mod detail;
mod error;
mod geometry;
mod local;
mod mesh;
mod moves;
mod net;
mod options;
mod origin;
mod process;
mod query;
mod scene;
mod shared;

pub use call::Call;
pub use client::Client;
pub use error::{Error, Result};
pub use geometry::{Build, Geometry};
pub use local::daemon_command;
pub use mesh::Mesh;
pub use moves::Moves;
pub use options::{Options, Tls};
pub use origin::Real;
pub use query::{
    Absorbed, Bounces, Column, Deposits, DeviceResults, Hits, Materials, Points, Positions, Rays,
    Weights, look_at,
};
pub use raycastd_model::{
    Cull, Deposit, Field, IDENTITY, InsideRule, NO_ID, Number, Orthographic, Pinhole, Preset, Ray,
    Record, TallyEntry, Transform, pose, topology::Check,
};
pub use raycastd_proto::{DEFAULT_ADDRESS, v1::GetStatusResponse as Status};
pub use scene::{Instance, Instances, Scene};
pub use shared::{DeviceArray, DeviceMemory, Exported, SharedBuffer};

/// Queries as the model has them, for the Python package. Nothing here is stable.
#[doc(hidden)]
pub mod raw {
    pub use crate::query::{Array, Query, Results, Values};
    pub use crate::scene::SceneParts;
}
