//! The daemon's promises, tested on the real daemon. Calls go through a plain gRPC client that
//! never retries, so a failure that the Rust client would hide still shows.

mod bad_requests;
mod batch_loop;
mod budgets;
mod builds;
mod devices;
mod drivers;
mod injection;
mod lifetime;
mod messages;
mod mutation;
mod observability;
mod protocol;
mod recovery;
mod scheduling;
mod security;
mod shared_memory;
mod shutdown;
mod standby;
mod support;
