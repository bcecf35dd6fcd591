//! What a query and a geometry are, and their rules. Clients, the daemon and backends all use
//! these types, and differ only in where a [`Query`]'s columns live.
//!
//! Of this crate, only what `raycastd-client` and `raycastd-proto` export again is stable.

mod camera;
mod column;
mod field;
pub mod geometry;
mod invalid;
mod layout;
mod query;
mod question;
mod source;
mod window;

pub use camera::{Orthographic, Pinhole, PixelGrid};
pub use column::{Column, Element, Role};
pub use field::{Field, FieldInfo, Scalar};
pub use geometry::Preset;
pub use invalid::{Invalid, Result, all_finite, require};
pub use layout::{Instance, NO_ID, Ray, Record, TallyEntry, Transform};
pub use query::{Cull, Query, Sums};
pub use question::Question;
pub use source::{Aim, Source};
pub use window::Window;
