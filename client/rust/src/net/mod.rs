//! Reaching the daemon: addresses, connections, retries, uploads and holds.

mod connection;
mod holds;
mod pool;
mod query;
mod retry;
mod session;
mod target;
mod upload;

pub(crate) use connection::Connection;
pub(crate) use retry::Failure;
pub(crate) use session::Session;
pub(crate) use target::Target;
pub(crate) use upload::{Content, MeshData, SceneData, Shape, upload};
