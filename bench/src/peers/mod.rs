//! The tracers that the backends are compared with.
#![allow(unsafe_code, reason = "both peers are C interfaces")]

mod driver;
mod embree;
mod packet;

use std::collections::BTreeMap;

use anyhow::Result;

pub use self::{
    embree::{Embree, Mode},
    packet::Grouping,
};
use crate::flags::{Flags, Peer, name_of};
use crate::tracer::Tracer;

/// The chosen peers that this machine has, and why each of the others is absent.
pub fn open(flags: &Flags, uuid: [u8; 16]) -> (Vec<Box<dyn Tracer>>, BTreeMap<String, String>) {
    let (mut present, mut absent) = (Vec::new(), BTreeMap::new());
    for &peer in &flags.peers {
        let opened: Result<Box<dyn Tracer>> = match peer {
            Peer::Driver => driver::Driver::new(uuid, flags.ray_count(), flags.validate)
                .map(|driver| Box::new(driver) as _),
            Peer::Embree => Embree::load(&flags.embree).map(|embree| Box::new(embree) as _),
            Peer::None => continue,
        };
        match opened {
            Ok(tracer) => present.push(tracer),
            Err(error) => drop(absent.insert(name_of(peer), format!("{error:#}"))),
        }
    }
    (present, absent)
}
