//! Making a slice's rays.

use raycastd_gpu::{Access, CommandList, Result, Span};
use raycastd_kernels::{
    POSE, SOURCE_CAMERA, SOURCE_HEMISPHERES, SOURCE_LIDAR, SOURCE_PACKED, SOURCE_VECTORS,
    constants::{AIM_AT_TARGETS, ORTHOGRAPHIC, SKIP_BELOW_HORIZON},
    layout::RAY_BYTES,
    params::{
        CameraParams, ColumnParams, HemisphereParams, LidarParams, SourceParams, VectorParams,
    },
};

use super::columns::{Staged, Stager};
use crate::{Grid, Lift, Sink, Slice, Source, workshop::Workshop};

const VECTOR_BYTES: u64 = 12;
const ANGLE_BYTES: u64 = 8;
const POSE_BYTES: u64 = 48;

enum Formula {
    /// The rays need no pass.
    Given,
    Packed(Staged),
    Vectors {
        origins: Staged,
        aims: Staged,
        margin: f32,
    },
    Camera(Grid),
    Lidar {
        elevations: Staged,
        azimuths: Staged,
    },
    Hemispheres {
        points: Staged,
        samples: u32,
        seed: u32,
    },
}

pub(super) struct RayMaker {
    pub rays: Span,
    pub normals: Staged,
    formula: Formula,
    offset: f32,
    poses: Staged,
    interval: [Staged; 2],
    flags: u32,
    first_ray: u64,
}

impl Source {
    pub(super) fn lift(&self) -> Option<Lift> {
        match *self {
            Self::Directions { lift, .. } | Self::Targets { lift, .. } => lift,
            Self::Hemispheres { lift, .. } => Some(lift),
            _ => None,
        }
    }
}

impl RayMaker {
    pub fn new(stager: &mut Stager, slice: &Slice) -> Result<Self> {
        let (mut flags, mut given) = (0, None);
        let mut vectors = |origins, aims: Option<_>, margin| {
            let (origins, aims) =
                (stager.stage(origins, VECTOR_BYTES)?, stager.stage(aims, VECTOR_BYTES)?);
            Ok(Formula::Vectors { origins, aims, margin })
        };
        let formula = match slice.source {
            Source::Directions { origins, directions, .. } => {
                vectors(origins, Some(directions), 0.0)?
            }
            Source::Targets { origins, targets, margin, .. } => {
                flags |= AIM_AT_TARGETS;
                vectors(origins, Some(targets), margin)?
            }
            Source::Points(points) => vectors(points, None, 0.0)?,
            Source::Packed(column) => {
                let (span, shape) = stager.copy(column, RAY_BYTES)?;
                if shape.count == slice.ray_count {
                    given = Some(span);
                    Formula::Given
                } else {
                    Formula::Packed((span, shape).into())
                }
            }
            Source::Pinhole(grid) => Formula::Camera(grid),
            Source::Orthographic(grid) => {
                flags |= ORTHOGRAPHIC;
                Formula::Camera(grid)
            }
            Source::Lidar { elevations, azimuths } => Formula::Lidar {
                elevations: stager.stage(elevations, ANGLE_BYTES)?,
                azimuths: stager.stage(azimuths, ANGLE_BYTES)?,
            },
            Source::Hemispheres { points, samples, seed, .. } => {
                Formula::Hemispheres { points: stager.stage(points, VECTOR_BYTES)?, samples, seed }
            }
        };
        if matches!(slice.sink, Sink::Sums { cosine: true, .. }) && slice.poses.is_none() {
            flags |= SKIP_BELOW_HORIZON;
        }
        let lift = slice.source.lift();
        Ok(Self {
            rays: given.map_or_else(|| stager.scratch(slice.ray_count, RAY_BYTES), Ok)?,
            normals: stager.stage(lift.map(|lift| lift.normals), VECTOR_BYTES)?,
            formula,
            offset: lift.map_or(0.0, |lift| lift.offset),
            poses: stager.stage(slice.poses, POSE_BYTES)?,
            interval: [stager.stage(slice.t_min, 4)?, stager.stage(slice.t_max, 4)?],
            flags,
            first_ray: slice.first_ray,
        })
    }

    fn count(&self) -> u32 {
        (self.rays.size() / RAY_BYTES) as u32
    }

    fn params(&self, access: &mut Access) -> SourceParams {
        SourceParams {
            rays: access.write(&self.rays),
            t_min: self.interval[0].read(access),
            t_max: self.interval[1].read(access),
            count: self.count(),
            flags: self.flags,
        }
    }

    fn column_params(&self, access: &mut Access, column: &Staged) -> ColumnParams {
        ColumnParams {
            rays: access.write(&self.rays),
            column: column.read(access),
            count: self.count(),
        }
    }

    pub fn make(&self, shop: &mut Workshop, list: &mut CommandList) -> Result<()> {
        let (count, first_ray) = (self.count(), self.first_ray);
        match &self.formula {
            Formula::Given => Ok(()),
            Formula::Packed(column) => {
                shop.pass(list, &SOURCE_PACKED, count, |access| self.column_params(access, column))
            }
            Formula::Vectors { origins, aims, margin } => {
                shop.pass(list, &SOURCE_VECTORS, count, |access| VectorParams {
                    source: self.params(access),
                    origins: origins.read(access),
                    aims: aims.read(access),
                    normals: self.normals.read(access),
                    offset: self.offset,
                    margin: *margin,
                    padding: 0,
                })
            }
            &Formula::Camera(Grid { size, centre, step }) => {
                let [width, height] = size.map(u64::from);
                shop.pass(list, &SOURCE_CAMERA, count, |access| CameraParams {
                    source: self.params(access),
                    size,
                    first_pixel: [first_ray % width, first_ray / width % height].map(|x| x as u32),
                    centre,
                    step,
                })
            }
            Formula::Lidar { elevations, azimuths } => {
                shop.pass(list, &SOURCE_LIDAR, count, |access| LidarParams {
                    source: self.params(access),
                    elevations: elevations.read(access),
                    azimuths: azimuths.read(access),
                })
            }
            &Formula::Hemispheres { ref points, samples, seed } => {
                shop.pass(list, &SOURCE_HEMISPHERES, count, |access| HemisphereParams {
                    source: self.params(access),
                    points: points.read(access),
                    normals: self.normals.read(access),
                    first_point: first_ray / u64::from(samples),
                    first_sample: (first_ray % u64::from(samples)) as u32,
                    samples,
                    seed,
                    offset: self.offset,
                })
            }
        }
    }

    pub fn pose(&self, shop: &mut Workshop, list: &mut CommandList) -> Result<()> {
        if !self.poses.is_present() {
            return Ok(());
        }
        shop.pass(list, &POSE, self.count(), |access| self.column_params(access, &self.poses))
    }
}
