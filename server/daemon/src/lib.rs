//! raycastd's service, over any backend.
//!
//! A call passes through `net` (connections, authentication, admission) to its handler. A `query`
//! is cut into slices, which `device` schedules onto a worker: a child process, and the only one
//! that touches the backend. Geometry goes to the `store`. Each of the four uses only those after
//! it.

mod address;
mod budget;
mod cli;
mod clients;
mod config;
mod device;
mod error;
mod fault;
mod health;
mod limits;
mod logging;
mod loss;
mod metrics;
mod net;
mod probe;
mod query;
mod serve;
mod state;
mod store;
mod sync;
mod token;
mod units;

pub use cli::main;
