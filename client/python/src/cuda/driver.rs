//! The calls that we need of the CUDA driver, which is opened when the first device array comes.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    os::fd::{FromRawFd, OwnedFd},
    process, ptr,
    sync::OnceLock,
};

use libloading::Library;
use pyo3::{PyErr, PyResult};

use crate::call::{Error, ExhaustedError};

type Handle = *mut c_void;
const LEGACY_STREAM: Handle = ptr::without_provenance_mut(1);
const OUT_OF_MEMORY: c_int = 2;
const ON_DEVICE: c_int = 2;
const POINTER_DEVICE_ORDINAL: c_int = 9;
const POSIX_DESCRIPTOR: c_int = 1;

/// `CUmemAllocationProp`: its type, handle types, location type and device, and zeros.
#[repr(C)]
struct AllocationProperties([c_int; 4], [usize; 2]);

/// One side of a `CUDA_MEMCPY2D`.
#[repr(C)]
struct Side {
    corner: [usize; 2],
    kind: c_int,
    host: usize,
    device: u64,
    array: usize,
    pitch: usize,
}

#[repr(C)]
struct RowsCopy {
    sides: [Side; 2],
    width: usize,
    height: usize,
}

macro_rules! driver {
    ($($name:ident($($argument:ty),*);)*) => {
        #[expect(non_snake_case, reason = "the driver's names")]
        struct Driver {
            $($name: unsafe extern "C" fn($($argument),*) -> c_int,)*
            /// CUDA does not work in a forked child.
            process: u32,
            _library: Library,
        }

        impl Driver {
            fn open() -> Result<Self, libloading::Error> {
                // SAFETY: this is the CUDA driver, and each function has the signature of cuda.h.
                unsafe {
                    let library = Library::new("libcuda.so.1")?;
                    Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* process: process::id(), _library: library })
                }
            }
        }
    };
}

driver! {
    cuInit(u32);
    cuGetErrorString(c_int, *mut *const c_char);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGetUuid_v2(*mut [u8; 16], c_int);
    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuCtxPushCurrent_v2(Handle);
    cuCtxPopCurrent_v2(*mut Handle);
    cuCtxSynchronize();
    cuStreamSynchronize(Handle);
    cuPointerGetAttribute(*mut c_int, c_int, u64);
    cuMemGetAllocationGranularity(*mut usize, *const AllocationProperties, c_int);
    cuMemCreate(*mut u64, usize, *const AllocationProperties, u64);
    cuMemRelease(u64);
    cuMemExportToShareableHandle(*mut c_int, u64, c_int, u64);
    cuMemAddressReserve(*mut u64, usize, usize, u64, u64);
    cuMemAddressFree(u64, usize);
    cuMemMap(u64, usize, usize, u64, u64);
    cuMemUnmap(u64, usize);
    cuMemSetAccess(u64, usize, *const [c_int; 3], usize);
    cuMemcpyDtoDAsync_v2(u64, u64, usize, Handle);
    cuMemcpyHtoDAsync_v2(u64, *const u8, usize, Handle);
    cuMemcpyDtoHAsync_v2(*mut u8, u64, usize, Handle);
    cuMemcpy2DAsync_v2(*const RowsCopy, Handle);
    cuMemsetD8Async(u64, u8, usize, Handle);
}

/// Calls the driver, within an `unsafe` block.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr),*)) => {
        $driver.check(stringify!($name), ($driver.$name)($($argument),*))
    };
}

