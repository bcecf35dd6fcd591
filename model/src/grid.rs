//! Points on a regular grid.

use serde::{Deserialize, Serialize};

use crate::{Result, require};

/// Places along an axis have to be exact as f32.
const MAX_SIDE: u32 = 1 << 24;

/// Evenly spaced points from `lower` to `upper`, both included, by x, then y, then z. An axis with
/// one point has it at `lower`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub lower: [f64; 3],
    pub upper: [f64; 3],
    pub shape: [u32; 3],
}

impl Grid {
    pub fn point_count(&self) -> u64 {
        self.shape.iter().fold(1, |count, &side| count.saturating_mul(side.into()))
    }

    /// The indices of the point of this number. They go round after the last.
    pub fn place(&self, point: u64) -> [u32; 3] {
        let [x, y, z] = self.shape.map(|side| u64::from(side.max(1)));
        [point / z / y % x, point / z % y, point % z].map(|index| index as u32)
    }

    pub fn relative_to(self, origin: [f64; 3]) -> Self {
        let [lower, upper] =
            [self.lower, self.upper].map(|end| [0, 1, 2].map(|axis| end[axis] - origin[axis]));
        Self { lower, upper, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        for (name, end) in [("grid.lower", self.lower), ("grid.upper", self.upper)] {
            require(end.iter().all(|&x| (x as f32).is_finite()), name, "not finite as f32")?;
        }
        require(self.shape.iter().all(|&side| side <= MAX_SIDE), "grid.shape", "over 2^24")
    }
}
