//! Making a slice's rays.

use raycastd_backend::Result;
use raycastd_gpu::Span;
use raycastd_kernels::{
    POSE,
    constants::SKIP_BELOW_HORIZON,
    layout::{Product, RAY_BYTES},
    params::{PoseParams, SourceParams},
    sources,
};
use raycastd_model::{Aim, Column, Query, Source};

use super::{
    columns::Staged,
    pass::{Pass, commands},
    rays::Rays,
};
use crate::gpu::Gpu;

/// The flag that skips rays which would get no weight, if the query has such.
pub(super) fn horizon_flag(query: &Query<Staged>) -> u32 {
    if query.sums.as_ref().is_some_and(|sums| sums.cosine) { SKIP_BELOW_HORIZON } else { 0 }
}

/// The rays, and the passes that make them. `given` is the query before it was staged.
pub(super) fn make<Storage>(
    gpu: &mut Gpu,
    query: &Query<Staged>,
    given: &Query<Column<Storage>>,
) -> Result<(Rays, Vec<Box<dyn Pass>>)> {
    let count = query.ray_count() as u32;
    let (rays, parts, flags) = match (&query.source, as_product(query)) {
        (Source::Packed { rays: Staged { span: Some(span), shape } }, _)
            if shape.count == count =>
        {
            (span.clone().into(), Vec::new(), 0)
        }
        (source, None) => {
            let span = gpu.array(count, RAY_BYTES)?;
            (span.clone().into(), vec![(source.clone(), span)], horizon_flag(query))
        }
        (_, Some((product @ Product { row_length, phase }, [directions, points]))) => {
            let span = gpu.array(row_length + (phase + count).div_ceil(row_length), RAY_BYTES)?;
            let split = u64::from(row_length) * RAY_BYTES;
            let parts = vec![
                (directions, span.part(0, split)),
                (points, span.part(split, span.size() - split)),
            ];
            (Rays { span, count, product }, parts, 0)
        }
    };
    let (first_ray, interval) = (query.rays.start, [&query.t_min, &query.t_max]);
    let [t_min, t_max] = interval.map(|end| Staged::of(end.as_ref()));
    let [lenses, end_poses] =
        [&query.lenses, &query.end_poses].map(|column| Staged::of(column.as_ref()));
    let columns = match &given.source {
        Source::Lidar { azimuths, .. } => azimuths.length,
        _ => 1,
    };
    let mut passes = vec![commands(move |gpu, list| {
        parts.iter().try_for_each(|(source, rays): &(Source<Staged>, Span)| {
            let count = (rays.size() / RAY_BYTES) as u32;
            gpu.pass(list, sources::kernel(source), count, |access| {
                let (t_min, t_max) = (t_min.read(access), t_max.read(access));
                let common = SourceParams { rays: access.write(rays), t_min, t_max, count, flags };
                let source = source.map(|_, column| column.read(access));
                sources::params(&source, common, first_ray, lenses.read(access))
            })
        })
    })];
    passes.extend(query.poses.clone().map(|poses| {
        let rays = rays.span.clone();
        commands(move |gpu, list| {
            gpu.pass(list, &POSE, count, |access| PoseParams {
                rays: access.write(&rays),
                poses: poses.read(access),
                end_poses: end_poses.read(access),
                count,
                columns: columns as u32,
                first_column: (first_ray % columns) as u32,
                padding: 0,
            })
        })
    }));
    Ok((rays, passes))
}

/// Sums need their rays only once, and writing them all out would take a tenth as long as tracing.
/// So a product is kept as its two halves, whose sources this gives.
fn as_product(query: &Query<Staged>) -> Option<(Product, [Source<Staged>; 2])> {
    let &Source::Vectors { ref origins, aim, ref aims, ref normals, offset, margin } =
        &query.source
    else {
        return None;
    };
    let (normals, row_length, phase) =
        (Staged::of(normals.as_ref()), origins.shape.repeat, origins.shape.phase);
    let is_product = (aim == Aim::Directions
        && query.sums.is_some()
        && query.poses.is_none()
        && query.paths.is_none())
        && (aims.shape.count, aims.shape.repeat) == (row_length, 1)
        && (2..=query.ray_count() / 2).contains(&row_length.into())
        && (normals.shape.count <= 1 || normals.shape.repeat == row_length)
        && [&query.t_min, &query.t_max].into_iter().flatten().all(|end| end.shape.count <= 1);
    let (origins, normals) = (origins.unrepeated(0), normals.unrepeated(0));
    let half = |aims, normals| Source::Vectors {
        origins: origins.clone(),
        aim,
        aims,
        normals,
        offset,
        margin,
    };
    is_product.then(|| {
        let directions = half(aims.unrepeated(row_length - phase), None);
        (Product { row_length, phase }, [directions, half(normals.clone(), Some(normals))])
    })
}
