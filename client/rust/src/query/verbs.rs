//! The questions that can be asked of a mesh or a scene, ray by ray.

use std::collections::BTreeMap;

use bytemuck::{Pod, cast_slice_mut};
use raycastd_proto::v1::{self, QueryResponse, Question};

use super::{
    Field, Hits, Points, Rays,
    allocation::zeroed,
    hits::{Draft, field_bytes, fields_of_all, join_pages},
    pipeline,
    plan::Query,
};
use crate::{Call, Error, Geometry, Ray, Record, TallyEntry};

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
        self.array(rays, Question::Count, v1::Field::Count)
    }

    /// Every crossing of every ray, sorted by t, with [`Hits::offsets`].
    pub fn all_hits<'a>(&'a self, rays: &'a Rays<'a>, fields: &'a [Field]) -> Call<'a, Hits> {
        Call::new(move |mut progress| async move {
            let query = Query {
                streamed: fields_of_all(fields),
                ..Query::new(rays, Question::All, Vec::new())
            };
            let mut pages = Vec::new();
            let keep = |page: QueryResponse| {
                pages.extend((page.ray_count > 0).then_some(page));
                Ok(())
            };
            pipeline::run(self, query, &mut progress, keep).await?;
            join_pages(pages, fields, rays.count()?, self.origin())
        })
    }

    /// For each face that is some ray's closest hit, how many rays; sorted by instance and face.
    pub fn tally<'a>(&'a self, rays: &'a Rays<'a>) -> Call<'a, Vec<TallyEntry>> {
        Call::new(move |mut progress| async move {
            let streamed = vec![v1::Field::Tally];
            let query = Query { streamed, ..Query::new(rays, Question::Closest, Vec::new()) };
            let mut totals = BTreeMap::new();
            let add = |response: QueryResponse| {
                for bytes in field_bytes(&response, v1::Field::Tally).as_chunks::<16>().0 {
                    let entry: TallyEntry = bytemuck::cast(*bytes);
                    *totals.entry((entry.instance, entry.primitive)).or_insert(0) += entry.rays;
                }
                Ok(())
            };
            pipeline::run(self, query, &mut progress, add).await?;
            let entry = |((instance, primitive), rays)| TallyEntry { instance, primitive, rays };
            Ok(totals.into_iter().map(entry).collect())
        })
    }

    /// The rays that a source stands for, relative to this geometry's [`origin`](Self::origin).
    /// Sent as `Rays::packed(..).relative()`, they give the same bits as the source.
    pub fn rays<'a>(&'a self, rays: &'a Rays<'a>) -> Call<'a, Vec<Ray>> {
        self.array(rays, Question::Rays, v1::Field::Ray)
    }

    /// The nearest surface point to each point; `t` is its distance.
    pub fn closest_point<'a>(
        &'a self,
        points: &'a Points<'a>,
        fields: &'a [Field],
    ) -> Call<'a, Hits> {
        self.hits(&points.0, Question::ClosestPoint, fields)
    }

    /// Whether each point is inside an instance: whether most of three fixed rays count odd.
    pub fn contains<'a>(&'a self, points: &'a Points<'a>) -> Call<'a, Vec<bool>> {
        self.hits(&points.0, Question::Contains, &[Field::Hit]).map(|hits| hits.hit)
    }

    /// Each point's distance to the surface, negative inside.
    pub fn signed_distance<'a>(&'a self, points: &'a Points<'a>) -> Call<'a, Vec<f32>> {
        self.array(&points.0, Question::SignedDistance, v1::Field::T)
    }

    fn hits<'a>(
        &'a self,
        rays: &'a Rays<'a>,
        question: Question,
        fields: &'a [Field],
    ) -> Call<'a, Hits> {
        Call::new(move |mut progress| async move {
            let mut draft = Draft::for_rays(fields, rays.count()?, self.origin())?;
            pipeline::run(self, Query::new(rays, question, draft.outputs()), &mut progress, |_| {
                Ok(())
            })
            .await?;
            Ok(draft.finish())
        })
    }

    fn array<'a, T: Pod + Send>(
        &'a self,
        rays: &'a Rays<'a>,
        question: Question,
        field: v1::Field,
    ) -> Call<'a, Vec<T>> {
        Call::new(move |mut progress| async move {
            let mut array: Vec<T> = zeroed(rays.count()?)?;
            let query = Query::new(rays, question, vec![(field, cast_slice_mut(&mut array))]);
            pipeline::run(self, query, &mut progress, |_| Ok(())).await?;
            Ok(array)
        })
    }

    fn records<'a>(
        &'a self,
        rays: &'a Rays<'a>,
        question: Question,
        records: &'a mut [Record],
    ) -> Call<'a, ()> {
        Call::new(move |mut progress| async move {
            let (room, count) = (records.len(), rays.count()?);
            if room as u64 != count {
                return Err(Error::Invalid(format!("there are {room} records for {count} rays")));
            }
            let query =
                Query::new(rays, question, vec![(v1::Field::Record, cast_slice_mut(records))]);
            pipeline::run(self, query, &mut progress, |_| Ok(())).await
        })
    }
}
