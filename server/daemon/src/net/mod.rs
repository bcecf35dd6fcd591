//! Everything between a socket and the answer to its calls.

mod activity;
mod answer;
mod body;
mod call;
mod connection;
mod gateway;
mod header_cap;
mod listen;
mod monitor;
mod paced_socket;
mod query;
mod receipts;
mod request;
mod route;
mod server;
mod service;
mod shared_memory;
mod threads;
mod tls;

pub use listen::Listeners;
pub use server::Server;
pub use threads::{Threads, one_thread};
