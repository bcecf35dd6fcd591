//! The questions that can be asked of a mesh or a scene, ray by ray.

use bytemuck::{Pod, cast_slice_mut};
use raycastd_model::{Field, Question, Ray, Record, TallyEntry};

use super::{Hits, Points, Rays, pipeline};
use crate::{Call, Error, Geometry};

impl Geometry {
    /// Each ray's nearest hit; of equal t, the lowest (instance, primitive).
    pub fn closest<'a>(&'a self, rays: &'a Rays<'a>, fields: &'a [Field]) -> Call<'a, Hits> {
        self.hits(rays, Question::Closest, fields)
    }

    /// Some hit of each ray, which is found sooner than the nearest.
    pub fn any<'a>(&'a self, rays: &'a Rays<'a>, fields: &'a [Field]) -> Call<'a, Hits> {
        self.hits(rays, Question::Any, fields)
    }

    /// As [`closest`](Self::closest), into the caller's own records, one for each ray. With packed
    /// rays and both arrays in [`SharedBuffer`](crate::SharedBuffer)s, nothing is copied.
    pub fn closest_into<'a>(
        &'a self,
        rays: &'a Rays<'a>,
        records: &'a mut [Record],
    ) -> Call<'a, ()> {
        self.records(rays, Question::Closest, records)
    }

    /// As [`any`](Self::any), into the caller's own records.
    pub fn any_into<'a>(&'a self, rays: &'a Rays<'a>, records: &'a mut [Record]) -> Call<'a, ()> {
        self.records(rays, Question::Any, records)
    }

    /// Whether each ray hits anything.
    pub fn occluded<'a>(&'a self, rays: &'a Rays<'a>) -> Call<'a, Vec<bool>> {
        self.any(rays, &[Field::Hit]).map(|hits| hits.hit)
    }

    /// Whether each ray hits nothing, as for rays [`between`](Rays::between) points.
    pub fn line_of_sight<'a>(&'a self, rays: &'a Rays<'a>) -> Call<'a, Vec<bool>> {
        self.occluded(rays).map(|occluded| occluded.into_iter().map(|hit| !hit).collect())
    }

    /// How many times each ray crosses the surface.
    pub fn count<'a>(&'a self, rays: &'a Rays<'a>) -> Call<'a, Vec<u32>> {
        self.array(rays, Question::Count, Field::Count)
    }

    /// Every crossing of every ray, sorted by t, with [`Hits::offsets`].
    pub fn all_hits<'a>(&'a self, rays: &'a Rays<'a>, fields: &'a [Field]) -> Call<'a, Hits> {
        self.hits(rays, Question::All, fields)
    }

    /// For each face that is some ray's closest hit, how many rays; sorted by instance and face.
    pub fn tally<'a>(&'a self, rays: &'a Rays<'a>) -> Call<'a, Vec<TallyEntry>> {
        self.array(rays, Question::Closest, Field::Tally)
    }

    /// The rays that a source stands for, relative to this geometry's [`origin`](Self::origin).
    /// Sent as `Rays::packed(..).relative()`, they give the same bits as the source.
    pub fn rays<'a>(&'a self, rays: &'a Rays<'a>) -> Call<'a, Vec<Ray>> {
        self.array(rays, Question::Rays, Field::Ray)
    }

    /// The nearest surface point to each point; `t` is its distance.
    pub fn closest_point<'a>(
        &'a self,
        points: &'a Points<'a>,
        fields: &'a [Field],
    ) -> Call<'a, Hits> {
        self.hits(&points.0, Question::ClosestPoint, fields)
    }

    /// Whether each point is inside, by its [`rule`](Points::rule).
    pub fn contains<'a>(&'a self, points: &'a Points<'a>) -> Call<'a, Vec<bool>> {
        self.hits(&points.0, Question::Contains, &[Field::Hit]).map(|hits| hits.hit)
    }

    /// Each point's distance to the surface, negative inside.
    pub fn signed_distance<'a>(&'a self, points: &'a Points<'a>) -> Call<'a, Vec<f32>> {
        self.array(&points.0, Question::SignedDistance, Field::T)
    }

    /// How many times the surface winds about each point: 1 inside a solid, 0 outside, and in
    /// between near a hole.
    pub fn winding_number<'a>(&'a self, points: &'a Points<'a>) -> Call<'a, Vec<f32>> {
        self.array(&points.0, Question::WindingNumber, Field::Winding)
    }

    fn hits<'a>(&'a self, rays: &Rays<'a>, question: Question, fields: &[Field]) -> Call<'a, Hits> {
        self.answer(rays.query(question, fields, self.origin())).map(Hits::new)
    }

    fn array<'a, T: Pod + Send>(
        &'a self,
        rays: &Rays<'a>,
        question: Question,
        field: Field,
    ) -> Call<'a, Vec<T>> {
        self.answer(rays.query(question, &[field], self.origin()))
            .map(move |mut all| all.take(field))
    }

    fn records<'a>(
        &'a self,
        rays: &'a Rays<'a>,
        question: Question,
        records: &'a mut [Record],
    ) -> Call<'a, ()> {
        Call::new(move |mut controls| async move {
            let (query, origin) = rays.query(question, &[Field::Record], self.origin())?;
            let (room, count) = (records.len(), query.ray_count());
            if room as u64 != count {
                return Err(Error::Invalid(format!("there are {room} records for {count} rays")));
            }
            pipeline::run(
                self,
                (&query, origin),
                vec![cast_slice_mut(records)],
                &mut controls,
                drop,
            )
            .await
        })
    }
}
