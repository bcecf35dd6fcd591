//! Making a run of a query's rays. A point is a ray with no direction.

use std::ops::Range;

use glam::{DVec3, UVec3, Vec2, Vec3A};
use raycastd_model::{Aim, Grid, PixelGrid, Query, Ray, Source};

use super::{
    column::{Input, apply, read},
    pose::pose,
};
use crate::{
    random::{GOLDEN_TURN, halves, on_circle, over_disc, scramble, share_of},
    vector::{power_of_two, unit, unit_scale},
};

pub fn rays(query: &Query<Input>, numbers: &Range<u64>) -> Vec<Ray> {
    let vectors = |column| read::<[f32; 3]>(column, numbers).into_iter().map(Vec3A::from_array);
    let mut rays: Vec<Ray> = match &query.source {
        Source::Packed { rays } => read(rays, numbers),
        Source::Points { points } => vectors(points).map(|point| ray(point, Vec3A::ZERO)).collect(),
        Source::Vectors { origins, aim, aims, normals, offset, margin } => {
            let mut rays: Vec<_> =
                vectors(origins).zip(vectors(aims)).map(|(from, to)| ray(from, to)).collect();
            apply(normals, numbers, &mut rays, |ray, normal| {
                lift(ray, Vec3A::from_array(normal), *offset)
            });
            if *aim == Aim::Targets {
                rays.iter_mut().for_each(|ray| aim_at_target(ray, *margin));
            }
            rays
        }
        Source::Pinhole(camera) => {
            let places = pixel_places((*camera).into(), &query.lenses, numbers);
            places.map(|place| ray(Vec3A::ZERO, unit(place.extend(1.0).into()))).collect()
        }
        Source::Orthographic(camera) => {
            let places = pixel_places((*camera).into(), &None, numbers);
            places.map(|place| ray(place.extend(0.0).into(), Vec3A::Z)).collect()
        }
        Source::Lidar { elevations, azimuths } => {
            let angles = read::<[f32; 2]>(elevations, numbers)
                .into_iter()
                .zip(read::<[f32; 2]>(azimuths, numbers));
            angles
                .map(|([level, up], [x, y])| ray(Vec3A::ZERO, Vec3A::new(level * x, level * y, up)))
                .collect()
        }
        &Source::Hemispheres { ref points, ref normals, samples, seed, offset } => {
            let sample = |(number, (point, normal)): (u64, (Vec3A, Vec3A))| {
                let (normal, (share, turn)) = (unit(normal), on_spiral(number, samples, seed));
                ray(point + normal * or_clearance(offset, point), over_disc(normal, share, turn))
            };
            numbers.clone().zip(vectors(points).zip(vectors(normals))).map(sample).collect()
        }
        &Source::Spheres { ref points, samples, seed } => {
            let sample = |(number, point): (u64, Vec3A)| {
                let (share, turn) = on_spiral(number, samples, seed);
                let radius = 2.0 * (share * (1.0 - share)).max(0.0).sqrt();
                ray(point, (radius * on_circle(turn)).extend(1.0 - 2.0 * share).into())
            };
            numbers.clone().zip(vectors(points)).map(sample).collect()
        }
        Source::Grid(grid) => {
            numbers.clone().map(|number| ray(grid_point(grid, number), Vec3A::ZERO)).collect()
        }
    };
    apply(&query.t_min, numbers, &mut rays, |ray, t| ray.t_min = t);
    apply(&query.t_max, numbers, &mut rays, |ray, t| ray.t_max = t);
    pose(query, numbers, &mut rays);
    rays
}

#[inline(always)]
fn ray(origin: Vec3A, direction: Vec3A) -> Ray {
    Ray { origin: origin.into(), t_min: 0.0, direction: direction.into(), t_max: f32::INFINITY }
}

/// `distance`, or else one that clears the rounding of a point on a surface: 2^-17 of its largest
/// coordinate, so at least 64 steps of f32. The least is for a point at zero.
fn or_clearance(distance: Option<f32>, point: Vec3A) -> f32 {
    distance
        .unwrap_or_else(|| (point.abs().max_element() * power_of_two(-17)).max(power_of_two(-40)))
}

/// A normal that is not finite spoils the origin, so that the ray misses.
fn lift(ray: &mut Ray, normal: Vec3A, offset: Option<f32>) {
    let origin = Vec3A::from_array(ray.origin);
    let step =
        if normal.is_finite() { unit(normal) * or_clearance(offset, origin) } else { normal };
    ray.origin = (origin + step).into();
}

/// For a ray whose direction holds its target. It passes that within the rounding of either end.
fn aim_at_target(ray: &mut Ray, margin: Option<f32>) {
    let [origin, target] = [ray.origin, ray.direction].map(Vec3A::from_array);
    let margins = Vec2::new(
        or_clearance(margin, origin),
        or_clearance(margin, origin.abs().max(target.abs())),
    );
    let direction = target - origin;
    let scale = unit_scale(direction);
    let shares =
        if margins.x > 0.0 { margins * scale / (direction * scale).length() } else { Vec2::ZERO };
    (ray.direction, ray.t_min, ray.t_max) = (direction.into(), shares.x, 1.0 - shares.y);
}

/// Where each ray's pixel lies in the camera's plane.
fn pixel_places(
    grid: PixelGrid,
    lenses: &Option<Input>,
    numbers: &Range<u64>,
) -> impl Iterator<Item = Vec2> {
    let own = [grid.step[0], grid.step[1], grid.centre[0], grid.centre[1]];
    let lenses = lenses.as_ref().map_or(Vec::new(), |lenses| read::<[f32; 4]>(lenses, numbers));
    let [width, height] = grid.size;
    let mut column = (numbers.start % u64::from(width)) as u32;
    let mut row = (numbers.start / u64::from(width) % u64::from(height)) as u32;
    (0..(numbers.end - numbers.start) as usize).map(move |index| {
        let &[step_x, step_y, centre_x, centre_y] = lenses.get(index).unwrap_or(&own);
        let place =
            Vec2::new((column as f32 - centre_x) * step_x, (row as f32 - centre_y) * step_y);
        column += 1;
        if column == width {
            (column, row) = (0, (row + 1) % height);
        }
        place
    })
}

/// A ray's place on a golden-angle spiral that is turned and shifted at random for each point: how
/// far out it lies, from 0 to 1, and its turn.
fn on_spiral(number: u64, samples: u32, seed: u32) -> (f32, u32) {
    let (point, index) = (number / u64::from(samples), (number % u64::from(samples)) as u32);
    let [shift, turn] = halves(scramble(scramble(u64::from(seed) + 1).wrapping_add(point)));
    (
        (index as f32 + share_of(shift)) / samples as f32,
        turn.wrapping_add(index.wrapping_mul(GOLDEN_TURN)),
    )
}

fn grid_point(grid: &Grid, number: u64) -> Vec3A {
    let (place, last) = (
        UVec3::from(grid.place(number)).as_dvec3(),
        grid.shape.map(|side| f64::from(side.max(2) - 1)),
    );
    let [lower, upper, last] = [grid.lower, grid.upper, last].map(DVec3::from);
    ((lower * (last - place) + upper * place) / last).as_vec3a()
}
