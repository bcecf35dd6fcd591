//! Checking a query's source of rays.

use raycastd_engine::{self as engine, Grid, Lift};
use raycastd_proto::v1::{self, query_request, rays::Aim};

use super::column::Column;
use crate::error::{Error, Result, require};

const VECTOR_BYTES: u64 = 12;
/// Pixel numbers have to be exact as f32.
const MAX_CAMERA_SIDE: u32 = 1 << 24;

/// A length that may be left to the geometry's scale.
type Distance = Option<f32>;

/// The engine's source, with columns that are not yet in its memory.
pub enum Source {
    Packed(Column),
    Directions { origins: Column, directions: Column, lift: Option<(Column, Distance)> },
    Targets { origins: Column, targets: Column, lift: Option<(Column, Distance)>, margin: Distance },
    Pinhole(Grid),
    Orthographic(Grid),
    Lidar { elevations: Column, azimuths: Column },
    Hemispheres { points: Column, lift: (Column, Distance), samples: u32, seed: u32 },
    Points(Column),
}

impl Source {
    pub fn check(source: Option<query_request::Source>) -> Result<Self> {
        use query_request::Source as Wire;
        match source.ok_or_else(|| Error::invalid("source", "missing"))? {
            Wire::Packed(column) => Column::check("packed", Some(column), 32).map(Self::Packed),
            Wire::Points(column) => {
                Column::check("points", Some(column), VECTOR_BYTES).map(Self::Points)
            }
            Wire::Rays(rays) => check_rays(rays),
            Wire::Pinhole(camera) => check_pinhole(camera).map(Self::Pinhole),
            Wire::Orthographic(camera) => check_orthographic(camera).map(Self::Orthographic),
            Wire::Lidar(v1::Lidar { elevations, azimuths }) => Ok(Self::Lidar {
                elevations: angle_table("lidar.elevations", &elevations, azimuths.len() as u64)?,
                azimuths: angle_table("lidar.azimuths", &azimuths, 1)?,
            }),
            Wire::Hemispheres(v1::Hemispheres { points, normals, samples, seed, offset }) => {
                require(samples > 0, "hemispheres.samples", "must be at least 1")?;
                let column = |field, column| {
                    Column::check_repeating(field, column, VECTOR_BYTES, samples.into())
                };
                let points = column("hemispheres.points", points)?;
                let lift = (
                    column("hemispheres.normals", normals)?,
                    finite("hemispheres.offset", offset)?,
                );
                Ok(Self::Hemispheres { points, lift, samples, seed })
            }
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        let own = match self {
            Self::Pinhole(_) | Self::Orthographic(_) => [None, None],
            Self::Packed(only) | Self::Points(only) | Self::Hemispheres { points: only, .. } => {
                [Some(only), None]
            }
            Self::Directions { origins: first, directions: second, .. }
            | Self::Targets { origins: first, targets: second, .. }
            | Self::Lidar { elevations: first, azimuths: second } => [Some(first), Some(second)],
        };
        own.into_iter().flatten().chain(self.normals())
    }

    pub fn normals(&self) -> Option<&Column> {
        match self {
            Self::Directions { lift, .. } | Self::Targets { lift, .. } => Some(&lift.as_ref()?.0),
            Self::Hemispheres { lift, .. } => Some(&lift.0),
            _ => None,
        }
    }

    /// How many rays the source spells out. As in broadcasting, one empty column leaves none.
    pub fn ray_count(&self) -> u64 {
        match self {
            Self::Pinhole(grid) | Self::Orthographic(grid) => {
                grid.size.map(u64::from).iter().product()
            }
            _ if self.columns().any(|column| column.length == 0) => 0,
            _ => self.columns().map(Column::span).max().unwrap_or(0),
        }
    }

    /// The engine's source, with each column where `place` puts it.
    pub fn lower(
        &self,
        clearance: f32,
        place: &mut impl FnMut(&Column) -> Result<engine::Column>,
    ) -> Result<engine::Source> {
        let lifted =
            |normals, offset: &Distance| Lift { normals, offset: offset.unwrap_or(clearance) };
        let mut optional = |lift: &Option<(Column, Distance)>| {
            lift.as_ref()
                .map(|(normals, offset)| place(normals).map(|n| lifted(n, offset)))
                .transpose()
        };
        Ok(match self {
            Self::Packed(rays) => engine::Source::Packed(place(rays)?),
            Self::Points(points) => engine::Source::Points(place(points)?),
            Self::Pinhole(grid) => engine::Source::Pinhole(*grid),
            Self::Orthographic(grid) => engine::Source::Orthographic(*grid),
            Self::Directions { origins, directions, lift } => engine::Source::Directions {
                lift: optional(lift)?,
                origins: place(origins)?,
                directions: place(directions)?,
            },
            Self::Targets { origins, targets, lift, margin } => engine::Source::Targets {
                lift: optional(lift)?,
                origins: place(origins)?,
                targets: place(targets)?,
                margin: margin.unwrap_or(clearance),
            },
            Self::Lidar { elevations, azimuths } => {
                engine::Source::Lidar { elevations: place(elevations)?, azimuths: place(azimuths)? }
            }
            Self::Hemispheres { points, lift: (normals, offset), samples, seed } => {
                let (points, lift) = (place(points)?, lifted(place(normals)?, offset));
                engine::Source::Hemispheres { points, lift, samples: *samples, seed: *seed }
            }
        })
    }
}

fn check_rays(rays: v1::Rays) -> Result<Source> {
    let origins = Column::check("rays.origins", rays.origins, VECTOR_BYTES)?;
    let (offset, margin) =
        (finite("rays.offset", rays.offset)?, finite("rays.margin", rays.margin)?);
    require(margin.is_none_or(|margin| margin >= 0.0), "rays.margin", "negative")?;
    let lift = Column::optional("rays.normals", rays.normals, VECTOR_BYTES)?
        .map(|normals| (normals, offset));
    match rays.aim.ok_or_else(|| Error::invalid("rays.aim", "expected directions or targets"))? {
        Aim::Directions(column) => {
            let directions = Column::check("rays.directions", Some(column), VECTOR_BYTES)?;
            Ok(Source::Directions { origins, directions, lift })
        }
        Aim::Targets(column) => {
            let targets = Column::check("rays.targets", Some(column), VECTOR_BYTES)?;
            Ok(Source::Targets { origins, targets, lift, margin })
        }
    }
}

fn check_pinhole(camera: v1::Pinhole) -> Result<Grid> {
    let centre = |field, value: f64| finite(field, Some(value as f32)).map(|_| value as f32);
    Ok(Grid {
        size: sides("pinhole", camera.width, camera.height)?,
        centre: [centre("pinhole.cx", camera.cx)?, centre("pinhole.cy", camera.cy)?],
        step: [step("pinhole.fx", 1.0 / camera.fx)?, step("pinhole.fy", 1.0 / camera.fy)?],
    })
}

fn check_orthographic(camera: v1::Orthographic) -> Result<Grid> {
    let size = sides("orthographic", camera.width, camera.height)?;
    let [width, height] = size.map(|pixels| f64::from(pixels.max(1)));
    Ok(Grid {
        size,
        centre: [width, height].map(|pixels| ((pixels - 1.0) / 2.0) as f32),
        step: [
            step("orthographic.window_width", camera.window_width / width)?,
            step("orthographic.window_height", camera.window_height / height)?,
        ],
    })
}

fn sides(camera: &str, width: u32, height: u32) -> Result<[u32; 2]> {
    for (side, pixels) in [("width", width), ("height", height)] {
        let field = format_args!("{camera}.{side}");
        require(pixels <= MAX_CAMERA_SIDE, field, format_args!("{pixels} is over 2^24"))?;
    }
    Ok([width, height])
}

/// The distance between two pixels.
fn step(field: &str, value: f64) -> Result<f32> {
    require((value as f32).is_normal(), field, "must be finite and not zero, also as f32")?;
    Ok(value as f32)
}

fn finite(field: &str, value: Distance) -> Result<Distance> {
    require(value.is_none_or(f32::is_finite), field, "not finite").map(|()| value)
}

/// Cosines and sines, made here because a GPU's may be off by 2^-11.
fn angle_table(field: &'static str, angles: &[f64], repeat: u64) -> Result<Column> {
    if let Some(index) = angles.iter().position(|angle| !angle.is_finite()) {
        return Err(Error::invalid(format!("{field}[{index}]"), "not finite"));
    }
    let values = angles.iter().flat_map(|angle| [angle.cos() as f32, angle.sin() as f32]);
    Ok(Column::table(field, values.collect(), 2, repeat))
}
