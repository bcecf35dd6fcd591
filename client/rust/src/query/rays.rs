//! Descriptions of a batch of rays.

use bytemuck::Pod;
use raycastd_model::{
    self as model, Aim, Cull, Field, Orthographic, Pinhole, Question, Ray, Source, Transform,
};

use super::{Array, Column, ask::QueryWithOrigin};
use crate::{Error, Real, Result};

/// A [`Column`] with its type erased.
#[derive(Clone)]
pub(super) struct ErasedColumn<'a> {
    data: Array<'a>,
    length: u64,
    /// `None` if the caller did not set it.
    repeat: Option<u64>,
}

pub(super) fn given<'a, T: Pod + Send + Sync>(
    column: impl Into<Column<'a, T>>,
) -> ErasedColumn<'a> {
    let column = column.into();
    let (length, mut data) = (column.length(), Array::new(column.elements));
    data.parts = column.parts;
    ErasedColumn { length, data, repeat: column.repeat }
}

/// A batch of rays in world space: a source, and what its rays see. Rays that follow from a
/// formula or a product are formed on the GPU and never exist in memory.
///
/// A ray hits where `t_min <= t < t_max`, in multiples of its direction.
#[derive(Clone)]
pub struct Rays<'a> {
    pub(super) query: model::Query<ErasedColumn<'a>>,
    relative: bool,
    /// The rays of each point, in a product or of hemispheres.
    pub(super) group_size: Option<u64>,
    /// The number of rays, where the columns go round as often as that takes.
    count: Option<u64>,
    /// The first thing that was asked of this source and does not apply to it.
    misuse: Option<&'static str>,
}

impl<'a> Rays<'a> {
    pub(super) fn from_source(source: Source<ErasedColumn<'a>>) -> Self {
        Self {
            query: model::Query::new(source),
            relative: false,
            group_size: None,
            count: None,
            misuse: None,
        }
    }

    fn aimed(origins: ErasedColumn<'a>, aim: Aim, aims: ErasedColumn<'a>) -> Self {
        Self::from_source(Source::Vectors {
            origins,
            aim,
            aims,
            normals: None,
            offset: None,
            margin: None,
        })
    }

    /// Rays from f32 or f64 origins along directions, which are never normalised.
    pub fn new<A: Real, B: Real>(
        origins: impl Into<Column<'a, [A; 3]>>,
        directions: impl Into<Column<'a, [B; 3]>>,
    ) -> Self {
        Self::aimed(given(origins), Aim::Directions, given(directions))
    }

    /// Rays from origins at t = 0 to targets at t = 1, less a [`margin`](Self::margin) at each end.
    pub fn between<A: Real, B: Real>(
        origins: impl Into<Column<'a, [A; 3]>>,
        targets: impl Into<Column<'a, [B; 3]>>,
    ) -> Self {
        Self::aimed(given(origins), Aim::Targets, given(targets))
    }

    /// Rays that bring their own intervals, in the layout that the GPU reads fastest.
    pub fn packed(rays: impl Into<Column<'a, Ray>>) -> Self {
        Self::from_source(Source::Packed { rays: given(rays) })
    }

    /// A camera's rays, by pose, row and column. See [`look_at`](crate::look_at).
    pub fn pinhole(camera: Pinhole, poses: impl Into<Column<'a, Transform>>) -> Self {
        Self::from_source(Source::Pinhole(camera)).poses(poses)
    }

    /// An orthographic camera's rays, by pose, row and column.
    pub fn orthographic(camera: Orthographic, poses: impl Into<Column<'a, Transform>>) -> Self {
        Self::from_source(Source::Orthographic(camera)).poses(poses)
    }

    /// A spinning lidar's unit rays, by pose, elevation and azimuth. Angles are radians, with x
    /// forward and z up.
    pub fn lidar(
        elevations: &[f64],
        azimuths: &[f64],
        poses: impl Into<Column<'a, Transform>>,
    ) -> Self {
        let elevations = given::<f64>(Column::repeated(elevations.to_vec(), azimuths.len() as u64));
        let azimuths = given::<f64>(Column::repeated(azimuths.to_vec(), 1));
        Self::from_source(Source::Lidar { elevations, azimuths }).poses(poses)
    }

    /// `samples` cosine-weighted unit rays about each point's normal.
    pub fn hemispheres<A: Real, B: Real>(
        points: impl Into<Column<'a, [A; 3]>>,
        normals: impl Into<Column<'a, [B; 3]>>,
        samples: u32,
        seed: u32,
    ) -> Self {
        let [points, normals] = [given(points), given(normals)];
        let (lengths, is_plain) =
            ([points.length, normals.length], points.repeat.or(normals.repeat).is_none());
        let [points, normals] =
            [points, normals].map(|each| ErasedColumn { repeat: Some(samples.into()), ..each });
        let mut rays =
            Self::from_source(Source::Hemispheres { points, normals, samples, seed, offset: None });
        rays.require(
            lengths[0] == lengths[1] || lengths.contains(&1),
            "hemispheres need one normal, or one for each point",
        );
        rays.require(samples > 0, "hemispheres need at least one sample");
        rays.require(is_plain, "the points and normals of hemispheres cannot be repeated");
        Self { group_size: Some(samples.into()), ..rays }
    }

