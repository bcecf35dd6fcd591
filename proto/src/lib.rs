//! The `raycastd.v1` protocol: generated messages and service, and the packed layouts that travel
//! inside their `bytes` fields.

#[doc(hidden)]
pub mod awake;
#[doc(hidden)]
pub mod cache;
mod codec;
#[doc(hidden)]
pub mod framing;
mod layout;
#[doc(hidden)]
pub mod loopback;
mod rope;
mod window;

pub use layout::{Instance, Ray, Record, TallyEntry};
pub use window::Window;

/// The code generated from `raycastd/v1/raycastd.proto`.
pub mod v1 {
    tonic::include_proto!("raycastd.v1");
}

/// The encoded `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// Metadata key of the client's id.
pub const CLIENT_KEY: &str = "raycastd-client";
/// Metadata key of a connection's routing key.
pub const ROUTE_KEY: &str = "raycastd-route";
/// Where the daemon listens by default.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:50151";
/// What a Unix socket's path is extended by to name its shared-memory socket.
pub const SHARED_MEMORY_SUFFIX: &str = ".shm";
/// The instance and primitive of a miss.
pub const NO_ID: u32 = u32::MAX;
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
