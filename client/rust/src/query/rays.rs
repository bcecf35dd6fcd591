//! Descriptions of a batch of rays or points.

use raycastd_proto::v1::{self, query_request::Source};

use super::{
    Column, Orthographic, Pinhole,
    array::{Array, Role},
};
use crate::{Error, Ray, Real, Result, Transform};

/// Which side of the faces a ray passes through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cull {
    /// Both sides are hit.
    #[default]
    None,
    /// Skips faces whose normal opposes the ray.
    Front,
    Back,
}

/// A batch of rays in world space: a source, and what its rays see. Rays that follow from a
/// formula or a product are formed on the GPU and never exist in memory.
///
/// A ray hits where `t_min <= t < t_max`, in multiples of its direction.
#[derive(Clone)]
pub struct Rays<'a> {
    /// Without its columns.
    pub(super) source: Source,
    pub(super) arrays: Vec<Array<'a>>,
    pub(super) cull: Cull,
    relative: bool,
    /// The rays of each point, in a product or of hemispheres.
    pub(super) group_size: Option<u64>,
    /// The first thing that was asked of this source and does not apply to it.
    misuse: Option<&'static str>,
}

impl<'a> Rays<'a> {
    fn from_source(source: Source) -> Self {
        Self {
            source,
            arrays: Vec::new(),
            cull: Cull::None,
            relative: false,
            group_size: None,
            misuse: None,
        }
    }

    /// Rays from f32 or f64 origins along directions, which are never normalised.
    pub fn new<A: Real, B: Real>(
        origins: impl Into<Column<'a, [A; 3]>>,
        directions: impl Into<Column<'a, [B; 3]>>,
    ) -> Self {
        Self::from_source(Source::Rays(Default::default()))
            .with(Array::new(Role::Origins, origins.into()))
            .with(Array::new(Role::Directions, directions.into()))
    }

    /// Rays from origins at t = 0 to targets at t = 1, less a [`margin`](Self::margin) at each end.
    pub fn between<A: Real, B: Real>(
        origins: impl Into<Column<'a, [A; 3]>>,
        targets: impl Into<Column<'a, [B; 3]>>,
    ) -> Self {
        Self::from_source(Source::Rays(Default::default()))
            .with(Array::new(Role::Origins, origins.into()))
            .with(Array::new(Role::Targets, targets.into()))
    }

    /// Rays that bring their own intervals, in the layout that the GPU reads fastest.
    pub fn packed(rays: impl Into<Column<'a, Ray>>) -> Self {
        Self::from_source(Source::Packed(Default::default()))
            .with(Array::new(Role::Packed, rays.into()))
    }

    /// A camera's rays, by pose, row and column. See [`look_at`](crate::look_at).
    pub fn pinhole(camera: Pinhole, poses: impl Into<Column<'a, Transform>>) -> Self {
        let Pinhole { width, height, focal: [fx, fy], centre: [cx, cy] } = camera;
        Self::from_source(Source::Pinhole(v1::Pinhole { width, height, fx, fy, cx, cy }))
            .poses(poses)
    }

    /// An orthographic camera's rays, by pose, row and column.
    pub fn orthographic(camera: Orthographic, poses: impl Into<Column<'a, Transform>>) -> Self {
        let Orthographic { width, height, window: [window_width, window_height] } = camera;
        let camera = v1::Orthographic { width, height, window_width, window_height };
        Self::from_source(Source::Orthographic(camera)).poses(poses)
    }

    /// A spinning lidar's unit rays, by pose, elevation and azimuth. Angles are radians, with x
    /// forward and z up.
    pub fn lidar(
        elevations: &[f64],
        azimuths: &[f64],
        poses: impl Into<Column<'a, Transform>>,
    ) -> Self {
        let lidar = v1::Lidar { elevations: elevations.to_vec(), azimuths: azimuths.to_vec() };
        Self::from_source(Source::Lidar(lidar)).poses(poses)
    }

    /// `samples` cosine-weighted unit rays about each point's normal.
    pub fn hemispheres<A: Real, B: Real>(
        points: impl Into<Column<'a, [A; 3]>>,
        normals: impl Into<Column<'a, [B; 3]>>,
        samples: u32,
        seed: u32,
    ) -> Self {
        let source = v1::Hemispheres { samples, seed, ..Default::default() };
        let mut rays = Self::from_source(Source::Hemispheres(source));
        let (points, normals) = (points.into(), normals.into());
        let lengths = [points.elements.len(), normals.elements.len()];
        rays.require(
            lengths[0] == lengths[1] || lengths.contains(&1),
            "hemispheres need one normal, or one for each point",
        );
        rays.require(samples > 0, "hemispheres need at least one sample");
        rays.require(
            points.repeat.is_none() && normals.repeat.is_none(),
            "the points and normals of hemispheres cannot be repeated",
        );
        rays.group_size = Some(samples.into());
        for mut array in [Array::new(Role::Points, points), Array::new(Role::Normals, normals)] {
            array.repeat = rays.group_size;
            rays = rays.with(array);
        }
        rays
    }

