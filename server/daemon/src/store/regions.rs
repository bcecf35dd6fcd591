//! Memory that clients share with the daemon. Only the worker maps it.

use std::{
    collections::HashMap,
    os::fd::{AsFd, OwnedFd},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rustix::fs::{OFlags, SealFlags, fcntl_get_seals, fcntl_getfl, fstat, fstatfs};

use super::key::{Keys, OwnedKey};
use crate::{
    budget::{Budget, Charge},
    error::{Error, Result, require},
    sync::lock,
};

const PAGE_BYTES: u64 = 4096;

/// An attached memfd. Each slice that touches it owns it until the device is done.
pub struct SharedRegion {
    pub length: u64,
    pub file: Arc<OwnedFd>,
    pub key: OwnedKey,
    client: Arc<str>,
    detached: AtomicBool,
    _charge: Charge,
    /// Closing this tells the client that the memory is its own again.
    _connection: Arc<dyn AsFd + Send + Sync>,
}

impl SharedRegion {
    pub fn is_detached(&self) -> bool {
        self.detached.load(Relaxed)
    }
}

pub struct Regions {
    attached: Mutex<HashMap<String, Arc<SharedRegion>>>,
    host: Arc<Budget>,
    keys: Arc<Keys>,
}

impl Regions {
    pub fn new(host: Arc<Budget>, keys: Arc<Keys>) -> Self {
        Self { attached: Mutex::default(), host, keys }
    }

    /// Checks a client's memfd, and gives the name by which its queries can use it.
    pub fn attach(
        &self,
        client: Arc<str>,
        file: OwnedFd,
        connection: Arc<dyn AsFd + Send + Sync>,
    ) -> Result<String> {
        let length = checked_length(&file)?;
        let name = format!("{:032x}", rand::random::<u128>());
        let region = SharedRegion {
            _charge: self.host.charge(length)?,
            length,
            file: Arc::new(file),
            key: self.keys.owned(),
            client,
            detached: false.into(),
            _connection: connection,
        };
        lock(&self.attached).insert(name.clone(), Arc::new(region));
        Ok(name)
    }

    pub fn detach(&self, name: &str) {
        if let Some(region) = lock(&self.attached).remove(name) {
            region.detached.store(true, Relaxed);
        }
    }

    /// Another client's region is as unknown as one that never existed.
    pub fn get(&self, client: &str, name: &str) -> Result<Arc<SharedRegion>> {
        let region =
            lock(&self.attached).get(name).filter(|region| *region.client == *client).cloned();
        region.ok_or_else(|| Error::MissingRegion(vec![name.into()]))
    }
}

/// The length of a file that can be mapped, read and written without ever faulting.
fn checked_length(file: &OwnedFd) -> Result<u64> {
    const TMPFS_MAGIC: i128 = 0x0102_1994;
    let field = "memfd";
    let seals = fcntl_get_seals(file).unwrap_or(SealFlags::empty());
    require(seals.contains(SealFlags::SHRINK), field, "expected a memfd sealed against shrinking")?;
    let writable = fcntl_getfl(file).is_ok_and(|flags| flags.contains(OFlags::RDWR))
        && !seals.intersects(SealFlags::WRITE | SealFlags::FUTURE_WRITE);
    require(writable, field, "expected a memfd that can be read and written")?;
    let ordinary = fstatfs(file).is_ok_and(|system| i128::from(system.f_type) == TMPFS_MAGIC);
    require(ordinary, field, "huge pages are not supported")?;
    let length = fstat(file).map_or(0, |status| status.st_size as u64);
    let whole = length > 0 && length.is_multiple_of(PAGE_BYTES);
    require(whole, field, format!("{length} bytes is not a positive multiple of {PAGE_BYTES}"))?;
    Ok(length)
}
