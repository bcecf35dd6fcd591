//! The pass that makes each source's rays, and its push constants.

use bytemuck::{Pod, bytes_of, cast_slice_mut};
use raycastd_model::{Aim, PixelGrid, Source};

use crate::{
    compiled::*,
    constants::{AIM_AT_TARGETS, ORTHOGRAPHIC},
    layout::Column,
    params::*,
};

pub fn kernel<C>(source: &Source<C>) -> &'static Kernel {
    match source {
        Source::Packed { .. } => &SOURCE_PACKED,
        Source::Vectors { .. } | Source::Points { .. } => &SOURCE_VECTORS,
        Source::Pinhole(_) | Source::Orthographic(_) => &SOURCE_CAMERA,
        Source::Lidar { .. } => &SOURCE_LIDAR,
        Source::Hemispheres { .. } | Source::Spheres { .. } => &SOURCE_HEMISPHERES,
        Source::Grid(_) => &SOURCE_GRID,
    }
}

/// The constants for the rays from `first_ray` on.
pub fn params(
    source: &Source<Column>,
    common: SourceParams,
    first_ray: u64,
    lenses: Column,
) -> [u32; 32] {
    let flagged = |flags| SourceParams { flags: common.flags | flags, ..common };
    let camera = |PixelGrid { size, centre, step }, flags| {
        let [width, height] = size.map(u64::from);
        let first_pixel = [first_ray % width, first_ray / width % height].map(|at| at as u32);
        padded(CameraParams {
            source: flagged(flags),
            size,
            first_pixel,
            centre,
            step,
            lenses,
            padding: 0,
        })
    };
    let spiral = |points, normals, samples: u32, seed, offset: Option<f32>| {
        padded(HemisphereParams {
            source: common,
            points,
            normals,
            first_point: first_ray / u64::from(samples),
            first_sample: (first_ray % u64::from(samples)) as u32,
            samples,
            seed,
            offset: offset.unwrap_or(f32::NAN),
        })
    };
    match *source {
        Source::Packed { rays: column } => {
            padded(ColumnParams { rays: common.rays, column, count: common.count })
        }
        Source::Vectors { origins, aim, aims, normals, offset, margin } => padded(VectorParams {
            source: flagged(if aim == Aim::Targets { AIM_AT_TARGETS } else { 0 }),
            origins,
            aims,
            normals: normals.unwrap_or_default(),
            offset: offset.unwrap_or(f32::NAN),
            margin: margin.unwrap_or(f32::NAN),
            padding: 0,
        }),
        Source::Points { points } => {
            padded(VectorParams { source: common, origins: points, ..VectorParams::default() })
        }
        Source::Pinhole(lens) => camera(lens.into(), 0),
        Source::Orthographic(window) => camera(window.into(), ORTHOGRAPHIC),
        Source::Lidar { elevations, azimuths } => {
            padded(LidarParams { source: common, elevations, azimuths })
        }
        Source::Hemispheres { points, normals, samples, seed, offset } => {
            spiral(points, normals, samples, seed, offset)
        }
        Source::Spheres { points, samples, seed } => {
            spiral(points, Column::default(), samples, seed, None)
        }
        Source::Grid(grid) => {
            let [lower, upper] = [grid.lower, grid.upper]
                .map(|end| [end.map(|x| x as f32), end.map(|x| (x - f64::from(x as f32)) as f32)]);
            padded(GridParams {
                source: common,
                lower,
                upper,
                shape: grid.shape,
                first: grid.place(first_ray),
            })
        }
    }
}

fn padded(params: impl Pod) -> [u32; 32] {
    let mut words = [0; 32];
    cast_slice_mut(&mut words)[..size_of_val(&params)].copy_from_slice(bytes_of(&params));
    words
}