    /// Pairs every origin with every direction or target, by origin. Normals go with the origins;
    /// other columns with a value for each origin need [`Column::repeated`].
    pub fn product(mut self) -> Self {
        let aims =
            self.array(Role::Directions).or(self.array(Role::Targets)).map(|array| array.length);
        self.require(aims.is_some(), "only origins and directions or targets form a product");
        self.group_size = aims;
        for array in &mut self.arrays {
            match array.role {
                Role::Origins => array.repeat = aims,
                Role::Normals => array.repeat = array.repeat.or(aims),
                Role::Directions | Role::Targets => array.repeat = Some(1),
                _ => {}
            }
        }
        self
    }

    /// Takes the rays as a pattern in a sensor's own space, and casts all of it from each of these
    /// sensor-to-world poses. A [`Column::repeated`] gives each pose to that many rays instead.
    pub fn poses(self, poses: impl Into<Column<'a, Transform>>) -> Self {
        self.with(Array::new(Role::Poses, poses.into()))
    }

    /// Lifts each origin off its surface, by the [`offset`](Self::offset) along its normal.
    pub fn normals<R: Real>(mut self, normals: impl Into<Column<'a, [R; 3]>>) -> Self {
        self.require(matches!(self.source, Source::Rays(_)), "only rays from origins take normals");
        let mut normals = Array::new(Role::Normals, normals.into());
        normals.repeat = normals.repeat.or(self.group_size);
        self.with(normals)
    }

    /// The distance that origins move along their normals. By default it suits the scene's scale.
    pub fn offset(mut self, distance: f32) -> Self {
        match &mut self.source {
            Source::Rays(v1::Rays { offset, .. })
            | Source::Hemispheres(v1::Hemispheres { offset, .. }) => {
                *offset = Some(distance);
            }
            _ => self.require(false, "only rays with normals take an offset"),
        }
        self
    }

    /// The distance that rays [`between`](Self::between) points leave out at each end. By default
    /// it suits the scene's scale.
    pub fn margin(mut self, distance: f32) -> Self {
        self.require(self.array(Role::Targets).is_some(), "only rays to targets take a margin");
        if let Source::Rays(rays) = &mut self.source {
            rays.margin = Some(distance);
        }
        self
    }

    /// Where the rays start; 0 by default. Not for packed rays or rays to targets.
    pub fn t_min(self, t_min: impl Into<Column<'a, f32>>) -> Self {
        self.with(Array::new(Role::TMin, t_min.into()))
    }

    /// Where the rays end; infinity by default. Not for packed rays or rays to targets.
    pub fn t_max(self, t_max: impl Into<Column<'a, f32>>) -> Self {
        self.with(Array::new(Role::TMax, t_max.into()))
    }

    /// A ray sees the instances whose mask shares a bit with its own; all of them by default.
    pub fn mask(self, mask: impl Into<Column<'a, u32>>) -> Self {
        self.with(Array::new(Role::Masks, mask.into()))
    }

    /// The `[instance, primitive]` of a face that each ray passes through.
    pub fn ignore(self, faces: impl Into<Column<'a, [u32; 2]>>) -> Self {
        self.with(Array::new(Role::Ignore, faces.into()))
    }

    /// Lets the rays pass through one side of every face.
    pub fn cull(self, cull: Cull) -> Self {
        Self { cull, ..self }
    }

    /// Says that the positions are already relative to the geometry's
    /// [`origin`](crate::Geometry::origin), as those from [`Geometry::rays`](crate::Geometry::rays)
    /// are.
    pub fn relative(self) -> Self {
        Self { relative: true, ..self }
    }

    /// The number of rays, or why the columns do not fit together.
    pub fn count(&self) -> Result<u64> {
        if let Some(misuse) = self.misuse {
            return Err(Error::Invalid(misuse.into()));
        }
        let pattern = self.pattern_count()?;
        let poses = self.array(Role::Poses);
        if pattern == 0 || poses.is_some_and(|poses| poses.length == 0) {
            return Ok(0);
        }
        let mut spans = Vec::with_capacity(self.arrays.len());
        for array in &self.arrays {
            spans.push(array.length.checked_mul(self.repeat(array)?).ok_or_else(too_many)?);
        }
        let count = spans.iter().copied().fold(pattern, u64::max);
        for (array, span) in self.arrays.iter().zip(spans) {
            // Going round is a mistake unless it was asked for, or is half of a product.
            let goes_round = array.repeat.is_some()
                || (poses.is_some() && span == pattern)
                || self.arrays.iter().any(|other| other.repeat == Some(span));
            let fits = span == count || (goes_round && count.is_multiple_of(span));
            if !fits && (array.length != 1 || span == 0) {
                let (name, length) = (array.role.name(), array.length);
                let repeat = array.repeat.map_or(String::new(), |n| format!(", each for {n} rays"));
                return Err(Error::Invalid(format!(
                    "{name} has {length} elements{repeat}, which does not fit a batch of {count} rays"
                )));
            }
        }
        Ok(count)
    }

