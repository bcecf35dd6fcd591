//! The walks that answer each question.

use raycastd_model::{InsideRule, Question};

use crate::{constants::*, layout::Hit};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WalkKind {
    /// `trace.comp` or one of its siblings, with one of the `WALK_*` constants.
    Trace(u32),
    /// The same, counting the nodes and triangles that it visits.
    Measure(u32),
    /// `nearest.comp`.
    Nearest,
    /// `boundary.comp`.
    Boundary,
}

impl WalkKind {
    /// Whether each result is a [`Hit`] rather than one word.
    pub fn finds_hits(self) -> bool {
        matches!(
            self,
            Self::Trace(WALK_CLOSEST | WALK_ANY | WALK_PATH) | Self::Measure(_) | Self::Nearest
        )
    }

    pub fn result_bytes(self) -> u64 {
        if self.finds_hits() { size_of::<Hit>() as u64 } else { 4 }
    }
}

/// The fields are made from the first walk's results, and from those of an inside rule.
pub fn walks(question: Question, rule: InsideRule) -> Vec<WalkKind> {
    use WalkKind::{Boundary, Nearest, Trace};
    let inside = match (question, rule) {
        (Question::WindingNumber, _) | (_, InsideRule::Winding) => {
            vec![Trace(WALK_WINDING), Boundary]
        }
        (_, InsideRule::Enclosed) => vec![Trace(WALK_ENCLOSED)],
        _ => vec![Trace(WALK_PARITY)],
    };
    match question {
        Question::Closest => vec![Trace(WALK_CLOSEST)],
        Question::Any => vec![Trace(WALK_ANY)],
        Question::Count | Question::All => vec![Trace(WALK_COUNT)],
        Question::ClosestPoint => vec![Nearest],
        Question::Contains | Question::WindingNumber => inside,
        Question::SignedDistance => [vec![Nearest], inside].concat(),
        Question::Transmittance => vec![Trace(WALK_TRANSMIT)],
        Question::Paths => vec![Trace(WALK_PATH)],
        Question::Rays => Vec::new(),
    }
}
