//! Making a slice's rays.

use raycastd_gpu::{Access, CommandList, Result, Span};
use raycastd_kernels::{
    POSE, SOURCE_CAMERA, SOURCE_HEMISPHERES, SOURCE_LIDAR, SOURCE_PACKED, SOURCE_VECTORS,
    constants::{AIM_AT_TARGETS, ORTHOGRAPHIC, SKIP_BELOW_HORIZON},
    layout::{Product, RAY_BYTES},
    params::{
        CameraParams, ColumnParams, HemisphereParams, LidarParams, SourceParams, VectorParams,
    },
};

use super::{
    columns::{Staged, Stager},
    rays::Rays,
};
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
    pub rays: Rays,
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

/// Sums need their rays only once, and writing them all out would take a tenth as long as tracing.
fn as_product(
    slice: &Slice,
    formula: &Formula,
    normals: &Staged,
    interval: &[Staged; 2],
) -> Option<Product> {
    let (
        Source::Directions { .. },
        Formula::Vectors { origins, aims, .. },
        Sink::Sums { .. },
        None,
    ) = (&slice.source, formula, &slice.sink, slice.poses)
    else {
        return None;
    };
    let [origins, aims, normals] = [origins, aims, normals].map(Staged::shape);
    let row_length = origins.repeat;
    let is_product = (aims.count, aims.repeat) == (row_length, 1)
        && (2..=slice.ray_count / 2).contains(&row_length)
        && (normals.count <= 1 || normals.repeat == row_length)
        && interval.iter().all(|end| end.shape().count <= 1);
    is_product.then_some(Product { row_length, phase: origins.phase })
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
        let normals = stager.stage(lift.map(|lift| lift.normals), VECTOR_BYTES)?;
        let interval = [stager.stage(slice.t_min, 4)?, stager.stage(slice.t_max, 4)?];
        let count = slice.ray_count;
        let rays = match (given, as_product(slice, &formula, &normals, &interval)) {
            (Some(span), _) => span.into(),
            (None, None) => stager.scratch(count, RAY_BYTES)?.into(),
            (None, Some(product @ Product { row_length, phase })) => {
                let halves = row_length + (phase + count).div_ceil(row_length);
                Rays { span: stager.scratch(halves, RAY_BYTES)?, count, product }
            }
        };
        Ok(Self {
            rays,
            normals,
            formula,
            offset: lift.map_or(0.0, |lift| lift.offset),
            poses: stager.stage(slice.poses, POSE_BYTES)?,
            interval,
            flags,
            first_ray: slice.first_ray,
        })
    }

    /// What is left for the walk to do.
    pub fn walk_flags(&self) -> u32 {
        if self.rays.is_product() { self.flags & SKIP_BELOW_HORIZON } else { 0 }
    }

    fn params(&self, access: &mut Access, rays: &Span) -> SourceParams {
        SourceParams {
            rays: access.write(rays),
            t_min: self.interval[0].read(access),
            t_max: self.interval[1].read(access),
            count: (rays.size() / RAY_BYTES) as u32,
            flags: self.flags & !self.walk_flags(),
        }
    }

    fn column_params(&self, access: &mut Access, column: &Staged) -> ColumnParams {
        ColumnParams {
            rays: access.write(&self.rays.span),
            column: column.read(access),
            count: self.rays.count,
        }
    }

    pub fn make(&self, shop: &mut Workshop, list: &mut CommandList) -> Result<()> {
        let (rays, count, first_ray) = (&self.rays.span, self.rays.count, self.first_ray);
        match &self.formula {
            Formula::Given => Ok(()),
            Formula::Packed(column) => {
                shop.pass(list, &SOURCE_PACKED, count, |access| self.column_params(access, column))
            }
            Formula::Vectors { origins, aims, .. } if self.rays.is_product() => {
                let Product { row_length, phase } = self.rays.product;
                let split = u64::from(row_length) * RAY_BYTES;
                let (aims, none) = (aims.unrepeated(row_length - phase), Staged::default());
                let [origins, normals] = [origins, &self.normals].map(|each| each.unrepeated(0));
                self.vectors(shop, list, &rays.part(0, split), [&origins, &aims, &none], 0.0)?;
                let points = rays.part(split, rays.size() - split);
                self.vectors(shop, list, &points, [&origins, &normals, &normals], 0.0)
            }
            Formula::Vectors { origins, aims, margin } => {
                self.vectors(shop, list, rays, [origins, aims, &self.normals], *margin)
            }
            &Formula::Camera(Grid { size, centre, step }) => {
                let [width, height] = size.map(u64::from);
                shop.pass(list, &SOURCE_CAMERA, count, |access| CameraParams {
                    source: self.params(access, rays),
                    size,
                    first_pixel: [first_ray % width, first_ray / width % height].map(|x| x as u32),
                    centre,
                    step,
                })
            }
            Formula::Lidar { elevations, azimuths } => {
                shop.pass(list, &SOURCE_LIDAR, count, |access| LidarParams {
                    source: self.params(access, rays),
                    elevations: elevations.read(access),
                    azimuths: azimuths.read(access),
                })
            }
            &Formula::Hemispheres { ref points, samples, seed } => {
                shop.pass(list, &SOURCE_HEMISPHERES, count, |access| HemisphereParams {
                    source: self.params(access, rays),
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

    fn vectors(
        &self,
        shop: &mut Workshop,
        list: &mut CommandList,
        rays: &Span,
        [origins, aims, normals]: [&Staged; 3],
        margin: f32,
    ) -> Result<()> {
        shop.pass(list, &SOURCE_VECTORS, rays.size() / RAY_BYTES, |access| VectorParams {
            source: self.params(access, rays),
            origins: origins.read(access),
            aims: aims.read(access),
            normals: normals.read(access),
            offset: self.offset,
            margin,
            padding: 0,
        })
    }

    pub fn pose(&self, shop: &mut Workshop, list: &mut CommandList) -> Result<()> {
        if !self.poses.is_present() {
            return Ok(());
        }
        shop.pass(list, &POSE, self.rays.count, |access| self.column_params(access, &self.poses))
    }
}
