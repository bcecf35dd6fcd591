//! Where a query's rays come from. The .proto file gives each source's formula.

use std::convert::Infallible;

use serde::{Deserialize, Serialize};

use crate::{Column, Element, Grid, Orthographic, Pinhole, PixelGrid, Result, Role, require};

/// `C` is a column, wherever it lives. A distance of `None` follows the ray's coordinates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source<C> {
    Packed {
        rays: C,
    },
    Vectors {
        origins: C,
        aim: Aim,
        aims: C,
        /// Each origin moves `offset` along its normal.
        normals: Option<C>,
        offset: Option<f32>,
        /// What rays to targets leave out at each end.
        margin: Option<f32>,
    },
    Pinhole(Pinhole),
    Orthographic(Orthographic),
    Lidar {
        elevations: C,
        azimuths: C,
    },
    /// Ray `i` is sample `i % samples` of hemisphere `i / samples`.
    Hemispheres {
        points: C,
        normals: C,
        samples: u32,
        seed: u32,
        offset: Option<f32>,
    },
    /// The same, spread evenly over all directions.
    Spheres {
        points: C,
        samples: u32,
        seed: u32,
    },
    /// This and the next are the sources of the questions about points, and of no others.
    Points {
        points: C,
    },
    Grid(Grid),
}

/// What rays from origins are aimed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Aim {
    Directions,
    /// At t = 1.
    Targets,
}

impl<C> Source<C> {
    /// The same source, with each column as `convert` gives it.
    pub fn try_map<'a, D, E>(
        &'a self,
        mut convert: impl FnMut(Role, &'a C) -> Result<D, E>,
    ) -> Result<Source<D>, E> {
        use Element::{Angle, Position, Ray, Vector};
        let mut column = |name, element, column| convert(Role { name, element }, column);
        Ok(match self {
            Self::Packed { rays } => Source::Packed { rays: column("packed", Ray, rays)? },
            Self::Vectors { origins, aim, aims, normals, offset, margin } => Source::Vectors {
                origins: column("rays.origins", Position, origins)?,
                aim: *aim,
                aims: match aim {
                    Aim::Directions => column("rays.directions", Vector, aims)?,
                    Aim::Targets => column("rays.targets", Position, aims)?,
                },
                normals: normals.as_ref().map(|n| column("rays.normals", Vector, n)).transpose()?,
                offset: *offset,
                margin: *margin,
            },
            Self::Pinhole(camera) => Source::Pinhole(*camera),
            Self::Orthographic(camera) => Source::Orthographic(*camera),
            Self::Lidar { elevations, azimuths } => Source::Lidar {
                elevations: column("lidar.elevations", Angle, elevations)?,
                azimuths: column("lidar.azimuths", Angle, azimuths)?,
            },
            Self::Hemispheres { points, normals, samples, seed, offset } => Source::Hemispheres {
                points: column("hemispheres.points", Position, points)?,
                normals: column("hemispheres.normals", Vector, normals)?,
                samples: *samples,
                seed: *seed,
                offset: *offset,
            },
            &Self::Spheres { ref points, samples, seed } => Source::Spheres {
                points: column("spheres.points", Position, points)?,
                samples,
                seed,
            },
            Self::Grid(grid) => Source::Grid(*grid),
            Self::Points { points } => {
                Source::Points { points: column("points", Position, points)? }
            }
        })
    }

    /// As [`try_map`](Self::try_map), where nothing can fail.
    pub fn map<'a, D>(&'a self, mut convert: impl FnMut(Role, &'a C) -> D) -> Source<D> {
        let Ok(source) = self.try_map(|role, column| Ok::<_, Infallible>(convert(role, column)));
        source
    }

    pub fn normals(&self) -> Option<&C> {
        match self {
            Self::Vectors { normals, .. } => normals.as_ref(),
            Self::Hemispheres { normals, .. } => Some(normals),
            _ => None,
        }
    }

    pub fn pixels(&self) -> Option<PixelGrid> {
        match *self {
            Self::Pinhole(camera) => Some(camera.into()),
            Self::Orthographic(camera) => Some(camera.into()),
            _ => None,
        }
    }

    pub(crate) fn is_points(&self) -> bool {
        matches!(self, Self::Points { .. } | Self::Grid(_))
    }

    /// Whether its rays bring their own `t_min` and `t_max`.
    pub(crate) fn has_intervals(&self) -> bool {
        matches!(self, Self::Packed { .. } | Self::Vectors { aim: Aim::Targets, .. })
    }

    pub(crate) fn check(&self) -> Result<()> {
        let finite = |field, value: Option<f32>| {
            require(value.is_none_or(f32::is_finite), field, "not finite")
        };
        match *self {
            Self::Vectors { offset, margin, .. } => {
                finite("rays.offset", offset).and(finite("rays.margin", margin))?;
                require(margin.is_none_or(|margin| margin >= 0.0), "rays.margin", "negative")
            }
            Self::Pinhole(camera) => PixelGrid::from(camera).check("pinhole", ["fx", "fy"]),
            Self::Orthographic(camera) => {
                PixelGrid::from(camera).check("orthographic", ["window_width", "window_height"])
            }
            Self::Hemispheres { samples, offset, .. } => {
                require(samples > 0, "hemispheres.samples", "must be at least 1")?;
                finite("hemispheres.offset", offset)
            }
            Self::Spheres { samples, .. } => {
                require(samples > 0, "spheres.samples", "must be at least 1")
            }
            Self::Grid(grid) => grid.check(),
            Self::Packed { .. } | Self::Lidar { .. } | Self::Points { .. } => Ok(()),
        }
    }
}

impl<Storage> Source<Column<Storage>> {
    /// How many rays it spells out in one pose. As in broadcasting, one empty column leaves none.
    pub fn ray_count(&self) -> u64 {
        if let Some(PixelGrid { size: [width, height], .. }) = self.pixels() {
            return u64::from(width) * u64::from(height);
        }
        if let Self::Grid(grid) = self {
            return grid.point_count();
        }
        let mut spans = Vec::new();
        self.map(|_, column| spans.push(column.span()));
        spans.into_iter().reduce(|a, b| if a.min(b) == 0 { 0 } else { a.max(b) }).unwrap_or(0)
    }
}
