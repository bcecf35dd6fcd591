//! Descriptions of a batch of points.

use raycastd_model::{Grid, InsideRule, Source};

use super::{Column, Rays, rays::given};
use crate::Real;

/// A batch of points in world space.
#[derive(Clone)]
pub struct Points<'a>(pub(super) Rays<'a>);

impl<'a> Points<'a> {
    /// Points of f32 or f64.
    pub fn new<R: Real>(points: impl Into<Column<'a, [R; 3]>>) -> Self {
        Self(Rays::from_source(Source::Points { points: given(points) }))
    }

    /// Evenly spaced points from `lower` to `upper`, both included, by x, then y, then z. They are
    /// formed on the GPU.
    pub fn grid(lower: [f64; 3], upper: [f64; 3], shape: [u32; 3]) -> Self {
        Self(Rays::from_source(Source::Grid(Grid { lower, upper, shape })))
    }

    /// What counts as inside, for `contains` and `signed_distance`.
    pub fn rule(mut self, rule: InsideRule) -> Self {
        self.0.query.inside_rule = rule;
        self
    }

    /// Looks only for surface points that are nearer than this.
    pub fn radius(self, radius: impl Into<Column<'a, f32>>) -> Self {
        Self(self.0.t_max(radius))
    }

    /// As [`Rays::mask`].
    pub fn mask(self, mask: impl Into<Column<'a, u32>>) -> Self {
        Self(self.0.mask(mask))
    }

    /// As [`Rays::ignore_instance`].
    pub fn ignore_instance(self, instances: impl Into<Column<'a, u32>>) -> Self {
        Self(self.0.ignore_instance(instances))
    }

    /// As [`Rays::world`].
    pub fn world(self, worlds: impl Into<Column<'a, u32>>) -> Self {
        Self(self.0.world(worlds))
    }

    /// As [`Rays::relative`].
    pub fn relative(self) -> Self {
        Self(self.0.relative())
    }
}
