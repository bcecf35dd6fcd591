//! The flags that say how a model lies on the Earth.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use glam::{DMat3, DQuat, DVec3};

use crate::{
    camera::front,
    model,
    parse::{self, Misuse},
};

#[derive(Args)]
#[command(next_help_heading = "How the model lies")]
pub struct Compass {
    /// Which way is up: x, y, z or X,Y,Z [default: z for STL and 3MF files, else y]
    #[arg(long, value_name = "AXIS", value_parser = parse::direction, allow_hyphen_values = true)]
    up: Option<DVec3>,
    /// Which way is true north: an axis, X,Y,Z, or degrees anticlockwise from the default as seen
    /// from above [default: y if z is up, else -z]
    #[arg(long, value_name = "AXIS|DEGREES", value_parser = north, allow_hyphen_values = true)]
    north: Option<North>,
}

#[derive(Clone, Copy)]
enum North {
    Towards(DVec3),
    Degrees(f64),
}

impl Compass {
    /// The columns are east, north and up in the model's space.
    pub fn axes(&self, mesh: &Path) -> Result<DMat3> {
        let up = self.up.unwrap_or(model::usual_up(mesh));
        let north = match self.north {
            None => -front(up),
            Some(North::Degrees(turn)) => {
                DQuat::from_axis_angle(up, turn.to_radians()) * -front(up)
            }
            Some(North::Towards(north)) => north.reject_from_normalized(up),
        };
        if north.length() < 1e-6 {
            let message = format!("--north lies along up, which is {}; set --up", name(up));
            return Err(Misuse(message).into());
        }
        Ok(DMat3::from_cols(north.normalize().cross(up), north.normalize(), up))
    }

    /// A site is usually wider than it is tall, and many programs write z up in any format.
    pub fn warn_if_on_its_side(&self, up: DVec3, [low, high]: [DVec3; 2]) {
        let size = high - low;
        let flat = DVec3::AXES[size.min_position()];
        let is_flat = 2.0 * size.min_element() < size.x.min(size.dot(up));
        if self.up.is_none() && is_flat {
            let (up, flat) = (name(up), name(flat));
            eprintln!(
                "raycast: taking {up} as up, but the model is flattest along {flat}; \
                 if that is up, give --up {flat}"
            );
        }
    }
}

/// A unit vector as a flag would give it.
pub fn name(direction: DVec3) -> String {
    let axis = direction.abs().max_position();
    if direction[axis].abs() > 1.0 - 1e-12 {
        return format!(
            "{}{}",
            if direction[axis] < 0.0 { "-" } else { "" },
            ["x", "y", "z"][axis]
        );
    }
    format!("{:.3},{:.3},{:.3}", direction.x, direction.y, direction.z)
}

fn north(text: &str) -> Result<North, String> {
    let degrees = parse::numbers(text).map(|[degrees]| North::Degrees(degrees));
    (degrees.or_else(|_| parse::direction(text).map(North::Towards)))
        .map_err(|_| "expected an axis such as y or -z, three numbers, or degrees".into())
}