impl Driver {
    fn get() -> PyResult<&'static Self> {
        static DRIVER: OnceLock<Result<Driver, libloading::Error>> = OnceLock::new();
        let driver = DRIVER.get_or_init(Self::open).as_ref();
        let driver = driver.map_err(|error| {
            Error::new_err(format!("device arrays need CUDA's driver: {error}"))
        })?;
        if driver.process != process::id() {
            return Err(Error::new_err(
                "CUDA does not work in a forked child; start it with spawn",
            ));
        }
        Ok(driver)
    }

    fn check(&self, call: &str, code: c_int) -> PyResult<()> {
        if code == 0 {
            return Ok(());
        }
        let mut text = ptr::null();
        // SAFETY: the driver gives a static string, or leaves null for a code that it does not
        // know.
        let text = unsafe {
            (self.cuGetErrorString)(code, &mut text);
            text.as_ref().map(|text| CStr::from_ptr(text).to_string_lossy())
        };
        let message =
            format!("CUDA's {call} failed: {}", text.unwrap_or_else(|| code.to_string().into()));
        Err::<(), PyErr>(if code == OUT_OF_MEMORY {
            ExhaustedError::new_err(message)
        } else {
            Error::new_err(message)
        })
    }
}

/// A device, by CUDA's number for it in this process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Gpu(pub i32);

/// Exportable memory, mapped at `address`.
pub struct Mapping {
    pub gpu: Gpu,
    pub address: u64,
    pub size: u64,
    handle: u64,
}

impl Gpu {
    /// Every device, with its UUID.
    pub fn all() -> PyResult<Vec<(Self, [u8; 16])>> {
        let (driver, mut count) = (Driver::get()?, 0);
        // SAFETY: each pointer is to a value of the type that the call writes.
        unsafe {
            call!(driver, cuInit(0))?;
            call!(driver, cuDeviceGetCount(&mut count))?;
            let with_uuid = |number| {
                let mut uuid = [0; 16];
                call!(driver, cuDeviceGetUuid_v2(&mut uuid, number)).map(|()| (Self(number), uuid))
            };
            (0..count).map(with_uuid).collect()
        }
    }

    pub fn of_address(address: u64) -> PyResult<Self> {
        let (driver, mut number) = (Driver::get()?, 0);
        // SAFETY: the attribute is an int, and the driver refuses an address that is not its own.
        unsafe {
            call!(driver, cuPointerGetAttribute(&mut number, POINTER_DEVICE_ORDINAL, address))?
        };
        Ok(Self(number))
    }

    /// Runs `work` in the device's primary context, which every array library uses. We never
    /// release it.
    fn within<T>(self, work: impl FnOnce(&Driver) -> PyResult<T>) -> PyResult<T> {
        static CONTEXTS: [OnceLock<usize>; 64] = [const { OnceLock::new() }; 64];
        let (driver, mut context) = (Driver::get()?, ptr::null_mut());
        let kept =
            CONTEXTS.get(self.0 as usize).ok_or_else(|| Error::new_err("no such CUDA device"))?;
        // SAFETY: the context is the driver's own, and is popped on the thread that pushed it.
        unsafe {
            if kept.get().is_none() {
                call!(driver, cuInit(0))?;
                call!(driver, cuDevicePrimaryCtxRetain(&mut context, self.0))?;
            }
            call!(driver, cuCtxPushCurrent_v2(*kept.get_or_init(|| context as usize) as Handle))?;
            let outcome = work(driver);
            call!(driver, cuCtxPopCurrent_v2(&mut context)).and(outcome)
        }
    }

    /// Waits for our copies, and for what producers have made them wait for.
    pub fn finish(self) -> PyResult<()> {
        // SAFETY: the stream always exists.
        self.within(|driver| unsafe { call!(driver, cuStreamSynchronize(LEGACY_STREAM)) })
    }

    /// # Safety
    /// `stream` is one of this device's.
    pub unsafe fn finish_stream(self, stream: usize) -> PyResult<()> {
        // SAFETY: this function's own contract.
        self.within(|driver| unsafe { call!(driver, cuStreamSynchronize(stream as Handle)) })
    }

    /// Waits for all of this process's work on the device.
    pub fn finish_all(self) -> PyResult<()> {
        // SAFETY: it takes no arguments.
        self.within(|driver| unsafe { call!(driver, cuCtxSynchronize()) })
    }

