//! The caller's arrays.

use std::borrow::Cow;

use bytemuck::Pod;

use raycastd_model::{Element, Part, Ray, Transform, View};

use crate::{DeviceArray, Error, Result, SharedBuffer, shared::Span};

/// One value for each ray, made from a single value, a slice, a `Vec` or a [`DeviceArray`].
/// Slices are borrowed.
///
/// Ray `i` takes element `(i / repeat) % length`. So one element serves every ray, and two columns
/// form a product when one repeats each element as many times as the other is long.
#[derive(Clone, Debug)]
pub struct Column<'a, T: Clone> {
    /// Empty if they lie on the device, in these parts.
    pub(crate) elements: Cow<'a, [T]>,
    pub(crate) parts: Vec<DeviceArray>,
    /// What they then are.
    element: Element,
    pub(super) repeat: Option<u64>,
}

impl<'a, T: Clone> Column<'a, T> {
    /// Gives each element to `repeat` rays in a row, and starts again after the last. The batch
    /// must hold a whole number of such rounds.
    pub fn repeated(elements: impl Into<Cow<'a, [T]>>, repeat: u64) -> Self {
        Self::on_host(elements.into()).repeat(repeat)
    }

    /// As [`repeated`](Self::repeated), for any column.
    pub fn repeat(self, repeat: u64) -> Self {
        Self { repeat: Some(repeat), ..self }
    }

    fn on_host(elements: Cow<'a, [T]>) -> Self {
        Self { elements, parts: Vec::new(), element: Element::Id, repeat: None }
    }

    fn of_parts(parts: Vec<DeviceArray>, element: Element) -> Self {
        Self { parts, element, ..Self::on_host(Cow::Borrowed(&[])) }
    }

    pub(crate) fn length(&self) -> u64 {
        self.parts
            .first()
            .map_or(self.elements.len() as u64, |part| part.view().length(self.element))
    }

    pub(crate) fn views(&self) -> Vec<View<Span>> {
        self.parts.iter().map(|part| part.view().clone()).collect()
    }

    /// The value of each of `count` instances, from the host's memory.
    pub(crate) fn spread(&self, name: &str, count: usize) -> Result<impl Iterator<Item = T>> {
        let (length, repeat) = (self.elements.len(), self.repeat.unwrap_or(1) as usize);
        let span = length.saturating_mul(repeat);
        if count > 0
            && span != count
            && !((length == 1 || self.repeat.is_some()) && count.is_multiple_of(span))
        {
            return Err(Error::Invalid(format!(
                "{name} has {length} elements on the host for {count} instances"
            )));
        }
        Ok((0..count).map(move |index| self.elements[index / repeat % length].clone()))
    }
}

impl Column<'_, Transform> {
    /// Poses from positions, and quaternions (x, y, z, w) of any length, or with `w_first` (w, x,
    /// y, z). On the host, use [`pose`](crate::pose).
    pub fn poses(positions: &DeviceArray, quaternions: &DeviceArray, w_first: bool) -> Self {
        let order = if w_first { Part::QuaternionWxyz } else { Part::QuaternionXyzw };
        Self::on_device(vec![
            positions.as_part(Part::Position, None),
            quaternions.as_part(order, None),
        ])
    }

    #[doc(hidden)]
    pub fn on_device(parts: Vec<DeviceArray>) -> Self {
        Self::of_parts(parts, Element::Pose)
    }
}

impl DeviceArray {
    /// As a column of positions or directions, whatever its type of number.
    pub fn vectors(&self) -> Column<'static, [f32; 3]> {
        Column::of_parts(vec![self.clone()], Element::Vector)
    }
}

macro_rules! from_device_array {
    ($($type:ty: $element:ident,)*) => {$(
        impl From<&DeviceArray> for Column<'_, $type> {
            fn from(array: &DeviceArray) -> Self {
                Self::of_parts(vec![array.clone()], Element::$element)
            }
        }
    )*};
}

from_device_array! {
    f32: Distance,
    u32: Id,
    [u32; 2]: Face,
    [u32; 3]: Corners,
    [[f64; 3]; 3]: Lens,
    Ray: Ray,
    Transform: Pose,
}

impl<T: Clone> From<T> for Column<'_, T> {
    fn from(element: T) -> Self {
        vec![element].into()
    }
}

impl<T: Clone> From<Vec<T>> for Column<'_, T> {
    fn from(elements: Vec<T>) -> Self {
        Self::on_host(elements.into())
    }
}

impl<'a, T: Clone> From<&'a [T]> for Column<'a, T> {
    fn from(elements: &'a [T]) -> Self {
        Self::on_host(elements.into())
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
