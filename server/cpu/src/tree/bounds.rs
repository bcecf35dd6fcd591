//! Boxes, and the items that a tree is built over.

use bytemuck::{Pod, Zeroable};
use glam::{DVec3, Vec3A, Vec4};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub low: Vec3A,
    pub high: Vec3A,
}

impl Bounds {
    pub const EMPTY: Self = Self { low: Vec3A::INFINITY, high: Vec3A::NEG_INFINITY };

    #[inline(always)]
    pub fn at(point: Vec3A) -> Self {
        Self { low: point, high: point }
    }

    #[inline(always)]
    pub fn of_corners([a, b, c]: [Vec3A; 3]) -> Self {
        Self { low: a.min(b).min(c), high: a.max(b).max(c) }
    }

    /// A finite box that holds all that f32 can of the one between `low` and `high`.
    pub fn around(low: DVec3, high: DVec3) -> Self {
        let finite = |corner: Vec3A| corner.clamp(Vec3A::MIN, Vec3A::MAX);
        Self {
            low: finite(low.as_vec3a().map(f32::next_down)),
            high: finite(high.as_vec3a().map(f32::next_up)),
        }
    }

    #[inline(always)]
    pub fn join(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn within(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    pub fn is_empty(self) -> bool {
        self.low.cmpgt(self.high).any()
    }

    #[inline(always)]
    pub fn centre(self) -> Vec3A {
        self.low * 0.5 + self.high * 0.5
    }

    /// Unlike the size, it never overflows.
    #[inline(always)]
    pub fn half_size(self) -> Vec3A {
        self.high * 0.5 - self.low * 0.5
    }

    /// An eighth of the surface.
    pub fn area(self) -> f64 {
        let size = self.half_size().as_dvec3();
        size.x * size.y + size.z * (size.x + size.y)
    }

    /// The largest offset from `point` to a point of the box, on any axis.
    pub fn reach_from(self, point: Vec3A) -> f32 {
        (self.low - point).abs().max((self.high - point).abs()).max_element()
    }
}

/// A box with a number below 2^28. Each corner is loaded as four lanes, so the word after it is
/// kept a normal float: a subnormal one would slow the arithmetic on some processors.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(32))]
pub struct Item {
    low: [f32; 4],
    high: [f32; 4],
}

const NORMAL_FLOAT: u32 = 1 << 30;

impl Item {
    #[inline(always)]
    pub fn new(bounds: Bounds, number: u32) -> Self {
        let low = bounds.low.extend(f32::from_bits(NORMAL_FLOAT | number)).to_array();
        Self { low, high: bounds.high.extend(0.0).to_array() }
    }

    #[inline(always)]
    pub fn bounds(&self) -> Bounds {
        let [low, high] = [Vec4::from_array(self.low), Vec4::from_array(self.high)];
        Bounds { low: Vec3A::from_vec4(low), high: Vec3A::from_vec4(high) }
    }

    pub fn number(&self) -> u32 {
        self.low[3].to_bits() ^ NORMAL_FLOAT
    }
}
