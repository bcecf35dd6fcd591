//! DLPack's capsules, in the unversioned form that every library reads and writes.

use std::{
    ffi::{CStr, c_void},
    ptr::{self, NonNull},
    slice,
};

use pyo3::{exceptions::PyValueError, ffi, prelude::*};
use raycastd_model::Number::{self, *};

const UNUSED: &CStr = c"dltensor";
const USED: &CStr = c"used_dltensor";
const CUDA: i32 = 2;
const BOOL: u8 = 6;

/// `DLManagedTensor`.
#[repr(C)]
struct Managed {
    data: u64,
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Managed)>,
}

pub struct Description {
    pub device: i32,
    pub address: u64,
    /// And whether it is a bool.
    pub dtype: (Number, bool),
    pub shape: Vec<i64>,
    pub strides: Option<Vec<i64>>,
}

fn code_of(number: Number) -> u8 {
    match number {
        Int8 | Int16 | Int32 | Int64 => 0,
        Uint8 | Uint16 | Uint32 | Uint64 => 1,
        Bfloat16 => 4,
        _ => 2,
    }
}

/// Another library's array, which goes back on drop.
pub struct Lent(NonNull<Managed>);

// SAFETY: the description is only read, and DLPack lets any thread call the deleter.
unsafe impl Send for Lent {}
// SAFETY: as for `Send`.
unsafe impl Sync for Lent {}

impl Lent {
    pub fn take(capsule: &Bound<'_, PyAny>) -> PyResult<Self> {
        // SAFETY: Python checks that it is a capsule of that name. Renaming it makes its content
        // ours.
        unsafe {
            let managed =
                NonNull::new(ffi::PyCapsule_GetPointer(capsule.as_ptr(), UNUSED.as_ptr()));
            let managed = managed.ok_or_else(|| PyErr::fetch(capsule.py()))?;
            ffi::PyCapsule_SetName(capsule.as_ptr(), USED.as_ptr());
            Ok(Self(managed.cast()))
        }
    }

    pub fn describe(&self) -> PyResult<Description> {
        // SAFETY: it lives until its deleter is called.
        let managed = unsafe { self.0.as_ref() };
        let axes = |all: *const i64| {
            // SAFETY: an array of sizes or strides has one for each axis.
            (!all.is_null())
                .then(|| unsafe { slice::from_raw_parts(all, managed.rank as usize) }.to_vec())
        };
        let code = if managed.code == BOOL { code_of(Uint8) } else { managed.code };
        let fits = |number: &Number| {
            (code_of(*number), 8 * number.bytes(), 1) == (code, managed.bits.into(), managed.lanes)
        };
        let number = Number::EVERY
            .into_iter()
            .find(fits)
            .ok_or_else(|| PyValueError::new_err("it does not hold real numbers"))?;
        Ok(Description {
            device: managed.device[1],
            address: managed.data + managed.byte_offset,
            dtype: (number, managed.code == BOOL),
            shape: axes(managed.shape).unwrap_or_default(),
            strides: axes(managed.strides),
        })
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        // SAFETY: it is ours, and this is its last use.
        unsafe { self.0.as_ref().deleter.into_iter().for_each(|delete| delete(self.0.as_ptr())) }
    }
}

/// What a capsule of ours points to.
#[repr(C)]
struct Exported {
    managed: Managed,
    _description: Description,
    _owner: Box<dyn Send>,
}

/// A capsule that keeps `owner` until its taker lets go.
pub fn capsule(
    py: Python<'_>,
    description: Description,
    owner: Box<dyn Send>,
) -> PyResult<Bound<'_, PyAny>> {
    unsafe extern "C" fn delete(managed: *mut Managed) {
        // SAFETY: it is the first field of the box below.
        drop(unsafe { Box::from_raw(managed.cast::<Exported>()) });
    }
    unsafe extern "C" fn delete_if_unused(capsule: *mut ffi::PyObject) {
        // SAFETY: a capsule that still has its first name still owns its content.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, UNUSED.as_ptr()) == 1 {
                delete(ffi::PyCapsule_GetPointer(capsule, UNUSED.as_ptr()).cast());
            }
        }
    }
    let (number, is_bool) = description.dtype;
    let managed = Managed {
        data: description.address,
        device: [CUDA, description.device],
        rank: description.shape.len() as i32,
        code: if is_bool { BOOL } else { code_of(number) },
        bits: 8 * number.bytes() as u8,
        lanes: 1,
        shape: description.shape.as_ptr(),
        strides: description.strides.as_ref().map_or(ptr::null(), |strides| strides.as_ptr()),
        byte_offset: 0,
        context: ptr::null_mut(),
        deleter: Some(delete),
    };
    let exported =
        Box::into_raw(Box::new(Exported { managed, _description: description, _owner: owner }));
    // SAFETY: the name is static, and the capsule owns the box.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(exported.cast(), UNUSED.as_ptr(), Some(delete_if_unused)),
        )
    }
}
