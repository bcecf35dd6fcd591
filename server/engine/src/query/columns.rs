//! Bringing the part of a column that a slice reads into device memory.

use raycastd_gpu::{Access, Location, Result, Span};
use raycastd_kernels::layout;

use crate::{Column, Region, memories::Memories, memories::Output, require, workshop::Workshop};

/// More rays than a slice has, with room to add a ray's number in 32 bits.
const LONGEST_REPEAT: u64 = 1 << 30;

/// A column in device memory, which starts at the element of the slice's first ray.
#[derive(Clone, Default)]
pub(super) struct Staged(Option<(Span, layout::Column)>);

impl Staged {
    pub fn read(&self, access: &mut Access) -> layout::Column {
        self.0.as_ref().map_or_else(layout::Column::default, |(span, shape)| layout::Column {
            address: bytemuck::cast(access.read(span)),
            ..*shape
        })
    }

    pub fn is_present(&self) -> bool {
        self.0.is_some()
    }

    /// Zeros if it is absent.
    pub fn shape(&self) -> layout::Column {
        self.0.as_ref().map(|(_, shape)| *shape).unwrap_or_default()
    }

    /// The same elements, one to a ray from element `first` on.
    pub fn unrepeated(&self, first: u32) -> Self {
        let shape = layout::Column { repeat: 1, phase: first, ..self.shape() };
        Self(self.0.clone().map(|(span, _)| (span, shape)))
    }
}

/// Resolves the regions of one slice, and collects the copies that stage its columns.
pub(super) struct Stager<'a> {
    pub shop: &'a mut Workshop,
    pub memories: &'a Memories,
    pub first_ray: u64,
    pub ray_count: u32,
    pub copies: Vec<(Span, Span)>,
}

impl Stager<'_> {
    /// The column's length, and the position and number of the elements that the slice reads. They
    /// may wrap around its end.
    fn window(&self, column: Column, element: u64) -> Result<(u64, u64, u64)> {
        let length = column.data.length / element;
        require(length > 0 && column.repeat > 0, || format!("{column:?} is empty"))?;
        let first = self.first_ray / column.repeat;
        let last = (self.first_ray + u64::from(self.ray_count) - 1) / column.repeat;
        let start =
            (i128::from(first) - i128::from(column.first_element)).rem_euclid(length.into());
        Ok((length, start as u64, length.min(last - first + 1)))
    }

    /// The column where it lies, if it has one element for each ray in order.
    pub fn in_place(&mut self, column: Column, element: u64) -> Result<Option<Span>> {
        let (length, start, count) = self.window(column, element)?;
        if count < self.ray_count.into() || start + count > length {
            return Ok(None);
        }
        self.memories.input(self.shop, column.data, start * element, count * element).map(Some)
    }

    /// The elements that the slice reads, in device memory.
    pub fn copy(&mut self, column: Column, element: u64) -> Result<(Span, layout::Column)> {
        let (length, start, count) = self.window(column, element)?;
        let span = self.scratch(count, element)?;
        let before_end = count.min(length - start);
        for (from, to, count) in [(start, 0, before_end), (0, before_end, count - before_end)] {
            if count > 0 {
                let size = count * element;
                let source = self.memories.input(self.shop, column.data, from * element, size)?;
                self.copies.push((source, span.part(to * element, size)));
            }
        }
        let repeat = column.repeat.min(LONGEST_REPEAT);
        let until_next = column.repeat - self.first_ray % column.repeat;
        let phase = (repeat - until_next.min(repeat)) as u32;
        Ok((
            span,
            layout::Column { address: [0; 2], count: count as u32, repeat: repeat as u32, phase },
        ))
    }

    pub fn stage(&mut self, column: impl Into<Option<Column>>, element: u64) -> Result<Staged> {
        column.into().map(|column| self.copy(column, element)).transpose().map(Staged)
    }

    /// Device memory for `count` values of `bytes` each.
    pub fn scratch(&mut self, count: impl Into<u64>, bytes: u64) -> Result<Span> {
        self.shop.scratch(count.into() * bytes, Location::Device)
    }

    pub fn output(&mut self, region: Region, size: u64) -> Result<Output> {
        self.memories.output(self.shop, region, size)
    }
}

impl From<(Span, layout::Column)> for Staged {
    fn from(copied: (Span, layout::Column)) -> Self {
        Self(Some(copied))
    }
}
