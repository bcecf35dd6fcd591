//! The arrays that a query reads.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Window;

/// One value for each ray: ray `i` takes element `(i / repeat - first_element) mod length`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column<Storage> {
    pub data: Storage,
    /// In elements.
    pub length: u64,
    /// At least 1.
    pub repeat: u64,
    pub first_element: u64,
}

impl<Storage> Column<Storage> {
    /// A column whose elements go to the rays in turn.
    pub fn new(data: Storage, length: u64) -> Self {
        Self { data, length, repeat: 1, first_element: 0 }
    }

    /// The same column, stored elsewhere.
    pub fn with<Other>(&self, data: Other) -> Column<Other> {
        Column { data, length: self.length, repeat: self.repeat, first_element: self.first_element }
    }

    /// The smaller column of a `window` of this one, whose elements are in `data`.
    pub fn cut<Other>(&self, window: &Window, data: Other) -> Column<Other> {
        let (length, first_element) = (window.element_count(), window.first_element);
        Column { data, length, repeat: self.repeat, first_element }
    }

    /// How many rays pass before the column comes round again.
    pub fn span(&self) -> u64 {
        self.length.saturating_mul(self.repeat)
    }

    /// What these rays read of it, if it holds `element`s.
    pub fn window(&self, element: Element, rays: &Range<u64>) -> Window {
        let rays = if element.is_by_ray() { rays.clone() } else { 0..u64::MAX };
        Window::new(self.length, self.repeat, self.first_element, rays)
    }
}

/// What a column is to its query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role {
    /// Its path in the protocol's `QueryRequest`.
    pub name: &'static str,
    pub element: Element,
}

/// What a column holds. Floats are f32 unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Distance,
    /// A u32.
    Id,
    /// Two u32: an instance and a primitive.
    Face,
    Vector,
    /// Relative to the geometry's origin, as are the positions in rays and poses.
    Position,
    /// A [`Ray`](crate::Ray).
    Ray,
    /// A row-major 3 × 4 transform.
    Pose,
    /// A pinhole's 1 / fx, 1 / fy, cx and cy.
    Lens,
    /// A face's three vertex numbers, as u32.
    Corners,
    /// An i64. Its column has one for each instance, not for each ray.
    OfInstance,
    /// Radians as f64. A backend gets the cosine and the sine instead, as a GPU's own may be off by
    /// 2^-11.
    Angle,
    /// One for each channel.
    Weights(u32),
    /// A row of this many numbers. Its column is not by ray.
    Row(u32),
}

impl Element {
    pub fn bytes(self) -> u64 {
        match self {
            Self::Distance | Self::Id => 4,
            Self::Face | Self::Angle | Self::OfInstance => 8,
            Self::Vector | Self::Position | Self::Corners => 12,
            Self::Lens => 16,
            Self::Ray => 32,
            Self::Pose => 48,
            Self::Weights(channels) | Self::Row(channels) => 4 * u64::from(channels.max(1)),
        }
    }

    pub fn is_by_ray(self) -> bool {
        !matches!(self, Self::OfInstance | Self::Row(_))
    }

    /// Whether its column is a table, which each request holds whole.
    pub fn is_table(self) -> bool {
        matches!(self, Self::Angle | Self::Weights(_) | Self::Row(_))
    }
}
