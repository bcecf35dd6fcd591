//! Settings that both ends of a connection use.

use std::{net::SocketAddr, os::fd::AsFd};

/// With HTTP/2's default windows and frames, a connection carries less than half as much.
pub const STREAM_WINDOW: u32 = 16 << 20;

/// Sends small messages at once, and keeps a connection to a `peer` on this host from being paced.
/// Under BBR, which some hosts have as their default, a busy receiver passes for a slow link, and a
/// batch can take several times as long. Reno is the one algorithm that every Linux lets anyone
/// choose.
pub fn tune_tcp(socket: impl AsFd, peer: SocketAddr) {
    let _ = rustix::net::sockopt::set_tcp_nodelay(&socket, true);
    if peer.ip().to_canonical().is_loopback() {
        let _ = rustix::net::sockopt::set_tcp_congestion(socket, "reno");
    }
}
