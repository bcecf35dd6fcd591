//! TCP between the daemon and a client on one host.

use std::{net::SocketAddr, os::fd::AsFd};

/// Keeps a connection to a `peer` on this host from being paced. Under BBR, which some hosts have
/// as their default, a busy receiver passes for a slow link, and a batch can take several times as long.
/// Reno is the one algorithm that every Linux lets anyone choose.
pub fn tune(socket: impl AsFd, peer: SocketAddr) {
    if peer.ip().to_canonical().is_loopback() {
        let _ = rustix::net::sockopt::set_tcp_congestion(socket, "reno");
    }
}