    /// `samples` unit rays from each point, spread evenly over all directions.
    pub fn spheres<R: Real>(
        points: impl Into<Column<'a, [R; 3]>>,
        samples: u32,
        seed: u32,
    ) -> Self {
        let points = ErasedColumn { repeat: Some(samples.into()), ..given(points) };
        let mut rays = Self::from_source(Source::Spheres { points, samples, seed });
        rays.require(samples > 0, "spheres need at least one sample");
        Self { group_size: Some(samples.into()), ..rays }
    }

    /// `samples` cosine-weighted unit rays from the fronts of these triangles, evenly by area.
    pub fn surface(triangles: &[[[f64; 3]; 3]], samples: u64, seed: u32) -> Self {
        let (points, normals) = model::surface::spread(triangles, samples, seed);
        let has_area = !points.is_empty() || samples == 0;
        let mut rays = Self::hemispheres(points, normals, 1, seed);
        rays.require(has_area, "the surface has no area");
        Self { group_size: None, count: Some(samples), ..rays }
    }

    /// Pairs every origin with every direction or target, by origin. Normals go with the origins;
    /// other columns with a value for each origin need [`Column::repeated`].
    pub fn product(mut self) -> Self {
        match &mut self.query.source {
            Source::Vectors { origins, aims, normals, .. } => {
                self.group_size = Some(aims.length);
                (origins.repeat, aims.repeat) = (self.group_size, Some(1));
                normals
                    .iter_mut()
                    .for_each(|normals| normals.repeat = normals.repeat.or(self.group_size));
            }
            _ => self.require(false, "only origins and directions or targets form a product"),
        }
        self
    }

    /// Takes the rays as a pattern in a sensor's own space, and casts all of it from each of these
    /// sensor-to-world poses. A [`Column::repeated`] gives each pose to that many rays instead.
    pub fn poses(mut self, poses: impl Into<Column<'a, Transform>>) -> Self {
        self.query.poses = Some(given(poses));
        self
    }

    /// A lidar's pose at its last azimuth, for each of its poses. In between it moves along a line
    /// and turns about one axis, by equal steps.
    pub fn end_poses(mut self, poses: impl Into<Column<'a, Transform>>) -> Self {
        self.query.end_poses = Some(given(poses));
        self
    }

    /// A pinhole's intrinsics for each of its poses, as `[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]`.
    pub fn intrinsics(mut self, intrinsics: impl Into<Column<'a, [[f64; 3]; 3]>>) -> Self {
        let intrinsics = intrinsics.into();
        let lenses: Option<Vec<_>> = intrinsics.elements.iter().map(model::lens).collect();
        self.require(
            lenses.is_some(),
            "intrinsics are [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], finite, with fx and fy not zero",
        );
        let mut column = given::<[[f64; 3]; 3]>(intrinsics);
        if column.data.parts.is_empty() {
            column.data = Array::new(lenses.unwrap_or_default().into());
        }
        self.query.lenses = Some(column);
        self
    }

    /// Lifts each origin off its surface, by the [`offset`](Self::offset) along its normal.
    pub fn normals<R: Real>(mut self, normals: impl Into<Column<'a, [R; 3]>>) -> Self {
        let new = given(normals);
        match &mut self.query.source {
            Source::Vectors { normals, .. } => {
                *normals = Some(ErasedColumn { repeat: new.repeat.or(self.group_size), ..new })
            }
            _ => self.require(false, "only rays from origins take normals"),
        }
        self
    }

    /// The distance that origins move along their normals. By default it clears their rounding.
    pub fn offset(mut self, distance: f32) -> Self {
        match &mut self.query.source {
            Source::Vectors { offset, .. } | Source::Hemispheres { offset, .. } => {
                *offset = Some(distance);
            }
            _ => self.require(false, "only rays with normals take an offset"),
        }
        self
    }

    /// The distance that rays [`between`](Self::between) points leave out at each end. By default
    /// it clears the rounding of that end.
    pub fn margin(mut self, distance: f32) -> Self {
        match &mut self.query.source {
            Source::Vectors { aim: Aim::Targets, margin, .. } => *margin = Some(distance),
            _ => self.require(false, "only rays to targets take a margin"),
        }
        self
    }

    /// Where the rays start; 0 by default. Not for packed rays or rays to targets.
    pub fn t_min(mut self, t_min: impl Into<Column<'a, f32>>) -> Self {
        self.query.t_min = Some(given(t_min));
        self
    }

    /// Where the rays end; infinity by default. Not for packed rays or rays to targets.
    pub fn t_max(mut self, t_max: impl Into<Column<'a, f32>>) -> Self {
        self.query.t_max = Some(given(t_max));
        self
    }

