//! One triangle of a geometry, and a hit on it.

use raycastd_model::NO_ID;

use super::{instance::Instance, leaf::Leaf};
use crate::tree::Child;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    pub t: f32,
    pub uv: [f32; 2],
    pub instance: u32,
    pub primitive: u32,
    /// Where the face is stored.
    pub leaf: Child,
    pub lane: u32,
}

impl Hit {
    pub const MISS: Self = Self {
        t: f32::INFINITY,
        uv: [0.0; 2],
        instance: NO_ID,
        primitive: NO_ID,
        leaf: Child::NONE,
        lane: 0,
    };

    #[inline(always)]
    pub fn is_miss(&self) -> bool {
        self.primitive == NO_ID
    }

    /// Of hits at equal t, the one with the lowest ids comes first.
    #[inline(always)]
    pub fn ids(&self) -> u64 {
        u64::from(self.instance) << 32 | u64::from(self.primitive)
    }
}

#[derive(Clone, Copy)]
pub struct Face<'a> {
    pub leaf: Leaf<'a>,
    pub lane: usize,
    /// What places it, in a scene.
    pub instance: Option<&'a Instance>,
}

impl Face<'_> {
    /// For each of `axes`, the three corners in the mesh's space.
    #[inline(always)]
    pub fn own_corners(&self, axes: [u8; 3]) -> [[f64; 3]; 3] {
        #[inline(always)]
        fn wide([a, b, c]: [f32; 3]) -> [f64; 3] {
            [a.into(), b.into(), c.into()]
        }
        let Self { leaf, lane, .. } = *self;
        [
            wide(leaf.row(lane, axes[0])),
            wide(leaf.row(lane, axes[1])),
            wide(leaf.row(lane, axes[2])),
        ]
    }

    /// The same in the scene's space.
    #[inline(always)]
    pub fn corners(&self, axes: [u8; 3]) -> [[f64; 3]; 3] {
        let Some(instance) = self.instance else { return self.own_corners(axes) };
        let own = self.own_corners([0, 1, 2]);
        [
            instance.place(&own, axes[0]),
            instance.place(&own, axes[1]),
            instance.place(&own, axes[2]),
        ]
    }

    /// As they decide whether a ray meets the face.
    #[inline(always)]
    pub fn snapped_corners(&self, axes: [u8; 3]) -> [[f64; 3]; 3] {
        match self.instance {
            Some(instance) => instance.snapped(self.corners(axes)),
            None => self.own_corners(axes),
        }
    }
}
