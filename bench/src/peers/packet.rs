//! The ways of handing rays to Embree, and its packets.

use std::fmt;

use crate::tracer::{NO_ID, Ray, Record};

#[derive(Clone, Copy)]
pub enum Grouping {
    Single,
    /// Packets of 8 or 16 rays that follow each other.
    Run {
        width: usize,
        is_coherent: bool,
    },
    /// Packets of 4 × 4 pixels, from rows of this length.
    Tiles {
        side: usize,
    },
}

impl Grouping {
    /// Those worth trying. A camera's rays come with the length of their rows.
    pub fn all(side: Option<usize>) -> Vec<Self> {
        let runs = [8, 16].map(|width| Self::Run { width, is_coherent: side.is_some() });
        let tiles = side.filter(|side| side % 4 == 0).map(|side| Self::Tiles { side });
        [Self::Single].into_iter().chain(runs).chain(tiles).collect()
    }
}

impl fmt::Display for Grouping {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Single => out.write_str("single"),
            Self::Run { width, .. } => write!(out, "{width} x 1"),
            Self::Tiles { .. } => out.write_str("4 x 4"),
        }
    }
}

/// `RTCRayHit8` or `RTCRayHit16`, whose start is the packet of rays, and then its mask of rays.
#[repr(C, align(64))]
pub struct Packet<const N: usize> {
    origin_and_t_min: [[f32; N]; 4],
    direction_and_time: [[f32; N]; 4],
    t_max: [f32; N],
    mask: [u32; N],
    id_and_flags: [[u32; N]; 2],
    normal: [[f32; N]; 3],
    uv: [[f32; N]; 2],
    primitive: [u32; N],
    geometry: [u32; N],
    /// How many of these there are depends on how Embree was built.
    instances: [[u32; N]; 17],
    pub valid: [i32; N],
}

impl<const N: usize> Packet<N> {
    pub fn new() -> Self {
        let (zeros, ids) = ([0.0; N], [0; N]);
        Self {
            origin_and_t_min: [zeros; 4],
            direction_and_time: [zeros; 4],
            t_max: zeros,
            mask: [!0; N],
            id_and_flags: [ids; 2],
            normal: [zeros; 3],
            uv: [zeros; 2],
            primitive: ids,
            geometry: ids,
            instances: [ids; 17],
            valid: [0; N],
        }
    }

    pub fn set(&mut self, lane: usize, ray: Option<&Ray>) {
        self.valid[lane] = -i32::from(ray.is_some());
        let Some(ray) = ray else { return };
        for axis in 0..3 {
            self.origin_and_t_min[axis][lane] = ray[axis];
            self.direction_and_time[axis][lane] = ray[4 + axis];
        }
        (self.origin_and_t_min[3][lane], self.t_max[lane], self.geometry[lane]) =
            (ray[3], ray[7], NO_ID);
    }

    /// In a scene with no instances.
    pub fn record(&self, lane: usize) -> Record {
        // An occluded ray's t_max becomes -inf.
        if self.geometry[lane] == NO_ID && self.t_max[lane] >= 0.0 {
            return Record::MISS;
        }
        Record {
            uv: [self.uv[0][lane], self.uv[1][lane]],
            instance: 0,
            primitive: self.primitive[lane],
        }
    }
}
