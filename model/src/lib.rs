//! What a query and a geometry are, and their rules. Clients, the daemon and backends all use
//! these types, and differ only in where a [`Query`]'s columns live.
//!
//! Of this crate, only what `raycastd-client` and `raycastd-proto` export again is stable.

mod camera;
mod column;
mod field;
pub mod geometry;
mod grid;
mod invalid;
mod layout;
mod path_query;
pub mod paths;
mod placement;
mod query;
mod question;
mod source;
pub mod surface;
pub mod topology;
mod view;
pub mod winding;
mod window;

pub use camera::{Orthographic, Pinhole, PixelGrid, lens};
pub use column::{Column, Element, Role};
pub use field::{Field, FieldInfo, Scalar};
pub use geometry::Preset;
pub use grid::Grid;
pub use invalid::{Invalid, Result, all_finite, require};
pub use layout::{Instance, NO_ID, Ray, Record, TallyEntry, Transform};
pub use paths::{Deposit, Materials, Paths};
pub use placement::{
    IDENTITY, INSTANCES_A_TASK, MAX_WORLDS, Placement, SceneFrame, Which, check_worlds, pose,
};
pub use query::{Cull, Query, Sums};
pub use question::{InsideRule, Question};
pub use source::{Aim, Source};
pub use view::{Number, Part, Shared, View, check_views};
pub use window::Window;
