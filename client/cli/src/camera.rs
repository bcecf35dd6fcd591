//! The flags that place a camera, and the view that frames a model without them.

use anyhow::Result;
use clap::Args;
use glam::DVec3;
use raycastd_client::{Pinhole, Rays, Transform, look_at};

use crate::parse;

/// How much of the picture's half width or height the bounds may fill.
const FILL: f64 = 0.95;

#[derive(Args, Clone)]
#[command(next_help_heading = "Camera")]
pub struct Camera {
    /// Where the camera is [default: where it sees the whole model]
    #[arg(long, value_name = "X,Y,Z", value_parser = parse::point, allow_hyphen_values = true)]
    eye: Option<DVec3>,
    /// What it looks at [default: the centre of the model]
    #[arg(long, value_name = "X,Y,Z", value_parser = parse::point, allow_hyphen_values = true)]
    target: Option<DVec3>,
    /// Which way is up: x, y, z or X,Y,Z [default: z for STL files, else y]
    #[arg(long, value_name = "AXIS", value_parser = parse::direction, allow_hyphen_values = true)]
    up: Option<DVec3>,
    /// The vertical field of view [default: 60 with --eye, else 35]
    #[arg(long, value_name = "DEGREES", value_parser = parse::field_of_view)]
    fov: Option<f64>,
}

pub struct View {
    pub eye: DVec3,
    pub up: DVec3,
    pub lens: Pinhole,
    pub pose: Transform,
    pub rays: Rays<'static>,
}

impl Camera {
    pub fn view(
        &self,
        [width, height]: [u32; 2],
        bounds: [DVec3; 2],
        usual_up: DVec3,
    ) -> Result<View> {
        let up = self.up.unwrap_or(usual_up);
        let fov = self.fov.unwrap_or(if self.eye.is_some() { 60.0 } else { 35.0 }).to_radians();
        let target = self.target.unwrap_or(bounds[0].midpoint(bounds[1]));
        let slope = (fov / 2.0).tan();
        let slopes = [slope * f64::from(width) / f64::from(height), slope];
        let eye = self.eye.unwrap_or_else(|| frame(bounds, target, up, slopes));
        // A view straight up or down has its top towards the back.
        let vertical = (target - eye).normalize_or_zero().cross(up).length() < 1e-6;
        let top = if vertical { -front(up) } else { up };
        let pose = look_at(eye.into(), target.into(), top.into())
            .map_err(|error| parse::Misuse(error.to_string()))?;
        let lens = Pinhole::with_fov(width, height, fov);
        Ok(View { eye, up, lens, pose, rays: Rays::pinhole(lens, pose) })
    }
}

/// The side that a model usually shows: +z where y is up, and -y where z is.
pub fn front(up: DVec3) -> DVec3 {
    DVec3::X.cross(up).try_normalize().unwrap_or(DVec3::Z)
}

/// The nearest eye, in front, above and to the right, that has the bounds within these slopes.
fn frame([low, high]: [DVec3; 2], target: DVec3, up: DVec3, slopes: [f64; 2]) -> DVec3 {
    let back = (front(up) + 0.6 * up.cross(front(up)) + 0.5 * up).normalize();
    let right = up.cross(back).normalize();
    let top = back.cross(right);
    let distances = (0..8).map(|corner: u32| {
        let is_high = glam::BVec3::from([1, 2, 4].map(|bit| corner & bit != 0));
        let offset = DVec3::select(is_high, high, low) - target;
        let sideways = (offset.dot(right).abs() / slopes[0]).max(offset.dot(top).abs() / slopes[1]);
        offset.dot(back) + sideways / FILL
    });
    let distance = distances.fold(0.0, f64::max);
    target + back * if distance > 0.0 { distance } else { 1.0 }
}
