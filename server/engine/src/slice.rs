//! A slice of a query, as plain data: which rays, what to ask, and where the answers go.

use serde::{Deserialize, Serialize};

/// Bytes of a memory that was attached under the key `memory`. The offset is a multiple of 4,
/// and of 16 for packed rays, poses, [`Field::Record`] and [`Field::Ray`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub memory: u64,
    pub offset: u64,
    pub length: u64,
}

/// One value for each ray: ray `i` takes element `(i / repeat - first_element) mod length`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// At least one whole element.
    pub data: Region,
    /// At least 1.
    pub repeat: u64,
    pub first_element: u64,
}

/// Where ray `i` comes from. Vectors are 3 × f32.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    /// 32 bytes a ray: origin, t_min, direction, t_max.
    Packed(Column),
    Directions {
        origins: Column,
        directions: Column,
        lift: Option<Lift>,
    },
    /// From the origin at t = 0 to the target at t = 1, less the distance `margin` at each end.
    Targets {
        origins: Column,
        targets: Column,
        lift: Option<Lift>,
        margin: f32,
    },
    /// Unit rays through the grid's points in the plane z = 1.
    Pinhole(Grid),
    /// Rays along +z from the grid's points in the plane z = 0.
    Orthographic(Grid),
    /// Both columns hold (cosine, sine) as 2 × f32.
    Lidar {
        elevations: Column,
        azimuths: Column,
    },
    /// Ray `i` is sample `i % samples` of hemisphere `i / samples`.
    Hemispheres {
        points: Column,
        lift: Lift,
        samples: u32,
        seed: u32,
    },
    /// The source of point questions.
    Points(Column),
}

/// Moves each origin the distance `offset` along its normal.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lift {
    pub normals: Column,
    pub offset: f32,
}

/// Pixels in row order: pixel (column, row) lies at `((column, row) - centre) * step`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub size: [u32; 2],
    pub centre: [f32; 2],
    pub step: [f32; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    Closest,
    Any,
    Count,
    /// Writes a page of sorted hits, which may end before the slice does (see [`Report`]).
    All {
        /// How many hits each per-hit output has room for: 1 to the device's `max_page_hits`.
        capacity: u32,
        /// The `resume` of the page before, when that ended within this slice's first ray.
        resume: Option<HitKey>,
    },
    ClosestPoint,
    Contains,
    SignedDistance,
    /// The source's rays themselves.
    Rays,
}

/// A position in the order of one ray's hits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HitKey(pub(crate) [u32; 3]);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cull {
    #[default]
    None,
    Front,
    Back,
}

/// An array of results, laid out as the protocol's field of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Field {
    T,
    Primitive,
    Instance,
    Uv,
    Normal,
    Point,
    Record,
    Hit,
    Count,
    Ray,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sink {
    /// Each region starts at the slice's first ray.
    Fields(Vec<(Field, Region)>),
    /// For [`Question::Any`]: writes `channels` i64 for each group that the slice touches, the
    /// sum over this slice's clear rays of the weight, truncated to an integer. Ray `i` is in
    /// group `i / group_size`.
    Sums {
        group_size: u32,
        channels: u32,
        /// Elements of `channels` × f32, scaled by the caller so that no sum overflows.
        weights: Column,
        /// Multiplies by the cosine to the normal of the source's [`Lift`], if that is positive.
        cosine: bool,
        output: Region,
    },
    /// For [`Question::Closest`]: writes (u32 instance, u32 primitive, u32 rays) entries in no
    /// order; a face may have several. The region has room for one entry a ray.
    Tally(Region),
}

/// Rays `first_ray..first_ray + ray_count` of a query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    pub first_ray: u64,
    /// 1 to the device's `max_slice_rays`.
    pub ray_count: u32,
    pub source: Source,
    /// Row-major 3 × 4 f32, applied to the source's rays.
    pub poses: Option<Column>,
    /// f32; 0 by default. Packed rays and targets bring their own interval.
    pub t_min: Option<Column>,
    /// f32; +inf by default. For points, the search radius.
    pub t_max: Option<Column>,
    /// u32; all bits by default.
    pub masks: Option<Column>,
    /// 2 × u32: instance and primitive.
    pub ignore: Option<Column>,
    pub cull: Cull,
    pub question: Question,
    pub sink: Sink,
}

impl Slice {
    /// A slice from ray 0 with no poses and no filters.
    pub fn new(ray_count: u32, source: Source, question: Question, sink: Sink) -> Self {
        Self {
            first_ray: 0,
            ray_count,
            source,
            poses: None,
            t_min: None,
            t_max: None,
            masks: None,
            ignore: None,
            cull: Cull::None,
            question,
            sink,
        }
    }
}

/// What a finished slice wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The rays answered: all, or under [`Question::All`] at least the first. There
    /// [`Field::Count`] holds each one's hits in this page.
    pub ray_count: u32,
    /// The hits in the page, or the entries of a tally; otherwise 0.
    pub entry_count: u32,
    /// Set if the last ray answered has more hits: the next slice starts at that ray.
    pub resume: Option<HitKey>,
    /// The slice's share of the device's time, over all its rounds.
    pub gpu_nanos: u64,
}
