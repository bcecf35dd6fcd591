//! Loaded as `libcuda.so.1`, this lets the Python package's device path run against the real daemon
//! on lavapipe. Its addresses are not the host's, and it checks each access. It has no streams:
//! every copy is done when its call returns.

#![expect(unsafe_code, reason = "it is called from C")]

use std::{
    collections::BTreeMap,
    ffi::{c_char, c_int},
    os::fd::{IntoRawFd, OwnedFd},
    slice,
    sync::{LazyLock, Mutex},
};

use raycastd_backend::Options;
use raycastd_gpu::{CommandList, Device, Location, Span};

const OUT_OF_MEMORY: c_int = 2;

static DEVICE: LazyLock<Device> = LazyLock::new(|| Device::new(&Options::default()).unwrap());
/// By address, which is also the handle.
static MEMORY: Mutex<BTreeMap<u64, (Span, OwnedFd)>> = Mutex::new(BTreeMap::new());
static LAST_ADDRESS: Mutex<u64> = Mutex::new(1 << 56);

fn span(address: u64, bytes: usize) -> Span {
    let memory = MEMORY.lock().unwrap();
    let (start, (whole, _)) = memory.range(..=address).next_back().expect("a device address");
    whole.part(address - start, bytes as u64)
}

fn copy(pairs: impl IntoIterator<Item = (Span, Span)>) -> c_int {
    static TURN: Mutex<()> = Mutex::new(());
    let (_turn, mut list) = (TURN.lock().unwrap(), CommandList::default());
    pairs.into_iter().for_each(|(from, to)| list.copy(&from, &to));
    DEVICE.run(list).map_or(1, |_| 0)
}

fn upload(bytes: &[u8], to: u64) -> c_int {
    let staging = DEVICE.buffer(bytes.len() as u64, Location::Host).unwrap().whole();
    staging.store(bytes);
    copy([(staging, span(to, bytes.len()))])
}

fn answer<T>(place: &mut T, value: T) -> c_int {
    *place = value;
    0
}

macro_rules! calls {
    ($($name:ident($($argument:tt: $type:ty),*) => $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> c_int {
            $body
        }
    )*};
}

// Arguments that follow the last that matters are left out.
calls! {
    cuInit() => 0;
    cuCtxPushCurrent_v2() => 0;
    cuCtxPopCurrent_v2() => 0;
    cuCtxSynchronize() => 0;
    cuStreamSynchronize() => 0;
    cuDevicePrimaryCtxRetain() => 0;
    cuMemMap() => 0;
    cuMemUnmap() => 0;
    cuMemSetAccess() => 0;
    cuMemAddressFree() => 0;
    cuGetErrorString(_: c_int, text: &mut *const c_char) => answer(text, c"out of memory".as_ptr());
    cuDeviceGetCount(count: &mut c_int) => answer(count, 1);
    cuDeviceGetUuid_v2(uuid: &mut [u8; 16]) => answer(uuid, DEVICE.properties().uuid);
    cuPointerGetAttribute(device: &mut c_int) => answer(device, 0);
    cuMemGetAllocationGranularity(bytes: &mut usize) => answer(bytes, 2 << 20);
    cuMemCreate(handle: &mut u64, size: u64) => {
        let Ok((buffer, file, _)) = DEVICE.export_device_memory(size) else { return OUT_OF_MEMORY };
        let mut last = LAST_ADDRESS.lock().unwrap();
        *last += 1 << 40;
        MEMORY.lock().unwrap().insert(*last, (buffer.whole(), file));
        answer(handle, *last)
    };
    cuMemAddressReserve(address: &mut u64) => answer(address, *LAST_ADDRESS.lock().unwrap());
    cuMemRelease(handle: u64) => MEMORY.lock().unwrap().remove(&handle).map_or(1, |_| 0);
    cuMemExportToShareableHandle(file: &mut c_int, handle: u64) => {
        answer(file, MEMORY.lock().unwrap()[&handle].1.try_clone().unwrap().into_raw_fd())
    };
    cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize) => copy([(span(from, bytes), span(to, bytes))]);
    cuMemcpy2DAsync_v2(words: &[u64; 16]) => {
        let row = |side: usize, row| span(words[side + 4] + row * words[side + 6], words[14] as usize);
        copy((0..words[15]).map(|number| (row(0, number), row(7, number))))
    };
    cuMemsetD8Async(to: u64, value: u8, bytes: usize) => upload(&vec![value; bytes], to);
    cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize) => {
        // SAFETY: the caller gives that many bytes.
        upload(unsafe { slice::from_raw_parts(from, bytes) }, to)
    };
    cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, bytes: usize) => {
        let staging = DEVICE.buffer(bytes as u64, Location::Host).unwrap().whole();
        let code = copy([(span(from, bytes), staging.clone())]);
        // SAFETY: the caller has room for that many bytes.
        unsafe { slice::from_raw_parts_mut(to, bytes) }.copy_from_slice(&staging.load(bytes));
        code
    };
}
