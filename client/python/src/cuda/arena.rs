//! A client's memory on one device. Other libraries' memory cannot be exported, so the daemon reads
//! copies here, and results are handed out from here.

use std::sync::{Arc, Mutex};

use pyo3::{exceptions::PyValueError, prelude::*};
use raycastd_client::{Client, DeviceArray, Exported};
use raycastd_model::{Number, Part};
use raycastd_transport::lock;

use super::{
    driver::Gpu,
    segment::{Block, Segment},
    tensor::{Owner, Tensor, number_named},
};
use crate::call::wait;

const LEAST_SEGMENT_BYTES: u64 = 64 << 20;

#[pyclass(frozen, module = "raycastd._native")]
pub struct Arena {
    gpu: Gpu,
    /// With the device's UUID, if the daemon shares its memory.
    client: Option<(Client, [u8; 16])>,
    /// Why it does not.
    #[pyo3(get)]
    obstacle: Option<&'static str>,
    /// The most rays whose sum the daemon writes to it.
    #[pyo3(get)]
    group_rays: u32,
    /// Smallest first.
    segments: Mutex<Vec<Arc<Segment>>>,
}

impl Arena {
    /// On the device of this number; by default the daemon's, or else the first.
    pub fn new(py: Python<'_>, client: &Client, number: Option<i32>) -> PyResult<Self> {
        let status = wait(py, client.status(), None)?;
        let (device, all) = (status.device.unwrap_or_default(), py.detach(Gpu::all)?);
        let same = all.into_iter().find(|(_, uuid)| device.uuid == uuid[..]);
        let gpu = number.map(Gpu).or(same.map(|(gpu, _)| gpu)).unwrap_or(Gpu(0));
        let obstacle = [
            (!client.can_share(), "the daemon is not reached through a Unix socket"),
            (!device.imports_device_memory, "the daemon's device does not take device memory"),
            (same.is_none_or(|(same, _)| same != gpu), "the daemon uses another device"),
        ];
        let obstacle = obstacle.into_iter().find(|(is_so, _)| *is_so).map(|(_, why)| why);
        let client = same.filter(|_| obstacle.is_none()).map(|(_, uuid)| (client.clone(), uuid));
        let group_rays = status.limits.unwrap_or_default().shared_group_rays;
        Ok(Self { gpu, client, obstacle, group_rays, segments: Mutex::default() })
    }

    fn block(&self, py: Python<'_>, bytes: u64) -> PyResult<Block> {
        let cut = || lock(&self.segments).iter().find_map(|segment| segment.cut(bytes));
        if let Some(block) = cut() {
            return Ok(block);
        }
        let returned: Vec<_> =
            lock(&self.segments).iter().map(|one| (one.clone(), one.take_returned())).collect();
        py.detach(|| self.gpu.finish_all())?;
        returned.into_iter().for_each(|(segment, blocks)| segment.free(blocks));
        if let Some(block) = cut() {
            return Ok(block);
        }

        // Segments that are empty are too small. Sizes go up by eighths, so that results which grow
        // slowly do not need a new one each time.
        let empty: Vec<_> =
            lock(&self.segments).extract_if(.., |one| Arc::strong_count(one) == 1).collect();
        drop(empty);
        let size = bytes.max(LEAST_SEGMENT_BYTES);
        let mapping = py.detach(|| self.gpu.map(size.next_multiple_of(1 << (size.ilog2() - 3))))?;
        let share = |(client, uuid): &(Client, _)| {
            wait(
                py,
                client.share(Exported::new(mapping.export()?, *uuid, mapping.size, None)),
                None,
            )
        };
        let shared = self.client.as_ref().map(share).transpose()?;
        let segment = Segment::new(mapping, shared);
        let block = segment.cut(bytes).expect("the segment was made for it");
        let mut segments = lock(&self.segments);
        segments.push(segment);
        segments.sort_by_key(|segment| segment.mapping.size);
        Ok(block)
    }

    fn tensor(&self, py: Python<'_>, dtype: (Number, bool), shape: &[i64]) -> PyResult<Tensor> {
        let bytes = shape
            .iter()
            .try_fold(dtype.0.bytes(), |bytes, &size| bytes.checked_mul(size.try_into().ok()?));
        let bytes = bytes.filter(|&bytes| bytes < 1 << 48);
        let block = self.block(
            py,
            bytes.ok_or_else(|| {
                PyValueError::new_err(format!("no array has the shape {shape:?}"))
            })?,
        )?;
        Tensor::new((self.gpu, block.address(), Owner::Ours(Arc::new(block))), dtype, shape, None)
    }

    /// Starts a copy of the bytes that `source` spans. Where its rows lie far apart, as in a few
    /// columns of a wide table, it takes only the rows.
    fn start_copy(&self, py: Python<'_>, source: &Tensor) -> PyResult<Tensor> {
        if source.gpu != self.gpu {
            return Err(PyValueError::new_err("the arrays of one call lie on two devices"));
        }
        let (mut copy, size) = (source.clone(), source.number.bytes());
        let (mut span, mut rows, mut pitch) = (source.span(), 1, 0);
        if let Some(axis) = source.shape.iter().position(|&size| size > 1) {
            let (row, step) =
                (source.span_from(axis + 1), i64::from(source.strides[axis]) * size as i64);
            if !row.is_empty()
                && (2 * (row.end - row.start) as i64..i32::MAX.into()).contains(&step)
            {
                copy.strides[axis] = ((row.end - row.start) / size) as i32;
                (span, rows, pitch) = (row, source.shape[axis].into(), step as u64);
            }
        }
        let width = span.end - span.start;
        let block = self.block(py, width * rows)?;
        if width > 0 {
            // SAFETY: as in `Tensor::start_copy`.
            unsafe { self.gpu.copy([span.start, pitch], [block.address(), width], width, rows)? };
        }
        Ok(Tensor {
            address: block.address() + (source.address - span.start),
            owner: Owner::Ours(Arc::new(block)),
            ..copy
        })
    }

