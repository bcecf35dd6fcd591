//! The Rust client, its transports and the command line, against the real daemon.

mod calls;
mod cli;
mod device_memory;
mod exporter;
mod floor;
mod handles;
mod load;
mod patience;
mod pieces;
mod pools;
mod private_daemon;
mod relay;
mod security;
mod transports;
