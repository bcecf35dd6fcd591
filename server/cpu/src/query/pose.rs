//! Moving each ray by its pose. A lidar's may change as its columns sweep.

use std::ops::Range;

use glam::{Affine3A, Mat3A, Quat, Vec3A};
use raycastd_model::{Query, Ray, Source};

use super::column::{Input, read};

/// Row-major, 3 × 4.
pub type Pose = [[f32; 4]; 3];

#[inline(always)]
fn affine([x, y, z]: &Pose) -> Affine3A {
    let column = |index: usize| Vec3A::new(x[index], y[index], z[index]);
    Affine3A::from_cols(column(0), column(1), column(2), column(3))
}

pub fn pose(query: &Query<Input>, numbers: &Range<u64>, rays: &mut [Ray]) {
    let Some(poses) = &query.poses else { return };
    let poses = read::<Pose>(poses, numbers);
    let (Some(ends), Source::Lidar { azimuths, .. }) = (&query.end_poses, &query.source) else {
        for (ray, pose) in rays.iter_mut().zip(poses.iter().map(affine)) {
            ray.origin = pose.transform_point3a(ray.origin.into()).into();
            ray.direction = pose.transform_vector3a(ray.direction.into()).into();
        }
        return;
    };
    let (ends, columns) = (read::<Pose>(ends, numbers), azimuths.length);
    let mut last: Option<([Pose; 2], (Vec3A, f32))> = None;
    for ((number, ray), (start, end)) in numbers.clone().zip(rays).zip(poses.iter().zip(&ends)) {
        let pair = [*start, *end];
        let [start, end] = [affine(start), affine(end)];
        let known = last.filter(|(known, _)| *known == pair).map(|(_, turn)| turn);
        let (axis, angle) =
            known.unwrap_or_else(|| axis_and_angle(end.matrix3 * start.matrix3.inverse()));
        last = Some((pair, (axis, angle)));

        let share = (number % columns) as f32 / (columns - 1).max(1) as f32;
        let [from, to] = [start, end].map(|pose| pose.transform_point3a(ray.origin.into()));
        let (sine, cosine) = (share * angle / 2.0).sin_cos();
        let turn = Quat::from_vec4((axis * sine).extend(cosine));
        ray.origin = (from + share * (to - from)).into();
        ray.direction = (turn * start.transform_vector3a(ray.direction.into())).into();
    }
}

/// Of the shorter way round. With no turn the axis is zero.
fn axis_and_angle(rotation: Mat3A) -> (Vec3A, f32) {
    let turn = Quat::from_mat3a(&rotation);
    let along = Vec3A::from(turn.xyz()) * turn.w.signum();
    (along.normalize_or_zero(), 2.0 * along.length().atan2(turn.w.abs()))
}
