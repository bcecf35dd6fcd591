//! The caller's elements with their type erased, and their conversion to the wire's layout.

use std::{borrow::Cow, ops::Range, sync::Arc};

use bytemuck::Pod;
use raycastd_model::{Column, Element, Ray};
use raycastd_transport::cache::{BLOCK_BYTES, copy_in, copy_through, fetch};
use rayon::prelude::*;

use crate::{DeviceArray, Real, origin::relative, process::copiers};

/// A query whose columns are the caller's.
pub type Query<'a> = raycastd_model::Query<Column<Array<'a>>>;

/// The bytes that one thread copies at a time. Less is not worth waking another for.
pub(super) const GRAIN: usize = 256 << 10;

/// Whether to split a copy of `bytes` between threads, which only the copiers may do.
pub(super) fn in_parallel(bytes: usize) -> bool {
    bytes > GRAIN && copiers().current_thread_index().is_some()
}

trait Elements: Send + Sync {
    fn bytes(&self) -> &[u8];
}

impl<T: Pod + Send + Sync> Elements for Cow<'_, [T]> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// Elements as the wire has them, or with f64 for f32 in vectors, positions and poses.
#[derive(Clone)]
pub struct Array<'a> {
    /// Empty if they lie on the device, in these parts.
    elements: Arc<dyn Elements + 'a>,
    pub(super) parts: Vec<DeviceArray>,
}

impl<'a> Array<'a> {
    pub fn new<T: Pod + Send + Sync>(elements: Cow<'a, [T]>) -> Self {
        Self { elements: Arc::new(elements), parts: Vec::new() }
    }

    /// The column of the `element`s that these parts give.
    pub fn on_device(parts: Vec<DeviceArray>, element: Element) -> Column<Self> {
        let length = parts.first().map_or(0, |part| part.view().length(element));
        Column::new(Self { parts, ..Self::new::<u8>(Cow::Borrowed(&[])) }, length)
    }

    pub fn bytes(&self) -> &[u8] {
        self.elements.bytes()
    }
}

/// An array, and what it takes to put it in the wire's layout.
pub(super) struct Conversion<'a> {
    source: &'a [u8],
    element: Element,
    /// Whether the elements are made of f64, and so twice their size on the wire.
    wide: bool,
    /// What to subtract from positions.
    shift: [f64; 3],
}

impl<'a> Conversion<'a> {
    pub fn new(column: &'a Column<Array>, element: Element, shift: [f64; 3]) -> Self {
        let source = column.data.bytes();
        Self { source, element, wide: source.len() as u64 > column.length * element.bytes(), shift }
    }

    /// The caller's own bytes, if they are what the wire needs.
    pub fn as_wire(&self) -> Option<&'a [u8]> {
        (!self.wide && self.shift == [0.0; 3]).then_some(self.source)
    }

    /// Writes `elements` to `target` in the wire's layout.
    pub fn write(&self, elements: Range<u64>, target: &mut [u8]) {
        let target_size = self.element.bytes() as usize;
        let source_size = target_size << usize::from(self.wide);
        let bytes = elements.start as usize * source_size..elements.end as usize * source_size;
        let source = &self.source[bytes];
        let by_blocks = |source: &[u8], target: &mut [u8]| {
            let step = BLOCK_BYTES / source_size;
            let blocks =
                source.chunks(step * source_size).zip(target.chunks_mut(step * target_size));
            for (source, target) in blocks {
                fetch(source);
                self.convert(source, target);
            }
        };
        if !in_parallel(target.len()) {
            return match self.as_wire() {
                Some(_) => copy_in(source, target),
                None => by_blocks(source, target),
            };
        }
        let step = GRAIN / target_size;
        let parts =
            source.par_chunks(step * source_size).zip(target.par_chunks_mut(step * target_size));
        parts.for_each(|(source, target)| match self.as_wire() {
            Some(_) => copy_through(source, target),
            None => by_blocks(source, target),
        });
    }

    fn convert(&self, source: &[u8], target: &mut [u8]) {
        let shift = self.shift;
        match (self.element, self.wide) {
            (Element::Ray, _) => {
                map(source, target, |ray: Ray| Ray { origin: relative(ray.origin, shift), ..ray })
            }
            (Element::Pose, true) => map(source, target, |pose| relative_pose::<f64>(pose, shift)),
            (Element::Pose, false) => map(source, target, |pose| relative_pose::<f32>(pose, shift)),
            (_, true) => map(source, target, |point: [f64; 3]| relative(point, shift)),
            (_, false) => map(source, target, |point: [f32; 3]| relative(point, shift)),
        }
    }
}

fn relative_pose<R: Real>(pose: [[R; 4]; 3], shift: [f64; 3]) -> [[f32; 4]; 3] {
    [0, 1, 2].map(|axis| {
        let [x, y, z, w] = pose[axis].map(Into::into);
        [x, y, z, w - shift[axis]].map(|value| value as f32)
    })
}

fn map<A: Pod, B: Pod>(source: &[u8], target: &mut [u8], convert: impl Fn(A) -> B) {
    let source: &[A] = bytemuck::cast_slice(source);
    for (element, target) in source.iter().zip(target.chunks_exact_mut(size_of::<B>())) {
        target.copy_from_slice(bytemuck::bytes_of(&convert(*element)));
    }
}
