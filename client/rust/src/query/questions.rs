//! The questions that can be asked of a mesh or a scene, ray by ray.

use bytemuck::{Pod, cast_slice_mut};
use raycastd_model::{Field, Question, Ray, Record, TallyEntry};

use super::{DeviceResults, Hits, Points, Rays, pipeline};
use crate::{Call, Error, Geometry};

/// Gives each question a method of [`Geometry`], and one of [`DeviceResults`]. A row that names a
/// field returns that alone, and any other the fields that its caller asks for.
macro_rules! questions {
    ($($(#[$doc:meta])* $name:ident($input:ident: $batch:ident) = $question:ident
        $(, $field:ident as $element:ty)?;)*) => {$(
        impl Geometry {
            questions!(@host $(#[$doc])* $name($input: $batch) = $question $(, $field as $element)?);
        }

        impl<'a> DeviceResults<'a> {
            #[doc = concat!("As [`Geometry::", stringify!($name), "`]",
                $(", into [`Field::", stringify!($field), "`]",)? ".")]
            pub fn $name(self, $input: &$batch<'a>) -> Call<'a, ()> {
                self.of(questions!(@rays $batch $input), Question::$question)
            }
        }
    )*};
    (@host $(#[$doc:meta])* $name:ident($input:ident: $batch:ident) = $question:ident) => {
        $(#[$doc])*
        pub fn $name<'a>(&'a self, $input: &'a $batch<'a>, fields: &'a [Field]) -> Call<'a, Hits> {
            self.hits(questions!(@rays $batch $input), Question::$question, fields)
        }
    };
    (@host $(#[$doc:meta])* $name:ident($input:ident: $batch:ident) = $question:ident,
        $field:ident as $element:ty) => {
        $(#[$doc])*
        pub fn $name<'a>(&'a self, $input: &'a $batch<'a>) -> Call<'a, Vec<$element>> {
            self.array(questions!(@rays $batch $input), Question::$question, Field::$field)
        }
    };
    (@rays Rays $input:ident) => { $input };
    (@rays Points $input:ident) => { &$input.0 };
}

questions! {
    /// Each ray's nearest hit; of equal t, the lowest (instance, primitive).
    closest(rays: Rays) = Closest;

    /// Some hit of each ray, which is found sooner than the nearest.
    any(rays: Rays) = Any;

    /// How many times each ray crosses the surface.
    count(rays: Rays) = Count, Count as u32;

    /// The nearest surface point to each point; `t` is its distance.
    closest_point(points: Points) = ClosestPoint;

    /// Each point's distance to the surface, negative inside.
    signed_distance(points: Points) = SignedDistance, T as f32;

    /// How many times the surface winds about each point: 1 inside a solid, 0 outside, and in
    /// between near a hole.
    winding_number(points: Points) = WindingNumber, Winding as f32;
}

impl Geometry {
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

    /// Whether each point is inside, by its [`rule`](Points::rule).
    pub fn contains<'a>(&'a self, points: &'a Points<'a>) -> Call<'a, Vec<bool>> {
        self.hits(&points.0, Question::Contains, &[Field::Hit]).map(|hits| hits.hit)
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
