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
    WindingNumber = 8,
    Transmittance = 9,
    Paths = 10,
}

/// What it means for a point to be inside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum InsideRule {
    /// Most of three fixed rays cross some instance an odd number of times. It needs closed meshes.
    #[default]
    Parity,
    /// The generalised winding number has a size of one half or more. It takes overlapping parts,
    /// holes and duplicated faces, but needs faces that agree on which side is out.
    Winding,
    /// None of 32 fixed rays escapes. It takes faces that point any way, and fills cavities.
    Enclosed,
}

impl Question {
    /// In the order of their numbers.
    pub const EVERY: [Self; 11] = {
        use Question::*;
        [
            Closest,
            Any,
            Count,
            All,
            ClosestPoint,
            Contains,
            SignedDistance,
            Rays,
            WindingNumber,
            Transmittance,
            Paths,
        ]
    };

    pub fn is_about_points(self) -> bool {
        matches!(
            self,
            Self::ClosestPoint | Self::Contains | Self::SignedDistance | Self::WindingNumber
        )
    }
}
