//! What a walk does with the faces that its rays meet.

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
