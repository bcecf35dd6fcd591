//! What a walk does with the faces that its rays meet.

use glam::Vec3A;

use crate::geometry::Hit;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// Each hit that is taken is better than the ray's last.
    Closest,
    /// One hit a ray.
    Any,
    /// Every crossing once, in no order.
    Crossings,
}

pub trait Search {
    const GOAL: Goal;
    /// Whether the rays are those of paths, whose origins have remainders.
    const IS_PATH: bool = false;

    fn remainder(&self, _ray: usize) -> Vec3A {
        Vec3A::ZERO
    }

    fn take(&mut self, ray: usize, hit: Hit, is_front: bool);
}

pub struct Closest<'a>(pub &'a mut [Hit]);

impl Search for Closest<'_> {
    const GOAL: Goal = Goal::Closest;

    #[inline(always)]
    fn take(&mut self, ray: usize, hit: Hit, _: bool) {
        self.0[ray] = hit;
    }
}

pub struct NextOfPath<'a> {
    pub hits: &'a mut [Hit],
    pub remainders: &'a [Vec3A],
}

impl Search for NextOfPath<'_> {
    const GOAL: Goal = Goal::Closest;
    const IS_PATH: bool = true;

    #[inline(always)]
    fn remainder(&self, ray: usize) -> Vec3A {
        self.remainders[ray]
    }

    #[inline(always)]
    fn take(&mut self, ray: usize, hit: Hit, _: bool) {
        self.hits[ray] = hit;
    }
}

pub struct Any<'a>(pub &'a mut [Hit]);

impl Search for Any<'_> {
    const GOAL: Goal = Goal::Any;

    #[inline(always)]
    fn take(&mut self, ray: usize, hit: Hit, _: bool) {
        self.0[ray] = hit;
    }
}

pub struct Crossings<'a>(pub &'a mut dyn FnMut(usize, Hit, bool));

impl Search for Crossings<'_> {
    const GOAL: Goal = Goal::Crossings;

    #[inline(always)]
    fn take(&mut self, ray: usize, hit: Hit, is_front: bool) {
        self.0(ray, hit, is_front);
    }
}
