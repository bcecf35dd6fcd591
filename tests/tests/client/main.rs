//! The Rust client, its transports and the command line, against the real daemon.

mod calls;
mod cli;
mod cli_render;
mod cli_sdf;
mod cli_sun;
mod cli_weather;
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
mod warm_up;
