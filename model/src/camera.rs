//! Cameras. They look along +z with x right and y down, and make their rays in row order.

use serde::{Deserialize, Serialize};

use crate::{Result, require};

/// Pixel numbers have to be exact as f32.
const MAX_SIDE: u32 = 1 << 24;

/// A pinhole camera with OpenCV's intrinsics: pixel (column, row) looks along
/// ((column − cx) / fx, (row − cy) / fy, 1), normalised so that t is the range.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

/// A camera as backends compute with it: pixel (column, row) lies at
/// `((column, row) - centre) * step`, in the plane z = 1 of a pinhole or z = 0 of a window.
#[derive(Clone, Copy, Debug)]
pub struct PixelGrid {
    pub size: [u32; 2],
    pub centre: [f32; 2],
    pub step: [f32; 2],
}

impl From<Pinhole> for PixelGrid {
    fn from(Pinhole { width, height, focal, centre }: Pinhole) -> Self {
        let step = focal.map(|focal| (1.0 / focal) as f32);
        Self { size: [width, height], centre: centre.map(|at| at as f32), step }
    }
}

impl From<Orthographic> for PixelGrid {
    fn from(Orthographic { width, height, window }: Orthographic) -> Self {
        let pixels = [width, height].map(|side| f64::from(side.max(1)));
        let step = [0, 1].map(|axis| (window[axis] / pixels[axis]) as f32);
        Self { size: [width, height], centre: pixels.map(|n| ((n - 1.0) / 2.0) as f32), step }
    }
}

impl PixelGrid {
    /// `lens` names the fields of `camera` that the steps came from.
    pub(crate) fn check(&self, camera: &str, lens: [&str; 2]) -> Result<()> {
        for (axis, (side, centre)) in [("width", "cx"), ("height", "cy")].into_iter().enumerate() {
            let rule = |valid, field, why| require(valid, format_args!("{camera}.{field}"), why);
            rule(self.size[axis] <= MAX_SIDE, side, "over 2^24")?;
            rule(self.centre[axis].is_finite(), centre, "not finite")?;
            let problem = "must be finite and not zero, also as f32";
            rule(self.step[axis].is_normal(), lens[axis], problem)?;
        }
        Ok(())
    }
}

/// A pinhole's [`Element::Lens`](crate::Element::Lens) from OpenCV's intrinsics, if those are
/// valid.
pub fn lens(intrinsics: &[[f64; 3]; 3]) -> Option<[f32; 4]> {
    let &[[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]] = intrinsics else { return None };
    let grid = PixelGrid::from(Pinhole::new(1, 1, [fx, fy], [cx, cy]));
    grid.check("", [""; 2])
        .ok()
        .map(|()| [grid.step[0], grid.step[1], grid.centre[0], grid.centre[1]])
}
