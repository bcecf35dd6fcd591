//! What can be asked of rays and points. The .proto file says what each answer means.

use serde::{Deserialize, Serialize};

/// Each has its number in the protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    #[default]
    Closest = 0,
    Any = 1,
    Count = 2,
    All = 3,
    ClosestPoint = 4,
    Contains = 5,
    SignedDistance = 6,
    Rays = 7,
}

impl Question {
    /// In the order of their numbers.
    pub const EVERY: [Self; 8] = {
        use Question::*;
        [Closest, Any, Count, All, ClosestPoint, Contains, SignedDistance, Rays]
    };

    pub fn is_about_points(self) -> bool {
        matches!(self, Self::ClosestPoint | Self::Contains | Self::SignedDistance)
    }
}
