//! The walks that answer each question.

use raycastd_model::Question;

use crate::{constants::*, layout::Hit};

#[derive(Clone, Copy)]
pub enum WalkKind {
    /// `trace.comp`, with one of the `WALK_*` constants.
    Trace(u32),
    /// The same, counting the nodes and triangles that it visits.
    Measure(u32),
    /// `nearest.comp`.
    Nearest,
}

impl WalkKind {
    /// Whether each result is a u32 rather than a [`Hit`].
    pub fn counts(self) -> bool {
        matches!(self, Self::Trace(WALK_COUNT | WALK_INSIDE))
    }

    pub fn result_bytes(self) -> u64 {
        if self.counts() { 4 } else { size_of::<Hit>() as u64 }
    }
}

/// The fields are made from the first walk's results. A second gives t its sign.
pub fn walks(question: Question) -> &'static [WalkKind] {
    use WalkKind::{Nearest, Trace};
    match question {
        Question::Closest => &[Trace(WALK_CLOSEST)],
        Question::Any => &[Trace(WALK_ANY)],
        Question::Count | Question::All => &[Trace(WALK_COUNT)],
        Question::ClosestPoint => &[Nearest],
        Question::Contains => &[Trace(WALK_INSIDE)],
        Question::SignedDistance => &[Nearest, Trace(WALK_INSIDE)],
        Question::Rays => &[],
    }
}
