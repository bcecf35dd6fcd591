//! The table of fields. Layouts, checks, the kernels' constants and Python's dtypes derive from it.

use serde::{Deserialize, Serialize};

use crate::{
    NO_ID,
    Question::{self, *},
};

/// What the numbers of a field are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    /// Lowest first, padded with zeros to whole words.
    Bit,
    /// A byte that is 0 or 1, padded likewise.
    Bool,
    U32,
    F32,
    U64,
    F64,
}

pub struct FieldInfo {
    /// In the protocol.
    pub number: i32,
    pub name: &'static str,
    pub scalar: Scalar,
    /// The scalars in an element.
    pub width: u32,
    /// The first words of a miss.
    pub miss: [u32; 4],
    pub questions: &'static [Question],
}

macro_rules! fields {
    ($($(#[$meta:meta])* $field:ident = $number:literal, $name:literal,
        [$scalar:ident; $width:literal], $miss:expr, $questions:expr;)*) => {
        /// An array of results to ask for. The fewer, the faster.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Field { $($(#[$meta])* #[serde(rename = $name)] $field,)* }

        #[doc(hidden)]
        impl Field {
            pub const EVERY: &[Self] = &[$(Self::$field),*];

            pub fn info(self) -> &'static FieldInfo {
                &[$(FieldInfo {
                    number: $number,
                    name: $name,
                    scalar: Scalar::$scalar,
                    width: $width,
                    miss: $miss,
                    questions: $questions,
                }),*][self as usize]
            }
        }
    };
}

const ZEROS: [u32; 4] = [0; 4];
const ONE: [u32; 4] = [1, 0, 0, 0];
const FAR: [u32; 4] = [f32::INFINITY.to_bits(), 0, 0, 0];
/// The questions that find places on the surface.
const SURFACE: &[Question] = &[Closest, Any, All, ClosestPoint, SignedDistance, Paths];
const PLACES: &[Question] = &[Closest, Any, All, ClosestPoint, SignedDistance, Paths, Rays];
const YES_OR_NO: &[Question] =
    &[Closest, Any, Count, ClosestPoint, Contains, SignedDistance, Paths];

// New rows go last, since the order of the variants is public.
fields! {
    Hit = 8, "hit", [Bit; 1], ZEROS, YES_OR_NO;
    T = 1, "t", [F32; 1], FAR, SURFACE;
    Primitive = 2, "primitive", [U32; 1], [NO_ID; 4], SURFACE;
    Instance = 3, "instance", [U32; 1], [NO_ID; 4], SURFACE;
    Uv = 4, "uv", [F32; 2], ZEROS, SURFACE;
    Normal = 5, "normal", [F32; 3], ZEROS, SURFACE;
    Point = 6, "point", [F32; 3], ZEROS, PLACES;
    Record = 7, "record", [U32; 4], [0, 0, NO_ID, NO_ID], SURFACE;
    /// A ray's crossings, as a u32. This and `Sums` are for results in device memory.
    Count = 9, "count", [U32; 1], ZEROS, &[Count, All, Paths];
    #[doc(hidden)] Ray = 10, "ray", [F32; 8], ZEROS, &[Rays];
    /// An f64 for each point and channel.
    Sums = 11, "sums", [F64; 1], ZEROS, &[Any, Transmittance, Paths];
    #[doc(hidden)] Tally = 12, "tally", [U64; 2], ZEROS, &[Closest, Paths];
    /// The distance along a camera's axis.
    Depth = 13, "depth", [F32; 1], FAR, &[Closest, Any, All];
    /// For all hits in device memory: the hits of each ray and of those before it, as a u64.
    End = 14, "end", [U64; 1], ZEROS, &[All];
    #[doc(hidden)] HitByte = 15, "hit_byte", [Bool; 1], ZEROS, YES_OR_NO;
    #[doc(hidden)] Clear = 16, "clear", [Bool; 1], ONE, YES_OR_NO;
    #[doc(hidden)] WorldPoint = 17, "world_point", [F64; 3], ZEROS, PLACES;
    #[doc(hidden)] Label = 18, "label", [U64; 1], ZEROS, SURFACE;
    #[doc(hidden)] Direction = 19, "direction", [F32; 3], ZEROS, &[Rays];
    #[doc(hidden)] FaceTally = 20, "face_tally", [U64; 1], ZEROS, &[Closest];
    /// A point's generalised winding number, as an f32.
    Winding = 21, "winding", [F32; 1], ZEROS, &[WindingNumber];
    /// The face's material, as uploaded.
    Material = 22, "material", [U32; 1], [NO_ID; 4], SURFACE;
    /// An f32 for each ray and band.
    Transmittance = 23, "transmittance", [F32; 1], ZEROS, &[Transmittance];
    /// A path's length up to its last hit.
    Length = 24, "length", [F32; 1], ZEROS, &[Paths];
    /// The share of its energy that a path still carries.
    Energy = 25, "energy", [F32; 1], ZEROS, &[Paths];
}

impl Field {
    /// Whether each ray hit, its t, both ids, uv, the normal and the point.
    pub const ALL: &[Self] =
        &[Self::Hit, Self::T, Self::Primitive, Self::Instance, Self::Uv, Self::Normal, Self::Point];
}

#[doc(hidden)]
impl Field {
    pub fn with_number(number: i32) -> Option<Self> {
        Self::EVERY.iter().copied().find(|field| field.info().number == number)
    }

    /// The bytes that `count` elements take, or `u64::MAX` if that overflows.
    pub fn bytes(self, count: u64) -> u64 {
        let scalar = match self.info().scalar {
            Scalar::Bit => return count.div_ceil(32) * 4,
            Scalar::Bool => return count.div_ceil(4).saturating_mul(4),
            Scalar::U32 | Scalar::F32 => 4,
            Scalar::U64 | Scalar::F64 => 8,
        };
        count.saturating_mul(scalar * u64::from(self.info().width))
    }

    /// Whether many rays add to each element. Such a field comes alone.
    pub fn is_reduction(self) -> bool {
        matches!(self, Self::Sums | Self::Tally | Self::FaceTally)
    }
}