    /// The tensor as the daemon knows it, with `spare` bytes after it, if it lies in this arena.
    fn locate(&self, tensor: &Tensor, part: Part, spare: u64) -> Option<DeviceArray> {
        let (span, segments) = (tensor.span(), lock(&self.segments));
        let holds = |segment: &&Arc<Segment>| {
            segment.addresses().contains(&span.start) && span.end <= segment.addresses().end
        };
        let segment = segments.iter().find(holds)?;
        let (base, first) = (segment.mapping.address, span.start / 16 * 16);
        let start = (tensor.address - first) / tensor.number.bytes();
        let bytes = first - base..span.end + spare - base;
        let array = segment.shared.as_ref()?.strided(
            bytes,
            tensor.number,
            start,
            &tensor.shape,
            &tensor.strides,
        );
        let owner =
            if let Owner::Ours(block) = &tensor.owner { Some(block.clone() as _) } else { None };
        Some(array.as_part(part, owner))
    }

    fn located(&self, tensor: &Tensor, part: Part, spare: u64) -> PyResult<DeviceArray> {
        self.locate(tensor, part, spare).ok_or_else(|| {
            PyValueError::new_err(self.obstacle.unwrap_or("not an array of this arena"))
        })
    }

    /// For a query to read: in place, or else a copy. Call [`finish`](Self::finish) before it
    /// starts.
    pub fn input(&self, py: Python<'_>, tensor: &Tensor, part: Part) -> PyResult<DeviceArray> {
        self.locate(tensor, part, 0)
            .map_or_else(|| self.located(&self.start_copy(py, tensor)?, part, 0), Ok)
    }

    /// For geometry to keep: a tensor from [`snapshots`](Self::snapshots).
    pub fn kept(&self, tensor: &Tensor, part: Part) -> PyResult<DeviceArray> {
        self.located(tensor, part, 0)
    }

    /// A copy of an array of the host's.
    pub fn upload(
        &self,
        py: Python<'_>,
        bytes: &[u8],
        number: Number,
        shape: &[i64],
    ) -> PyResult<DeviceArray> {
        let tensor = self.tensor(py, (number, false), shape)?;
        py.detach(|| tensor.write_bytes(bytes))?;
        self.located(&tensor, Part::Whole, 0)
    }

    /// Where the daemon can write what belongs in `target`, and the stand-in that this is, if any.
    /// It must not overlap the `others` of the query.
    pub fn output(
        &self,
        py: Python<'_>,
        target: &Tensor,
        others: &[&Tensor],
    ) -> PyResult<(DeviceArray, Option<Tensor>)> {
        if target.gpu != self.gpu || !target.is_contiguous() {
            return Err(PyValueError::new_err(
                "an out array must be contiguous, and on the call's device",
            ));
        }
        // Bytes are written as whole words, for which a block has room.
        let (span, spare) = (target.span(), target.bytes().next_multiple_of(4) - target.bytes());
        let ends_block = matches!(&target.owner, Owner::Ours(block) if block.address() + block.length == span.end);
        let overlaps = |other: &&Tensor| {
            other.span().start / 16 * 16 < span.end && span.start < other.span().end
        };
        let is_usable = span.start.is_multiple_of(16)
            && (spare == 0 || ends_block)
            && !others.iter().any(overlaps);
        if let Some(array) = self.locate(target, Part::Whole, spare).filter(|_| is_usable) {
            return Ok((array, None));
        }
        let shape: Vec<i64> = target.shape.iter().map(|&size| size.into()).collect();
        let stand_in = self.tensor(py, (target.number, target.is_bool), &shape)?;
        Ok((self.located(&stand_in, Part::Whole, spare)?, Some(stand_in)))
    }

    /// Copies each stand-in to its target, and waits for those and all earlier copies.
    pub fn finish(&self, py: Python<'_>, copies: &[(Tensor, &Tensor)]) -> PyResult<()> {
        let started = copies.iter().try_for_each(|(stand_in, target)| target.start_copy(stand_in));
        py.detach(|| self.gpu.finish()).and(started)
    }
}

#[pymethods]
impl Arena {
    fn empty(&self, py: Python<'_>, shape: Vec<i64>, dtype: &Bound<'_, PyAny>) -> PyResult<Tensor> {
        self.tensor(py, number_named(dtype)?, &shape)
    }

    /// Copies that no one else can write.
    fn snapshots(&self, py: Python<'_>, tensors: Vec<Tensor>) -> PyResult<Vec<Tensor>> {
        let copies = tensors.iter().map(|tensor| self.start_copy(py, tensor)).collect();
        self.finish(py, &[]).and(copies)
    }

    #[getter]
    fn device(&self) -> i32 {
        self.gpu.0
    }

    /// The bytes that it has taken from the device.
    #[getter]
    fn size(&self) -> u64 {
        lock(&self.segments).iter().map(|segment| segment.mapping.size).sum()
    }
}
