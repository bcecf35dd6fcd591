//! Bringing the part of a column that a slice reads into device memory.

use std::ops::Range;

use raycastd_backend::{MemoryRange, Result};
use raycastd_gpu::{Access, Location, Span};
use raycastd_kernels::layout;
use raycastd_model::{Column, Element, Number, Role, Shared, View, check_views, require};

use crate::gather::{Gather, Gatherer, Target};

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

/// Resolves the columns of one slice, and collects the commands that stage them.
pub(super) struct Stager<'a> {
    pub gatherer: Gatherer<'a>,
    pub rays: Range<u64>,
    pub copies: Vec<(Span, Span)>,
    pub gathers: Vec<Gather>,
}

impl Stager<'_> {
    /// The parts of the column that the slice reads, from its first ray's element on.
    fn parts<Storage>(&self, column: &Column<Storage>, element: Element) -> [Range<u64>; 2] {
        if !element.is_by_ray() {
            return [0..column.length, 0..0];
        }
        let start = column.window(element, &(self.rays.start..self.rays.start + 1)).parts[0].start;
        let count = column.window(element, &self.rays).element_count();
        let before_end = count.min(column.length - start);
        [start..start + before_end, 0..count - before_end]
    }

    fn input(&mut self, range: MemoryRange, part: Range<u64>, element: Element) -> Result<Span> {
        let [offset, length] =
            [part.start, part.end - part.start].map(|n| n.saturating_mul(element.bytes()));
        self.gatherer.attached.input(self.gatherer.gpu, range, offset, length)
    }

    /// The column where it lies, if it has one element for each ray in order.
    pub fn in_place(
        &mut self,
        column: &Column<MemoryRange>,
        element: Element,
    ) -> Result<Option<Span>> {
        let [head, _] = self.parts(column, element);
        let is_whole = head.end - head.start == self.rays.end - self.rays.start;
        is_whole.then(|| self.input(column.data, head, element)).transpose()
    }

    /// `shift` is subtracted from the positions in views.
    pub fn stage(
        &mut self,
        role: Role,
        column: &Column<Shared<MemoryRange>>,
        shift: [f64; 3],
    ) -> Result<Staged> {
        let parts = self.parts(column, role.element);
        let count = parts.iter().map(|part| part.end - part.start).sum::<u64>();
        let span = match &column.data {
            Shared::Packed(range) => self.copied(*range, parts, role.element)?,
            Shared::Views(views) => {
                let length = check_views(views, role, |range| range.length)?;
                require(length == column.length, role.name, "its views are not as long as it is")?;
                match as_packed(views, role.element).filter(|_| shift == [0.0; 3]) {
                    Some(range) => self.copied(range, parts, role.element)?,
                    None => {
                        let span = self
                            .gatherer
                            .gpu
                            .scratch(count * role.element.bytes(), Location::Device)?;
                        for view in views {
                            let elements = parts[0].start..parts[0].start + count;
                            self.gathers.push(self.gatherer.gather(
                                (role, view),
                                elements,
                                (Target::Column, &span),
                                shift,
                            )?);
                        }
                        span
                    }
                }
            }
        };
        let repeat = column.repeat.min(LONGEST_REPEAT);
        let until_next = column.repeat - self.rays.start % column.repeat;
        let (phase, count) = ((repeat - until_next.min(repeat)) as u32, count as u32);
        let shape = layout::Column { address: [0; 2], count, repeat: repeat as u32, phase };
        Ok(Staged { span: Some(span), shape })
    }

    /// What is in device memory already stays there, unless kernels read it 16 bytes at a time, or
    /// walks read it more than once.
    fn copied(
        &mut self,
        range: MemoryRange,
        parts: [Range<u64>; 2],
        element: Element,
    ) -> Result<Span> {
        let parts = parts.into_iter().filter(|part| !part.is_empty());
        let sources =
            parts.map(|part| self.input(range, part, element)).collect::<Result<Vec<_>>>()?;
        if let ([source], Element::Position | Element::Vector | Element::Distance) =
            (&sources[..], element)
            && source.is_foreign()
        {
            return Ok(source.clone());
        }
        let (span, mut filled) = (
            self.gatherer.gpu.scratch(sources.iter().map(Span::size).sum(), Location::Device)?,
            0,
        );
        for source in sources {
            let target = span.part(filled, source.size());
            filled += source.size();
            self.copies.push((source, target));
        }
        Ok(span)
    }
}

/// The bytes of views that need no conversion.
fn as_packed(views: &[View<MemoryRange>], element: Element) -> Option<MemoryRange> {
    let [view @ View { memory, start, number, .. }] = views else { return None };
    let is_plain = match element {
        Element::Position | Element::Vector | Element::Distance | Element::Ray => {
            *number == Number::Float32
        }
        Element::Id | Element::Face => matches!(number, Number::Int32 | Number::Uint32),
        Element::OfInstance => *number == Number::Int64,
        _ => false,
    };
    let skipped = start.saturating_mul(number.bytes()).min(memory.length);
    let range = MemoryRange {
        offset: memory.offset.saturating_add(skipped),
        length: memory.length - skipped,
        ..*memory
    };
    (is_plain && view.is_contiguous()).then_some(range)
}
