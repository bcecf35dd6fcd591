//! A checked column, and the part of it that a slice reads.

use std::ops::Range;

use bytes::Bytes;
use raycastd_proto::{
    Window,
    v1::{self, column::Storage},
};

use crate::error::{Error, Result, require};

#[derive(Clone)]
pub struct Column {
    pub field: &'static str,
    pub storage: Storage,
    pub element_bytes: u64,
    /// In elements.
    pub length: u64,
    /// At least 1.
    pub repeat: u64,
    /// Less than the length.
    pub first_element: u64,
}

impl Column {
    /// A column whose zero `repeat` means 1.
    pub fn check(
        field: &'static str,
        column: Option<v1::Column>,
        element_bytes: u64,
    ) -> Result<Self> {
        Self::check_repeating(field, column, element_bytes, 1)
    }

    pub fn check_repeating(
        field: &'static str,
        column: Option<v1::Column>,
        element_bytes: u64,
        default_repeat: u64,
    ) -> Result<Self> {
        let v1::Column { storage, repeat, first_element } = column.unwrap_or_default();
        let storage = storage.ok_or_else(|| Error::invalid(field, "missing"))?;
        let bytes = match &storage {
            Storage::Data(data) => data.len() as u64,
            Storage::Shared(range) => range.length,
        };
        let problem =
            format_args!("{bytes} bytes is not a whole number of {element_bytes}-byte elements");
        require(bytes.is_multiple_of(element_bytes), field, problem)?;
        let length = bytes / element_bytes;
        Ok(Self {
            field,
            storage,
            element_bytes,
            length,
            repeat: if repeat == 0 { default_repeat.max(1) } else { repeat },
            first_element: first_element % length.max(1),
        })
    }

    pub fn optional(
        field: &'static str,
        column: Option<v1::Column>,
        element_bytes: u64,
    ) -> Result<Option<Self>> {
        column.map(|column| Self::check(field, Some(column), element_bytes)).transpose()
    }

    /// A column of the daemon's own making, with `width` values an element.
    pub fn table(field: &'static str, values: Vec<f32>, width: u64, repeat: u64) -> Self {
        Self {
            field,
            length: values.len() as u64 / width,
            storage: Storage::Data(Bytes::copy_from_slice(bytemuck::cast_slice(&values))),
            element_bytes: 4 * width,
            repeat: repeat.max(1),
            first_element: 0,
        }
    }

    /// How many rays pass before the column comes round again.
    pub fn span(&self) -> u64 {
        self.length.saturating_mul(self.repeat)
    }

    pub fn window(&self, rays: &Range<u64>) -> Window {
        Window::new(self.length, self.repeat, self.first_element, rays.clone())
    }

    pub fn shared(&self) -> Option<&v1::SharedRange> {
        match &self.storage {
            Storage::Data(_) => None,
            Storage::Shared(range) => Some(range),
        }
    }
}
