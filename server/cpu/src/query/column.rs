//! Reading the elements that a run of rays takes.

use std::ops::Range;

use bytemuck::Pod;
use raycastd_model::{Column, Window};

use crate::memory::Region;

pub type Input = Column<Region>;

/// The element that a ray takes.
pub fn element_of<Storage>(column: &Column<Storage>, ray: u64) -> u64 {
    Window::new(column.length, column.repeat, column.first_element, ray..ray + 1).parts[0].start
}

/// One element for each ray.
pub fn read<T: Pod>(column: &Input, rays: &Range<u64>) -> Vec<T> {
    let count = (rays.end - rays.start) as usize;
    if column.length == 1 {
        return vec![column.data.element(0); count];
    }
    let (mut elements, mut next) = (Vec::with_capacity(count), element_of(column, rays.start));
    let mut repeats = column.repeat.max(1) - rays.start % column.repeat.max(1);
    while elements.len() < count {
        let left = (count - elements.len()) as u64;
        if column.repeat <= 1 {
            column.data.read(next, left.min(column.length - next) as usize, &mut elements);
            next = 0;
        } else {
            elements.resize(elements.len() + left.min(repeats) as usize, column.data.element(next));
            (next, repeats) = (if next + 1 == column.length { 0 } else { next + 1 }, column.repeat);
        }
    }
    elements
}

/// Hands each of `targets` its ray's element, if there is a column.
pub fn apply<T: Pod, Target>(
    column: &Option<Input>,
    rays: &Range<u64>,
    targets: &mut [Target],
    set: impl Fn(&mut Target, T),
) {
    if let Some(column) = column {
        targets
            .iter_mut()
            .zip(read(column, rays))
            .for_each(|(target, element)| set(target, element));
    }
}
