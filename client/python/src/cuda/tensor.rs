//! A strided array on a CUDA device.

use std::{ops::Range, sync::Arc};

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::{exceptions::PyValueError, prelude::*, types::PyTuple};
use raycastd_model::Number;

use super::{dlpack, driver::Gpu, segment::Block};

#[pyclass(frozen, from_py_object, module = "raycastd._native")]
#[derive(Clone)]
pub struct Tensor {
    pub(super) gpu: Gpu,
    /// Of its first element.
    pub(super) address: u64,
    pub(super) number: Number,
    pub(super) is_bool: bool,
    pub(super) shape: Vec<u32>,
    /// In numbers.
    pub(super) strides: Vec<i32>,
    pub(super) owner: Owner,
}

/// What keeps a tensor's memory alive.
#[derive(Clone)]
pub enum Owner {
    Ours(Arc<Block>),
    Theirs(#[expect(dead_code, reason = "it is only kept")] Arc<dyn Send + Sync>),
}

/// The number that NumPy's name stands for, and whether that is a bool.
pub(super) fn number_named(dtype: &Bound<'_, PyAny>) -> PyResult<(Number, bool)> {
    if dtype.eq("bool")? {
        return Ok((Number::Uint8, true));
    }
    let unknown = |_| PyValueError::new_err(format!("{dtype} is no type of real numbers"));
    Ok((pythonize::depythonize(dtype).map_err(unknown)?, false))
}

impl Tensor {
    /// Without `strides`, which count numbers, it is row-major.
    pub(super) fn new(
        (gpu, address, owner): (Gpu, u64, Owner),
        (number, is_bool): (Number, bool),
        shape: &[i64],
        strides: Option<&[i64]>,
    ) -> PyResult<Self> {
        let too_large = |_| {
            PyValueError::new_err(format!(
                "a device array of shape {shape:?} has a size or a stride past 32 bits"
            ))
        };
        let (mut own, mut count) = (vec![0; shape.len()], 1i64);
        for axis in (0..shape.len()).rev() {
            own[axis] = strides.filter(|_| shape[axis] > 1).map_or(count, |given| given[axis]);
            count = count.saturating_mul(shape[axis].max(1));
        }
        if !address.is_multiple_of(number.bytes()) {
            return Err(PyValueError::new_err("a device array is not aligned to its numbers"));
        }
        let sizes = shape
            .iter()
            .map(|&size| size.try_into())
            .collect::<Result<_, _>>()
            .map_err(too_large)?;
        let strides =
            own.into_iter().map(i32::try_from).collect::<Result<_, _>>().map_err(too_large)?;
        Ok(Self { gpu, address, number, is_bool, shape: sizes, strides, owner })
    }

    /// The addresses that its axes from this one on reach.
    pub(super) fn span_from(&self, axis: usize) -> Range<u64> {
        if self.shape.contains(&0) {
            return self.address..self.address;
        }
        let ends = self.shape.iter().zip(&self.strides).skip(axis);
        let ends = ends.map(|(&size, &stride)| {
            (i64::from(size) - 1) * i64::from(stride) * self.number.bytes() as i64
        });
        let [low, high] =
            [i64::min, i64::max].map(|side| ends.clone().map(|end| side(end, 0)).sum());
        self.address.wrapping_add_signed(low)
            ..self.address.wrapping_add_signed(high) + self.number.bytes()
    }

    pub(super) fn span(&self) -> Range<u64> {
        self.span_from(0)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.span().end - self.span().start
    }

    fn require_bytes(&self, bytes: u64) -> PyResult<()> {
        let fits = bytes == self.bytes();
        fits.then_some(()).ok_or_else(|| PyValueError::new_err("the arrays differ in size"))
    }

    /// Starts copying all that `source` spans over all that this does.
    pub(super) fn start_copy(&self, source: &Self) -> PyResult<()> {
        self.require_bytes(source.bytes())?;
        // SAFETY: both are device memory. Callers wait for the copy before they let go of a tensor
        // of another library's, and blocks of ours are used again only behind it in the stream.
        unsafe { self.gpu.copy([source.span().start, 0], [self.span().start, 0], self.bytes(), 1) }
    }
}

#[pymethods]
impl Tensor {
    #[staticmethod]
    fn from_dlpack(capsule: &Bound<'_, PyAny>) -> PyResult<Self> {
        let lent = dlpack::Lent::take(capsule)?;
        let description = lent.describe()?;
        let place = (Gpu(description.device), description.address, Owner::Theirs(Arc::new(lent)));
        Self::new(place, description.dtype, &description.shape, description.strides.as_deref())
    }

