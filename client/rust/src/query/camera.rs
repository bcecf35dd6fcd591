//! Cameras. They look along +z with x right and y down, and make their rays in row order.

use glam::DVec3;

use crate::{Error, Result, Transform};

/// A pinhole camera with OpenCV's intrinsics: pixel (column, row) looks along
/// ((column − cx) / fx, (row − cy) / fy, 1), normalised so that t is the range.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pinhole {
    pub width: u32,
    pub height: u32,
    /// fx and fy, in pixels.
    pub focal: [f64; 2],
    /// cx and cy, where (0, 0) is the centre of the first pixel.
    pub centre: [f64; 2],
}

impl Pinhole {
    /// A camera from its intrinsics.
    pub fn new(width: u32, height: u32, focal: [f64; 2], centre: [f64; 2]) -> Self {
        Self { width, height, focal, centre }
    }

    /// A centred camera with square pixels that sees `fov` radians from top edge to bottom edge.
    pub fn with_fov(width: u32, height: u32, fov: f64) -> Self {
        let focal = f64::from(height) / 2.0 / (fov / 2.0).tan();
        Self::new(width, height, [focal; 2], [width, height].map(|n| (f64::from(n) - 1.0) / 2.0))
    }
}

/// Parallel rays from the pixel centres of a window that is centred on the z axis.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Orthographic {
    pub width: u32,
    pub height: u32,
    /// The window's width and height in the scene's units.
    pub window: [f64; 2],
}

impl Orthographic {
    /// A camera of `width` × `height` pixels.
    pub fn new(width: u32, height: u32, window: [f64; 2]) -> Self {
        Self { width, height, window }
    }
}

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
