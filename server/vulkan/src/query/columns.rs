//! Bringing the part of a column that a slice reads into device memory.

use std::ops::Range;

use raycastd_backend::{MemoryRange, Result};
use raycastd_gpu::{Access, Location, Span};
use raycastd_kernels::layout;
use raycastd_model::{Column, Element};

use crate::{attached::Attached, gpu::Gpu};

/// More rays than a slice has, with room to add a ray's number in 32 bits.
const LONGEST_REPEAT: u64 = 1 << 30;

/// A column in device memory, which starts at the element of the slice's first ray. The default is
/// an absent one.
#[derive(Clone, Default)]
pub(super) struct Staged {
    pub span: Option<Span>,
    pub shape: layout::Column,
}

impl Staged {
    pub fn of(column: Option<&Self>) -> Self {
        column.cloned().unwrap_or_default()
    }

    pub fn read(&self, access: &mut Access) -> layout::Column {
        let address = self.span.as_ref().map_or(0, |span| access.read(span));
        layout::Column { address: bytemuck::cast(address), ..self.shape }
    }

    /// The same elements, one to a ray from element `first` on.
    pub fn unrepeated(&self, first: u32) -> Self {
        Self { shape: layout::Column { repeat: 1, phase: first, ..self.shape }, ..self.clone() }
    }
}

/// Resolves the columns of one slice, and collects the copies that stage them.
pub(super) struct Stager<'a> {
    pub gpu: &'a mut Gpu,
    pub attached: &'a Attached,
    pub rays: Range<u64>,
    pub copies: Vec<(Span, Span)>,
}

impl Stager<'_> {
    /// The parts of the column that the slice reads, from its first ray's element on.
    fn parts(&self, column: &Column<MemoryRange>) -> [Range<u64>; 2] {
        let start = column.window(&(self.rays.start..self.rays.start + 1)).parts[0].start;
        let count = column.window(&self.rays).element_count();
        let before_end = count.min(column.length - start);
        [start..start + before_end, 0..count - before_end]
    }

    fn input(&mut self, column: &Column<MemoryRange>, part: Range<u64>, size: u64) -> Result<Span> {
        let [offset, length] = [part.start, part.end - part.start].map(|n| n.saturating_mul(size));
        self.attached.input(self.gpu, column.data, offset, length)
    }

    /// The column where it lies, if it has one element for each ray in order.
    pub fn in_place(
        &mut self,
        column: &Column<MemoryRange>,
        element: Element,
    ) -> Result<Option<Span>> {
        let [head, _] = self.parts(column);
        let is_whole = head.end - head.start == self.rays.end - self.rays.start;
        is_whole.then(|| self.input(column, head, element.bytes())).transpose()
    }

    pub fn stage(&mut self, column: &Column<MemoryRange>, element: Element) -> Result<Staged> {
        let (parts, size) = (self.parts(column), element.bytes());
        let count = parts.iter().map(|part| part.end - part.start).sum::<u64>();
        let (span, mut filled) = (self.gpu.scratch(count * size, Location::Device)?, 0);
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            let source = self.input(column, part, size)?;
            let target = span.part(filled, source.size());
            filled += source.size();
            self.copies.push((source, target));
        }
        let repeat = column.repeat.min(LONGEST_REPEAT);
        let until_next = column.repeat - self.rays.start % column.repeat;
        let (phase, count) = ((repeat - until_next.min(repeat)) as u32, count as u32);
        let shape = layout::Column { address: [0; 2], count, repeat: repeat as u32, phase };
        Ok(Staged { span: Some(span), shape })
    }
}
