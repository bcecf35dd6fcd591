//! The `raycastd.v1` protocol: generated messages and service, and the packed layouts that travel
//! inside their `bytes` fields.

#[doc(hidden)]
pub mod codec;
#[doc(hidden)]
pub mod convert;
#[doc(hidden)]
pub mod views;

pub use raycastd_model::{Instance, NO_ID, Ray, Record, TallyEntry, Window};

/// The protocol as first released, which every daemon speaks.
///
/// A new field or enum value would break struct expressions and matches, so only the messages of
/// the status grow here. For the rest, use `raycastd-client`, or generate code from the .proto
/// file.
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/released/raycastd.v1.rs"));

    pub use crate::wire::{Counters, Device, GetStatusResponse, Limits, Usage};
}

/// The code generated from `raycastd/v1/raycastd.proto`.
#[doc(hidden)]
pub mod wire {
    tonic::include_proto!("raycastd.v1");
}

impl v1::Field {
    /// The bytes that `count` elements of this field take, or `u64::MAX` if that overflows.
    pub fn bytes(self, count: u64) -> u64 {
        raycastd_model::Field::with_number(self.into()).map_or(0, |field| field.bytes(count))
    }
}

/// The encoded `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// Metadata key of the client's id.
pub const CLIENT_KEY: &str = "raycastd-client";
/// Metadata key of a connection's routing key.
pub const ROUTE_KEY: &str = "raycastd-route";
/// Metadata key of a response from a daemon that is draining.
pub const DRAINING_KEY: &str = "raycastd-draining";
/// Where the daemon listens by default.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:50151";
/// What a Unix socket's path is extended by to name its shared-memory socket.
pub const SHARED_MEMORY_SUFFIX: &str = ".shm";
/// What the id of geometry that is made from shared memory starts with.
pub const SHARED_ID_PREFIX: &str = "shared-";
/// `PreconditionFailure` violation type whose subject is a missing geometry id.
pub const MISSING_GEOMETRY: &str = "GEOMETRY";
/// `PreconditionFailure` violation type whose subject is a missing shared region.
pub const MISSING_REGION: &str = "REGION";

/// A struct expression for a `#[non_exhaustive]` message, which other crates cannot write.
#[doc(hidden)]
#[macro_export]
macro_rules! message {
    ($type:ty { $($field:ident: $value:expr,)* }) => {{
        let mut message = <$type>::default();
        $(message.$field = $value;)*
        message
    }};
}