    /// A ray sees the instances whose mask shares a bit with its own; all of them by default.
    pub fn mask(mut self, mask: impl Into<Column<'a, u32>>) -> Self {
        self.query.masks = Some(given(mask));
        self
    }

    /// The `[instance, primitive]` of a face that each ray passes through.
    pub fn ignore(mut self, faces: impl Into<Column<'a, [u32; 2]>>) -> Self {
        self.query.ignore = Some(given(faces));
        self
    }

    /// An instance that each ray passes through. With poses, there is one for each pose.
    pub fn ignore_instance(mut self, instances: impl Into<Column<'a, u32>>) -> Self {
        self.query.ignore_instance = Some(given(instances));
        self
    }

    /// A ray sees the instances of its world, and those with none. With [`NO_ID`](crate::NO_ID), as
    /// by default, it sees all. With poses, there is a world for each pose.
    pub fn world(mut self, worlds: impl Into<Column<'a, u32>>) -> Self {
        self.query.worlds = Some(given(worlds));
        self
    }

    /// Lets the rays pass through one side of every face.
    pub fn cull(mut self, cull: Cull) -> Self {
        self.query.cull = cull;
        self
    }

    /// Says that the positions are already relative to the geometry's
    /// [`origin`](crate::Geometry::origin), as those from [`Geometry::rays`](crate::Geometry::rays)
    /// are.
    pub fn relative(self) -> Self {
        Self { relative: true, ..self }
    }

    /// The number of rays, or why the columns do not fit together.
    pub fn count(&self) -> Result<u64> {
        Ok(self.query(Question::Closest, &[], [0.0; 3])?.0.ray_count())
    }

    /// The query for a geometry at `origin`.
    pub(super) fn query(
        &self,
        question: Question,
        fields: &[Field],
        origin: [f64; 3],
    ) -> Result<QueryWithOrigin<'a>> {
        if let Some(misuse) = self.misuse {
            return Err(Error::Invalid(misuse.into()));
        }
        let mut query = self.query.map(|_, given| model::Column {
            repeat: given.repeat.unwrap_or(1),
            ..model::Column::new(given.data.clone(), given.length)
        });
        let pattern = query.source.ray_count();
        let own = &self.query;
        let pose_repeat = own.poses.as_ref().map(|poses| poses.repeat.unwrap_or(pattern));
        for (column, own) in [
            (&mut query.poses, &own.poses),
            (&mut query.end_poses, &own.end_poses),
            (&mut query.lenses, &own.lenses),
            (&mut query.worlds, &own.worlds),
            (&mut query.ignore_instance, &own.ignore_instance),
        ] {
            if let (Some(column), Some(ErasedColumn { repeat: None, .. }), Some(repeat)) =
                (column, own, pose_repeat)
            {
                column.repeat = repeat;
            }
        }
        let (given, columns) = (self.query.columns(), query.columns());
        let mut count = columns.iter().map(|(_, column)| column.span()).fold(pattern, u64::max);
        // An empty column beside a plain one of several elements is a mismatch.
        let mut broadcasts = true;
        self.query.source.map(|_, given| broadcasts &= given.length <= 1 || given.repeat.is_some());
        if (pattern == 0 && (broadcasts || count == 0))
            || query.poses.as_ref().is_some_and(|poses| poses.length == 0)
        {
            count = 0;
        } else if count == u64::MAX {
            return Err(Error::Invalid("the batch has 2^64 rays or more".into()));
        }
        count = self.count.unwrap_or(count);
        let unchecked = if self.count.is_some() { 2 } else { 0 };
        for ((role, column), (_, own)) in
            columns.iter().zip(&given).skip(unchecked).filter(|_| count > 0)
        {
            // Going round is a mistake unless it was asked for, or is half of a product.
            let span = column.span();
            let goes_round = own.repeat.is_some()
                || (query.poses.is_some() && span == pattern)
                || given.iter().any(|(_, other)| other.repeat == Some(span));
            let fits = span == count || (goes_round && count.is_multiple_of(span));
            if !fits && (own.length != 1 || span == 0) && !role.element.is_table() {
                let repeat = own.repeat.map_or(String::new(), |n| format!(", each for {n} rays"));
                let name = if role.name == "masks" { "mask" } else { role.name };
                return Err(Error::Invalid(format!(
                    "{name} has {} elements{repeat}, which does not fit a batch of {count} rays",
                    own.length
                )));
            }
        }
        let has_sides = matches!(question, Question::Contains | Question::SignedDistance);
        let inside_rule = if has_sides { query.inside_rule } else { Default::default() };
        let query = model::Query {
            rays: 0..count,
            question,
            inside_rule,
            fields: fields.to_vec(),
            ..query
        };
        Ok((query, if self.relative { [0.0; 3] } else { origin }))
    }

    pub(super) fn origin_count(&self) -> u64 {
        self.query.columns().first().map_or(0, |(_, origins)| origins.length)
    }

    fn require(&mut self, condition: bool, misuse: &'static str) {
        self.misuse = self.misuse.or((!condition).then_some(misuse));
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