    /// From the entries of `owner`'s `__cuda_array_interface__`, once its stream has finished.
    #[staticmethod]
    fn from_interface(
        owner: Bound<'_, PyAny>,
        address: u64,
        dtype: &Bound<'_, PyAny>,
        shape: Vec<i64>,
        strides: Option<Vec<i64>>,
        stream: Option<usize>,
    ) -> PyResult<Self> {
        let gpu = if address == 0 { Gpu(0) } else { Gpu::of_address(address)? };
        owner.py().detach(|| match stream {
            // SAFETY: the interface promises that the stream is the array's.
            Some(stream) => unsafe { gpu.finish_stream(stream) },
            None => gpu.finish_all(),
        })?;
        let place = (gpu, address, Owner::Theirs(Arc::new(owner.unbind())));
        Self::new(
            place,
            number_named(dtype)?,
            &shape,
            strides.as_deref().filter(|all| all.len() == shape.len()),
        )
    }

    fn to_dlpack<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let description = dlpack::Description {
            device: self.gpu.0,
            address: self.lend(),
            dtype: (self.number, self.is_bool),
            shape: self.shape.iter().map(|&size| size.into()).collect(),
            strides: Some(self.strides.iter().map(|&stride| stride.into()).collect()),
        };
        dlpack::capsule(py, description, Box::new(self.owner.clone()))
    }

    /// Its address, for another library to use.
    fn lend(&self) -> u64 {
        if let Owner::Ours(block) = &self.owner {
            block.was_lent.store(true, std::sync::atomic::Ordering::Relaxed);
        }
        self.address
    }

    #[getter]
    fn device(&self) -> i32 {
        self.gpu.0
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(if self.is_bool {
            pythonize::pythonize(py, "bool")
        } else {
            pythonize::pythonize(py, &self.number)
        }?)
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.strides)
    }

    #[getter]
    pub(super) fn is_contiguous(&self) -> bool {
        let mut count = 1;
        let in_order = self.shape.iter().zip(&self.strides).rev().all(|(&size, &stride)| {
            let fits = size == 1 || i64::from(stride) == count;
            count *= i64::from(size);
            fits
        });
        in_order || self.shape.contains(&0)
    }

    /// The bytes that it spans, and those of them before its first element.
    #[getter]
    fn extent(&self) -> (u64, u64) {
        (self.bytes(), self.address - self.span().start)
    }

    /// Another array within the same span, from number `start` on.
    #[pyo3(signature = (shape, strides, start = 0))]
    fn view(&self, shape: Vec<i64>, strides: Option<Vec<i64>>, start: u64) -> PyResult<Self> {
        let place = (self.gpu, self.address + start * self.number.bytes(), self.owner.clone());
        let strides = strides.as_deref().filter(|all| all.len() == shape.len());
        let view = Self::new(place, (self.number, self.is_bool), &shape, strides)?;
        let (inner, outer) = (view.span(), self.span());
        let is_within = inner.is_empty() || (outer.start <= inner.start && inner.end <= outer.end);
        is_within.then_some(view).ok_or_else(|| PyValueError::new_err("a view outside its array"))
    }

    /// Waits for all of this process's work on its device.
    fn wait_for_device(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.gpu.finish_all())
    }

    /// Copies all that it spans to the host.
    fn read(&self, py: Python<'_>, mut bytes: PyReadwriteArray1<'_, u8>) -> PyResult<()> {
        let bytes = bytes.as_slice_mut()?;
        self.require_bytes(bytes.len() as u64)?;
        // SAFETY: the span is device memory.
        py.detach(|| unsafe { self.gpu.download(self.span().start, bytes) })
    }

    /// Overwrites all that it spans.
    fn write(&self, py: Python<'_>, bytes: PyReadonlyArray1<'_, u8>) -> PyResult<()> {
        let bytes = bytes.as_slice()?;
        py.detach(|| self.write_bytes(bytes))
    }

    /// Sets every byte that it spans.
    fn fill(&self, py: Python<'_>, value: u8) -> PyResult<()> {
        // SAFETY: the span is device memory.
        py.detach(|| unsafe { self.gpu.fill(self.span().start, self.bytes(), value) })
    }
}

impl Tensor {
    pub(super) fn write_bytes(&self, bytes: &[u8]) -> PyResult<()> {
        self.require_bytes(bytes.len() as u64)?;
        // SAFETY: the span is device memory.
        unsafe { self.gpu.upload(bytes, self.span().start) }
    }
}
