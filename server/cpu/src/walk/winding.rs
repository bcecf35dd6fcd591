//! The generalised winding number: the signed crossings of a ray along +z, and what the surface's
//! open boundary adds to them (see the model's `winding`).

use std::f32::consts::TAU;

use glam::{Vec2, Vec3A, Vec3Swizzles};
use raycastd_model::{
    NO_ID, Ray,
    winding::{Cluster, MIXED_GROUPS},
};

use super::{
    batch::{Batch, Filter, Overdue},
    tracer::Tracer,
};
use crate::{exact::sides_after_a_step, geometry::Shape, vector::unit};

/// The largest estimate of a cluster's error in a first, coarse sum, and in the fine one.
const COARSE: f32 = 1e-3;
const FINE: f32 = 1.5e-5;

impl Tracer<'_> {
    /// If `only_sides` matter, a number may be coarse where that leaves it clear of a half.
    pub fn winding_numbers(&self, batch: Batch, only_sides: bool) -> Result<Vec<f32>, Overdue> {
        let up = |point: &Ray| Ray {
            t_min: 0.0,
            direction: [0.0, 0.0, 1.0],
            t_max: f32::INFINITY,
            ..*point
        };
        let (rays, mut crossings): (Vec<_>, _) =
            (batch.rays.iter().map(up).collect(), vec![0i32; batch.rays.len()]);
        self.crossings(Batch { rays: &rays, ..batch }, &mut |ray, _, is_front| {
            crossings[ray] += if is_front { -1 } else { 1 }
        })?;
        let (clusters, is_lone) = (self.shape.boundary(), matches!(self.shape, Shape::Mesh(_)));
        let number = |(index, crossings): (usize, i32)| {
            let (point, filter) = (Vec3A::from_array(rays[index].origin), batch.filter(index));
            if clusters.is_empty() || !point.is_finite() {
                return Ok(crossings as f32);
            }
            batch.check_time()?;
            let filter = &Filter { world: if is_lone { NO_ID } else { filter.world }, ..*filter };
            let is_clear =
                |&(sum, error): &(f32, f32)| (sum - sum.floor() - 0.5).abs() > 0.01 + 2.0 * error;
            let coarse =
                only_sides.then(|| boundary_term(clusters, point, filter, COARSE)).filter(is_clear);
            Ok(crossings as f32
                + coarse.unwrap_or_else(|| boundary_term(clusters, point, filter, FINE)).0)
        };
        crossings.into_iter().enumerate().map(number).collect()
    }
}

/// Whether the point sees every cap of a cluster or none. `None` if it may see some.
fn sees(
    filter: &Filter,
    &Cluster { mask, group, instances: [first, last], .. }: &Cluster,
) -> Option<bool> {
    let (world, ignored) = (filter.world, filter.ignored_instance);
    let is_elsewhere = world != NO_ID && ![0, MIXED_GROUPS, world + 1].contains(&group);
    if mask & filter.mask == 0 || is_elsewhere || [first, last] == [ignored; 2] {
        return Some(false);
    }
    let is_unfiltered = filter.mask == u32::MAX && world == NO_ID;
    ((group != MIXED_GROUPS || is_unfiltered) && !(first..=last).contains(&ignored)).then_some(true)
}

/// The sum, and an estimate of its error.
fn boundary_term(
    clusters: &[Cluster],
    point: Vec3A,
    filter: &Filter,
    tolerance: f32,
) -> (f32, f32) {
    let (mut sum, mut errors, mut place) = (0.0, 0.0, 0);
    while let Some(cluster) = clusters.get(place) {
        // In radii.
        let offset = (Vec3A::from_array(cluster.centre) - point) * cluster.inverse_radius;
        let (sight, across, squared) =
            (sees(filter, cluster), offset.xy().length_squared(), offset.length_squared());
        let error = cluster.error / (squared * squared);
        let is_far = squared > 4.0 && error < tolerance && (across > 1.0 || offset.z < -1.0);
        if cluster.is_leaf == 0 && sight.is_none_or(|is_seen| is_seen && !is_far) {
            place += 1;
            continue;
        }
        if sight == Some(true) && squared < 1e30 {
            if is_far {
                let (share, [squares, products]) = (
                    squared.sqrt().recip(),
                    [0, 3].map(|at| Vec3A::from_slice(&cluster.bend[at..])),
                );
                let u = offset * share;
                let bend = squares.dot(u * u) + products.dot(u * u.yzx());
                sum += (bend * share + u.dot(cluster.dipole.into())) / squared;
                errors += error;
            } else {
                let quads: &[[f32; 4]; 5] = bytemuck::cast_ref(&clusters[place + 1]);
                sum += of_cap([0, 1, 2].map(|corner| Vec3A::from_slice(&quads[corner])), point);
            }
        }
        place = cluster.next as usize;
    }
    (sum, errors)
}

/// The stereographic image of an offset from +z, as xy over z. One on the ray lies where the ray's
/// tiny step aside puts it.
fn image_of(offset: Vec3A) -> Vec3A {
    let (along, across) = (unit(offset), unit(offset.with_z(0.0)));
    if offset.z <= 0.0 {
        return (along.xy() / (1.0 - along.z)).extend(1.0).into();
    }
    let side = if across == Vec3A::ZERO { Vec2::NEG_X } else { across.xy() };
    side.extend(along.dot(across) / (1.0 + along.z)).into()
}

/// Each edge gives the solid angle between itself and -z, which jumps by a whole turn where the ray
/// crosses the edge. The side is found as the exact test finds it, so the two jumps cancel.
fn of_cap(corners: [Vec3A; 3], point: Vec3A) -> f32 {
    let images = corners.map(|corner| image_of(corner - point));
    let [x, y] =
        [0, 1].map(|axis| corners.map(|corner| f64::from(corner[axis]) - f64::from(point[axis])));
    let angle = |(corner, is_positive): (usize, bool)| {
        let (from, to) = (images[(corner + 1) % 3], images[(corner + 2) % 3]);
        let angle = from.xy().perp_dot(to.xy()).abs().atan2(from.dot(to) + 0.0);
        if is_positive { -angle } else { angle }
    };
    sides_after_a_step(x, y).into_iter().enumerate().map(angle).sum::<f32>() / TAU
}
