//! Which rays to try as a bundle. Where they come in rows, a square tile holds them closer together
//! than a run does.

use glam::Vec3A;
use raycastd_model::Ray;

/// A tile has this many runs of this many rays.
pub const SIDE: usize = 4;
/// A step from one ray to the next that is this many times the first one starts a row.
const LEAST_JUMP: f32 = 6.0;
/// Rays whose directions differ by more than this share are no neighbours.
const MAX_STEP: f32 = 1.0 / 64.0;

/// How far apart the origins are, and the directions.
#[inline(always)]
fn steps(a: &Ray, b: &Ray) -> [f32; 2] {
    let step = |a, b| (Vec3A::from_array(a) - Vec3A::from_array(b)).abs().max_element();
    [step(a.origin, b.origin), step(a.direction, b.direction)]
}

pub fn are_neighbours(a: &Ray, b: &Ray) -> bool {
    steps(a, b)[1] <= MAX_STEP * Vec3A::from_array(a.direction).abs().max_element()
}

/// The rays between the first two jumps, if a tile's rows fit.
fn row_length(rays: &[Ray]) -> Option<usize> {
    let [a, b, c, ..] = rays else { return None };
    let (first, second) = (steps(a, b), steps(b, c));
    let most = [0, 1].map(|part| LEAST_JUMP * first[part].min(second[part]));
    let searched =
        rays.get(..rays.len() / 2 + 1).filter(|_| are_neighbours(a, b) || are_neighbours(b, c))?;
    let is_jump = |pair: &[Ray]| {
        let [origins, directions] = steps(&pair[0], &pair[1]);
        origins > most[0] || directions > most[1]
    };
    let mut pairs = searched.windows(2);
    pairs.position(is_jump)?;
    let length = pairs.position(is_jump)? + 1;
    (2 * SIDE..=rays.len() / SIDE).contains(&length).then_some(length)
}

/// For each bundle, where its runs start. The rays that are in none are added to `left`.
pub fn tiles(rays: &[Ray], left: &mut Vec<u32>) -> Vec<[usize; SIDE]> {
    let (mut tiles, mut first) = (Vec::with_capacity(rays.len() / (SIDE * SIDE)), 0);
    // What does not fill whole rows of tiles is taken as rows of one run.
    for length in row_length(rays).into_iter().chain([SIDE]) {
        while first + SIDE * length <= rays.len() {
            let (rows, whole) =
                (std::array::from_fn(|row| first + row * length), length - length % SIDE);
            tiles.extend((0..whole).step_by(SIDE).map(|column| rows.map(|row| row + column)));
            for row in rows {
                left.extend((row + whole) as u32..(row + length) as u32);
            }
            first += SIDE * length;
        }
    }
    left.extend(first as u32..rays.len() as u32);
    tiles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_tiled_from_any_pixel_on_and_each_ray_comes_once() {
        for (width, first) in [(16, 0), (16, 15), (37, 5), (100, 98)] {
            let ray = |pixel: usize| {
                let direction = [(pixel % width) as f32, (pixel / width) as f32, 500.0];
                Ray { origin: [0.0; 3], t_min: 0.0, direction, t_max: 1.0 }
            };
            let (rays, mut seen) = (Vec::from_iter((first..first + 999).map(ray)), Vec::new());
            let tiles = tiles(&rays, &mut seen);
            assert_eq!(tiles[0], [0, width, 2 * width, 3 * width]);
            seen.extend(
                tiles.as_flattened().iter().flat_map(|&run| run as u32..(run + SIDE) as u32),
            );
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..999));
        }
    }
}
