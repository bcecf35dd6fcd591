//! Letting the device trace rays in tiles, where they come in rows (see `find_tiles.comp`).

use std::mem::offset_of;

use raycastd_backend::{Capabilities, Result};
use raycastd_gpu::{CommandList, Groups, Span};
use raycastd_kernels::{
    FIND_TILES, constants::SMALL_GROUP_SIZE, layout::Status, params::TileParams,
};

use super::rays::Rays;
use crate::{Geometry, gpu::Gpu};

/// A slice with this many times fewer rays than a full one is too short to repay the search.
const LEAST_SHARE: u32 = 8;
/// A tile's rays stay together if it is no wider than this many triangles, were they spread evenly
/// over a square as wide as the geometry. Wider ones part too soon, and gain more from refills.
const TILE_TRIANGLES: f32 = 40.0;
/// A shorter run, such as a small camera's in one of many worlds, has no tiles that are narrow enough.
const LEAST_RUN: u32 = 1 << 14;

pub(super) fn are_worth_finding(
    device: &Capabilities,
    geometry: &Geometry,
    count: u32,
    run: u32,
) -> bool {
    count >= device.full_slice_rays / LEAST_SHARE
        && run >= LEAST_RUN.min(count)
        && geometry.leaves() > 0
}

/// Has the device start the `status`, and choose between tiles and `threads` that refill. Gives
/// both dispatches, in that order. Only within a `run` can rays that look alike walk alike.
pub(super) fn find(
    gpu: &mut Gpu,
    list: &mut CommandList,
    geometry: &Geometry,
    rays: &Rays,
    status: &Span,
    [count, run, threads, tiling]: [u32; 4],
) -> Result<[Groups; 2]> {
    let pipeline = gpu.pipelines.get(&FIND_TILES, &[rays.is_product().into()])?;
    list.dispatch(&pipeline, Groups::Count(1), |access| TileParams {
        tree: geometry.read(access),
        rays: access.read(&rays.span),
        status: access.write(status),
        product: rays.product,
        count,
        groups: threads.div_ceil(SMALL_GROUP_SIZE),
        widest: TILE_TRIANGLES / (geometry.leaves() as f32).sqrt(),
        tiling,
        run,
        padding: 0,
    });
    let offsets = [offset_of!(Status, tile_groups), offset_of!(Status, refill_groups)];
    Ok(offsets
        .map(|offset| Groups::Indirect(status.part(offset as u64, size_of::<[u32; 3]>() as u64))))
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};
    use raycastd_backend::Options;
    use raycastd_gpu::Location;
    use raycastd_kernels::{
        constants::{NONE, WALK_CLOSEST},
        layout::Hit,
        questions::WalkKind,
    };
    use raycastd_model::Preset;

    use super::*;
    use crate::{
        build,
        query::{filter::Filter, walk::Walk},
    };

    /// The floor has this many unit squares each way, and a face on half of each.
    const SIDE: u32 = 256;

    /// Drops a ray on each spot, checks what it hit, and gives the row length and the rows of a
    /// tile.
    fn drop_on(spot: impl FnMut(u32) -> [f32; 2]) -> Option<[u32; 2]> {
        let gpu = &mut Gpu::new(&Options { poison: true, ..Options::default() }).unwrap();
        let corners = (0..SIDE * SIDE).flat_map(|face| {
            let [x, y] = [face % SIDE, face / SIDE].map(|at| at as f32);
            [[x, y, 0.0], [x + 1.0, y, 0.0], [x, y + 1.0, 0.0]]
        });
        let faces: Vec<_> = (0..SIDE * SIDE).map(|face| [0, 1, 2].map(|i| 3 * face + i)).collect();
        let mesh = build::mesh(gpu, &corners.collect::<Vec<_>>(), &faces, Preset::Default).unwrap();

        // Neither rows nor tiles come out even.
        let count = gpu.capabilities.max_slice_rays - 77;
        let spots: Vec<_> = (0..count).map(spot).collect();
        let rays: Vec<_> =
            spots.iter().map(|&[x, y]| [x, y, 1.0, 0.0, 0.0, 0.0, -1.0, 2.0]).collect();
        let mut list = CommandList::default();
        let rays = gpu.upload(&mut list, &rays).unwrap();
        let hits =
            gpu.allocate(u64::from(count) * size_of::<Hit>() as u64, Location::Device).unwrap();
        let kind = WalkKind::Trace(WALK_CLOSEST);
        let walk =
            Walk::new(gpu, kind, &mesh, &Filter::default(), &rays.into(), hits.clone()).unwrap();
        let tiles = walk.run_once(gpu, list).unwrap().tiles;

        for ([x, y], hit) in spots.into_iter().zip(gpu.read::<Hit>(&hits).unwrap()) {
            let face = if x.fract() + y.fract() < 1.0 { y as u32 * SIDE + x as u32 } else { NONE };
            assert_eq!(hit.primitive, face, "at {x}, {y}");
        }
        (tiles != 0).then_some([tiles >> 3, 1 << (tiles & 7)])
    }

    /// A place on the floor that is on no edge, from steps of 1/128.
    fn spot(x: u32, y: u32) -> [f32; 2] {
        [x, y].map(|steps| (steps % (128 * SIDE)) as f32 / 128.0 + 1.0 / 512.0)
    }

    #[test]
    fn a_picture_gets_tiles_of_a_few_rows() {
        let [length, rows] = drop_on(|ray| spot(ray % 333, ray / 333)).unwrap();
        assert!(length == 333 && (2..=8).contains(&rows), "{rows} rows of {length}");
    }

    #[test]
    fn a_product_gets_tiles_of_one_column() {
        let [length, rows] = drop_on(|ray| spot(ray % 145 * 9001, ray / 145)).unwrap();
        assert!(length == 145 && rows >= 8, "{rows} rows of {length}");
    }

    #[test]
    fn rays_that_lie_far_apart_get_none() {
        let mut rng = StdRng::seed_from_u64(1);
        assert_eq!(drop_on(|_| spot(rng.random(), rng.random())), None);
    }
}
