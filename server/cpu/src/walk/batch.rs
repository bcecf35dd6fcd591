//! The rays or points of a walk, what each sees, and the time that they have.

use std::time::Instant;

use raycastd_model::{Cull, NO_ID, Ray};

use crate::geometry::{Hit, Instance};

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// A point is a ray's origin, and its radius the ray's `t_max`.
    pub rays: &'a [Ray],
    /// One for each ray, or none.
    pub filters: &'a [Filter],
    pub cull: Cull,
    pub deadline: Option<Instant>,
}

/// A walk gave up at its deadline.
#[derive(Debug)]
pub struct Overdue;

#[derive(Clone, Copy)]
pub struct Filter {
    pub mask: u32,
    pub ignored_face: [u32; 2],
    pub ignored_instance: u32,
    pub world: u32,
    /// If it names an instance, the ray sees no other.
    pub only_instance: u32,
}

impl Filter {
    pub const NONE: Self = Self {
        mask: u32::MAX,
        ignored_face: [NO_ID; 2],
        ignored_instance: NO_ID,
        world: NO_ID,
        only_instance: NO_ID,
    };

    #[inline(always)]
    pub fn sees(&self, index: usize, instance: &Instance) -> bool {
        self.mask & instance.mask != 0 && self.ignored_instance as usize != index
    }

    /// A mesh by itself is instance 0, with every mask bit.
    #[inline(always)]
    pub fn sees_lone_mesh(&self) -> bool {
        self.mask != 0 && self.ignored_instance != 0
    }
}

impl Batch<'_> {
    #[inline(always)]
    pub fn filter(&self, ray: usize) -> &Filter {
        self.filters.get(ray).unwrap_or(&Filter::NONE)
    }

    #[inline(always)]
    pub fn is_filtered(&self) -> bool {
        !self.filters.is_empty() || self.cull != Cull::None
    }

    /// Whether the ray passes through the face of this hit.
    #[inline(always)]
    pub fn skips(&self, ray: usize, hit: &Hit, is_front: bool) -> bool {
        self.cull == if is_front { Cull::Front } else { Cull::Back }
            || self.filter(ray).ignored_face == [hit.instance, hit.primitive]
    }

    pub fn check_time(&self) -> Result<(), Overdue> {
        if self.deadline.is_some_and(|end| Instant::now() > end) { Err(Overdue) } else { Ok(()) }
    }
}
