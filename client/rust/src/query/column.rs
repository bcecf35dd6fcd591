//! The caller's arrays.

use std::borrow::Cow;

use bytemuck::Pod;

use crate::SharedBuffer;

/// One value for each ray, made from a single value, a slice or a `Vec`. Slices are borrowed.
///
/// Ray `i` takes element `(i / repeat) % length`. So one element serves every ray, and two columns
/// form a product when one repeats each element as many times as the other is long.
#[derive(Clone, Debug)]
pub struct Column<'a, T: Clone> {
    pub(super) elements: Cow<'a, [T]>,
    pub(super) repeat: Option<u64>,
}

impl<'a, T: Clone> Column<'a, T> {
    /// Gives each element to `repeat` rays in a row, and starts again after the last. The batch
    /// must hold a whole number of such rounds.
    pub fn repeated(elements: impl Into<Cow<'a, [T]>>, repeat: u64) -> Self {
        Self { elements: elements.into(), repeat: Some(repeat) }
    }
}

impl<T: Clone> From<T> for Column<'_, T> {
    fn from(element: T) -> Self {
        vec![element].into()
    }
}

impl<T: Clone> From<Vec<T>> for Column<'_, T> {
    fn from(elements: Vec<T>) -> Self {
        Self { elements: elements.into(), repeat: None }
    }
}

impl<'a, T: Clone> From<&'a [T]> for Column<'a, T> {
    fn from(elements: &'a [T]) -> Self {
        Self { elements: elements.into(), repeat: None }
    }
}

impl<'a, T: Clone> From<&'a Vec<T>> for Column<'a, T> {
    fn from(elements: &'a Vec<T>) -> Self {
        elements.as_slice().into()
    }
}

impl<'a, T: Clone, const N: usize> From<&'a [T; N]> for Column<'a, T> {
    fn from(elements: &'a [T; N]) -> Self {
        elements.as_slice().into()
    }
}

impl<'a, T: Pod> From<&'a SharedBuffer<T>> for Column<'a, T> {
    fn from(elements: &'a SharedBuffer<T>) -> Self {
        elements[..].into()
    }
}