    /// The rays of the source in one pose.
    fn pattern_count(&self) -> Result<u64> {
        let grid = |width: u32, height: u32| Ok(u64::from(width) * u64::from(height));
        match &self.source {
            Source::Pinhole(camera) => grid(camera.width, camera.height),
            Source::Orthographic(camera) => grid(camera.width, camera.height),
            Source::Lidar(lidar) => Ok(lidar.elevations.len() as u64 * lidar.azimuths.len() as u64),
            _ => {
                let columns = self.arrays.iter().filter(|array| array.role.is_source());
                // An empty column beside a plain one of several elements is a mismatch.
                let broadcasts = |array: &Array| array.length <= 1 || array.repeat.is_some();
                if columns.clone().any(|array| array.span() == Some(0))
                    && columns.clone().all(broadcasts)
                {
                    return Ok(0);
                }
                columns
                    .map(Array::span)
                    .try_fold(0, |most, span| Some(span?.max(most)))
                    .ok_or_else(too_many)
            }
        }
    }

    /// How many rays in a row take each element of `array`.
    pub(super) fn repeat(&self, array: &Array) -> Result<u64> {
        match array.repeat {
            None if array.role == Role::Poses => self.pattern_count(),
            _ => Ok(array.repeat()),
        }
    }

    /// What to subtract from `array` for a geometry at `origin`. A pattern stays in its own space.
    pub(super) fn shift(&self, array: &Array, origin: [f64; 3]) -> [f64; 3] {
        let in_world = array.role == Role::Poses || self.array(Role::Poses).is_none();
        if array.role.holds_positions() && in_world && !self.relative { origin } else { [0.0; 3] }
    }

    pub(super) fn origin_count(&self) -> u64 {
        self.array(Role::Origins).map_or(0, |origins| origins.length)
    }

    fn array(&self, role: Role) -> Option<&Array<'a>> {
        self.arrays.iter().find(|array| array.role == role)
    }

    fn with(mut self, array: Array<'a>) -> Self {
        self.arrays.retain(|other| other.role != array.role);
        self.arrays.push(array);
        self
    }

    fn require(&mut self, condition: bool, misuse: &'static str) {
        self.misuse = self.misuse.or((!condition).then_some(misuse));
    }
}

fn too_many() -> Error {
    Error::Invalid("the batch has 2^64 rays or more".into())
}

/// A batch of points in world space.
#[derive(Clone)]
pub struct Points<'a>(pub(super) Rays<'a>);

impl<'a> Points<'a> {
    /// Points of f32 or f64.
    pub fn new<R: Real>(points: impl Into<Column<'a, [R; 3]>>) -> Self {
        let source = Rays::from_source(Source::Points(Default::default()));
        Self(source.with(Array::new(Role::Points, points.into())))
    }

    /// Looks only for surface points that are nearer than this.
    pub fn radius(self, radius: impl Into<Column<'a, f32>>) -> Self {
        Self(self.0.t_max(radius))
    }

    /// As [`Rays::mask`].
    pub fn mask(self, mask: impl Into<Column<'a, u32>>) -> Self {
        Self(self.0.mask(mask))
    }

    /// As [`Rays::relative`].
    pub fn relative(self) -> Self {
        Self(self.0.relative())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::IDENTITY;

    const V: [f32; 3] = [0.0, 0.0, 1.0];

    #[test]
    fn columns_broadcast_to_a_count() {
        let none: &[[f32; 3]] = &[];
        for (rays, count) in [
            (Rays::new(V, V), 1),
            (Rays::new(V, &[V; 5]), 5),
            (Rays::new(V, V).t_max(&[1.0; 7]), 7),
            (Rays::new(&[V; 4], &[V; 3]).product().normals(&[V; 4]), 12),
            (Rays::new(Column::repeated(&[V; 4], 3), &[V; 3]), 12),
            (Rays::new(V, &[V; 3]).poses(&[IDENTITY; 2]).t_max(&[1.0; 3]), 6),
            (Rays::lidar(&[0.0; 2], &[0.0; 5], &[IDENTITY; 3]), 30),
            (Rays::hemispheres(&[V; 3], V, 8, 0), 24),
            (Rays::new(V, none), 0),
            (Rays::new(none, &[V; 3]).product(), 0),
            (Rays::new(&[V; 3], none).product(), 0),
        ] {
            assert_eq!(rays.count(), Ok(count));
        }
    }

    #[test]
    fn a_column_that_does_not_fit_is_named() {
        let none: &[[f32; 3]] = &[];
        for (rays, name) in [
            (Rays::new(&[V; 4], &[V; 2]), "directions has 2"),
            (Rays::new(&[V; 4], none), "directions has 0"),
            (Rays::new(&[V; 4], V).mask(&[1; 3]), "mask has 3"),
            (Rays::new(&[V; 4], V).t_min(Vec::new()), "t_min has 0"),
            (Rays::new(Column::repeated(&[V; 4], u64::MAX), V), "2^64"),
            (Rays::hemispheres(&[V; 4], &[V; 2], 8, 0), "one for each point"),
            (Rays::new(V, V).margin(0.1), "margin"),
        ] {
            let message = rays.count().unwrap_err().to_string();
            assert!(message.contains(name), "{message}");
        }
    }
}
