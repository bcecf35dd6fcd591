//! Reaching the daemon: addresses, connections, retries, uploads and holds.

mod connection;
mod content;
mod dialer;
mod failure;
mod holds;
mod messages;
mod pool;
mod responses;
mod restore;
mod retry;
mod session;
mod silence;
mod target;
mod upload;

pub(crate) use connection::Connection;
pub(crate) use content::{Content, MeshData, SceneData, Shape};
pub(crate) use failure::Failure;
pub(crate) use session::Session;
pub(crate) use target::Target;
pub(crate) use upload::upload;
