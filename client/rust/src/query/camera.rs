//! Aiming a camera, which looks along +z with x right and y down.

use glam::DVec3;

use crate::{Error, Result, Transform};

/// The pose of a camera at `eye` that looks at `target`, with `up` towards the picture's top.
pub fn look_at(eye: [f64; 3], target: [f64; 3], up: [f64; 3]) -> Result<Transform> {
    let invalid = |message: &str| Error::Invalid(message.into());
    let forward = (DVec3::from(target) - DVec3::from(eye))
        .try_normalize()
        .ok_or_else(|| invalid("a camera's eye and target must be finite and differ"))?;
    let right = forward
        .cross(up.into())
        .try_normalize()
        .ok_or_else(|| invalid("a camera's up direction must not lie along its line of sight"))?;
    let down = forward.cross(right);
    Ok([0, 1, 2].map(|axis| [right[axis], down[axis], forward[axis], eye[axis]]))
}