    /// Starts copying `rows` of `width` bytes. Each side is an address and a pitch.
    ///
    /// # Safety
    /// Both sides are device memory that lives until the copy has finished.
    pub unsafe fn copy(self, from: [u64; 2], to: [u64; 2], width: u64, rows: u64) -> PyResult<()> {
        let side = |[device, pitch]: [u64; 2]| Side {
            corner: [0; 2],
            kind: ON_DEVICE,
            host: 0,
            device,
            array: 0,
            pitch: pitch as usize,
        };
        let copy = RowsCopy {
            sides: [side(from), side(to)],
            width: width as usize,
            height: rows as usize,
        };
        // SAFETY: this function's own contract.
        self.within(|driver| unsafe {
            match rows {
                1 => call!(driver, cuMemcpyDtoDAsync_v2(to[0], from[0], copy.width, LEGACY_STREAM)),
                _ => call!(driver, cuMemcpy2DAsync_v2(&copy, LEGACY_STREAM)),
            }
        })
    }

    /// # Safety
    /// As many bytes at `to` are device memory.
    pub unsafe fn upload(self, from: &[u8], to: u64) -> PyResult<()> {
        // SAFETY: this function's own contract; the copy ends before `from` does.
        self.within(|driver| unsafe {
            call!(driver, cuMemcpyHtoDAsync_v2(to, from.as_ptr(), from.len(), LEGACY_STREAM))
        })?;
        self.finish()
    }

    /// # Safety
    /// As many bytes at `from` are device memory.
    pub unsafe fn download(self, from: u64, to: &mut [u8]) -> PyResult<()> {
        // SAFETY: as in `upload`.
        self.within(|driver| unsafe {
            call!(driver, cuMemcpyDtoHAsync_v2(to.as_mut_ptr(), from, to.len(), LEGACY_STREAM))
        })?;
        self.finish()
    }

    /// # Safety
    /// The bytes are device memory.
    pub unsafe fn fill(self, address: u64, bytes: u64, value: u8) -> PyResult<()> {
        // SAFETY: this function's own contract.
        self.within(|driver| unsafe {
            call!(driver, cuMemsetD8Async(address, value, bytes as usize, LEGACY_STREAM))
        })?;
        self.finish()
    }

    /// New memory of at least `bytes`.
    pub fn map(self, bytes: u64) -> PyResult<Mapping> {
        // Pinned memory on a device, which that device reads and writes.
        let (properties, access) =
            (AllocationProperties([1, POSIX_DESCRIPTOR, 1, self.0], [0; 2]), [1, self.0, 3]);
        let (mut granule, mut handle) = (0, 0);
        // SAFETY: each pointer is to a value of the type that the call takes. The mapping owns the
        // handle and the addresses from the moment that they exist.
        self.within(|driver| unsafe {
            call!(driver, cuMemGetAllocationGranularity(&mut granule, &properties, 0))?;
            let size = (bytes as usize).next_multiple_of(granule);
            call!(driver, cuMemCreate(&mut handle, size, &properties, 0))?;
            let mut mapping = Mapping { gpu: self, address: 0, size: size as u64, handle };
            call!(driver, cuMemAddressReserve(&mut mapping.address, size, 0, 0, 0))?;
            call!(driver, cuMemMap(mapping.address, size, 0, handle, 0))?;
            call!(driver, cuMemSetAccess(mapping.address, size, &access, 1)).map(|()| mapping)
        })
    }
}

impl Mapping {
    pub fn export(&self) -> PyResult<OwnedFd> {
        let mut file = -1;
        // SAFETY: the handle is alive, and the new descriptor is ours alone.
        self.gpu.within(|driver| unsafe {
            call!(
                driver,
                cuMemExportToShareableHandle(&mut file, self.handle, POSIX_DESCRIPTOR, 0)
            )?;
            Ok(OwnedFd::from_raw_fd(file))
        })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the memory any more, and kernels that were queued on it have
        // ended.
        let _ = self.gpu.within(|driver| unsafe {
            (driver.cuCtxSynchronize)();
            (driver.cuMemUnmap)(self.address, self.size as usize);
            (driver.cuMemAddressFree)(self.address, self.size as usize);
            call!(driver, cuMemRelease(self.handle))
        });
    }
}
