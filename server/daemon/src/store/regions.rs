//! Memory that clients share with the daemon. Only the worker maps or imports it.

use std::{
    collections::HashMap,
    os::fd::{AsFd, OwnedFd},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use raycastd_backend::{DeviceMemory, MemoryRange};
use raycastd_proto::wire::SharedRange;
use rustix::fs::{FileType, OFlags, SealFlags, fcntl_get_seals, fcntl_getfl, fstat, fstatfs};

use super::key::{Keys, OwnedKey};
use crate::{
    budget::{Budget, Charge},
    error::{Error, Result, require},
    sync::lock,
};

const PAGE_BYTES: u64 = 4096;

/// Attached memory. Each slice that touches it owns it until the device is done.
pub struct SharedRegion {
    pub length: u64,
    pub file: Arc<OwnedFd>,
    /// `None` for a memfd.
    pub device: Option<DeviceMemory>,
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
    pub imported: Arc<Budget>,
    keys: Arc<Keys>,
}

impl Regions {
    pub fn new(host: Arc<Budget>, imported: Arc<Budget>, keys: Arc<Keys>) -> Self {
        Self { attached: Mutex::default(), host, imported, keys }
    }

    /// Checks a client's descriptor, and gives the name by which its queries can use it.
    pub fn attach(
        &self,
        client: Arc<str>,
        (file, device): (OwnedFd, Option<DeviceMemory>),
        connection: Arc<dyn AsFd + Send + Sync>,
    ) -> Result<String> {
        let (length, budget) = match device {
            None => (checked_length(&file)?, &self.host),
            Some(memory) => (checked_size(&file, memory)?, &self.imported),
        };
        let name = format!("{:032x}", rand::random::<u128>());
        let region = SharedRegion {
            _charge: budget.charge(length)?,
            device,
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

    /// The bytes of `range` as the worker names them, and their region. `field` holds the range.
    pub fn resolve(
        &self,
        client: &str,
        field: &str,
        range: &SharedRange,
    ) -> Result<(MemoryRange, Arc<SharedRegion>)> {
        let &SharedRange { ref region, offset, length } = range;
        require(
            offset.is_multiple_of(16),
            field,
            format_args!("offset {offset} is not a multiple of 16"),
        )?;
        let region = self.get(client, region)?;
        let size = region.length;
        let problem = format_args!("{length} bytes at {offset} pass the end of a region of {size}");
        require(offset.checked_add(length).is_some_and(|end| end <= size), field, problem)?;
        Ok((MemoryRange { memory: region.key.get(), offset, length }, region))
    }

    /// Another client's region is as unknown as one that never existed.
    fn get(&self, client: &str, name: &str) -> Result<Arc<SharedRegion>> {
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

/// Only the driver can tell whether this is its memory. But it must not get what could block it,
/// nor, where its memory is a file that it maps, one that is too short. Some builds of lavapipe
/// export files that cannot be sealed; a client that shrinks one costs a recovery.
fn checked_size(file: &OwnedFd, DeviceMemory { size, .. }: DeviceMemory) -> Result<u64> {
    let field = "device_memory";
    let whole = size > 0 && size.is_multiple_of(16);
    require(whole, field, format!("{size} bytes is not a positive multiple of 16"))?;
    let status = fstat(file).map_err(std::io::Error::from)?;
    let kind = FileType::from_raw_mode(status.st_mode);
    let is_memory = match kind {
        FileType::RegularFile => status.st_size as u64 >= size,
        // A dma-buf has no type.
        _ => matches!(kind, FileType::CharacterDevice | FileType::Unknown),
    };
    require(is_memory, field, format!("the descriptor is not one of {size} bytes of a device"))?;
    Ok(size)
}
