//! Where a geometry's detail lies, and the origin that suits it.
//!
//! The centre of the bounds serves all of a geometry that is not vast. In one that is, such as a
//! site on a ground quad, large faces are precise from any origin, so the small ones choose it.

use std::{cmp::Reverse, collections::HashMap};

use glam::DVec3;
use raycastd_model::{Transform, geometry::Bounds};

use crate::{Real, origin};

/// Within this distance of the origin, the default offset is at most 1/32. It is also the side of a
/// cell, and of the largest face that counts as detail.
const NEAR: f64 = 4096.0;
/// The origin moves only if the faces that it comes `GAIN` times nearer to outnumber by `MAJORITY`
/// to one those that it leaves.
const GAIN: f64 = 4.0;
const MAJORITY: u64 = 8;
/// The most clusters that the instances of a scene bring in all, and the least that each may.
const SCENE_CLUSTERS: usize = 1 << 20;
const INSTANCE_CLUSTERS: usize = 8;

/// Faces that lie close together.
#[derive(Clone, Copy)]
pub(crate) struct Cluster {
    pub bounds: Bounds,
    pub faces: u64,
}

/// Along the axis on which it is greatest.
fn distance(from: [f64; 3], to: [f64; 3]) -> f64 {
    (DVec3::from(to) - DVec3::from(from)).abs().max_element()
}

/// Whether some of it is not near the point.
fn reaches_beyond(bounds: Bounds, point: [f64; 3]) -> bool {
    distance(bounds.min, point).max(distance(bounds.max, point)) > NEAR
}

fn centre(bounds: Bounds) -> DVec3 {
    DVec3::from(bounds.min).midpoint(bounds.max.into())
}

/// False for NaN.
fn fits(bounds: Bounds, side: f64) -> bool {
    (0..3).all(|axis| bounds.max[axis] - bounds.min[axis] <= side)
}

/// Joins those whose centres share a cell.
fn by_cell(parts: impl Iterator<Item = Cluster>) -> Vec<Cluster> {
    let (mut clusters, mut cells) = (Vec::<Cluster>::new(), HashMap::new());
    let mut last = None;
    for Cluster { bounds, faces } in parts {
        let cell = (centre(bounds) / NEAR).floor().as_i64vec3();
        let index = match last {
            Some((before, index)) if before == cell => index,
            _ => *cells.entry(cell).or_insert_with(|| {
                clusters.push(Cluster { bounds, faces: 0 });
                clusters.len() - 1
            }),
        };
        last = Some((cell, index));
        let cluster = &mut clusters[index];
        *cluster = Cluster { bounds: cluster.bounds.union(bounds), faces: cluster.faces + faces };
    }
    clusters
}

/// A mesh's small faces by cell, in world space. Those with an index out of range are passed over.
fn small_faces<R: Real>(vertices: &[[R; 3]], faces: &[[u32; 3]], origin: [f64; 3]) -> Vec<Cluster> {
    let corner = |index: u32| Some(origin::absolute(*vertices.get(index as usize)?, origin));
    let bounds = |&[a, b, c]: &[u32; 3]| Bounds::of([corner(a)?, corner(b)?, corner(c)?]);
    let small = faces.iter().filter_map(bounds).filter(|&bounds| fits(bounds, NEAR));
    by_cell(small.map(|bounds| Cluster { bounds, faces: 1 }))
}

/// The origin of the fullest cluster, in whole numbers, if that is far better than the `usual`.
fn better_origin(clusters: &[Cluster], usual: [f64; 3]) -> Option<[f64; 3]> {
    let fullest = clusters.iter().max_by_key(|one| one.faces)?;
    // Adding zero turns -0 into 0, which has other bits in an id.
    let candidate = fullest.bounds.origin().map(|x| x.round() + 0.0);
    let (mut gaining, mut losing) = (0, 0);
    for &Cluster { bounds, faces } in clusters {
        let [old, new] = [usual, candidate].map(|origin| distance(centre(bounds).into(), origin));
        gaining += if old > NEAR.max(GAIN * new) { faces } else { 0 };
        losing += if new > NEAR.max(old) { faces } else { 0 };
    }
    (gaining > MAJORITY * losing).then_some(candidate)
}

pub(crate) fn mesh_origin<R: Real>(vertices: &[[R; 3]], faces: &[[u32; 3]]) -> [f64; 3] {
    let bounds = Bounds::of(vertices.iter().map(|vertex| vertex.map(Into::into)));
    let usual = origin::choose(bounds);
    let better = bounds
        .filter(|&bounds| reaches_beyond(bounds, usual))
        .and_then(|_| better_origin(&small_faces(vertices, faces, [0.0; 3]), usual));
    let Some(better) = better else { return usual };
    // Vertices that are all f32 are never rounded.
    let is_f32 = |x: f64| f64::from(x as f32) == x;
    let all_f32 = vertices.as_flattened().iter().all(|&x| is_f32(x.into()));
    std::array::from_fn(|axis| {
        let stays = |x: f64| f64::from((x - better[axis]) as f32) + better[axis] == x;
        let is_harmless = !all_f32 || vertices.iter().all(|vertex| stays(vertex[axis].into()));
        if is_harmless { better[axis] } else { usual[axis] }
    })
}

/// What [`scene_origin`] needs of a mesh whose vertices are relative to `origin`: the fullest first.
pub(crate) fn of_mesh(
    bounds: Bounds,
    (vertices, origin): (&[[f32; 3]], [f64; 3]),
    faces: &[[u32; 3]],
) -> Vec<Cluster> {
    if fits(bounds, NEAR) {
        return vec![Cluster { bounds, faces: faces.len() as u64 }];
    }
    let mut clusters = small_faces(vertices, faces, origin);
    clusters.sort_by_key(|cluster| Reverse(cluster.faces));
    clusters
}

/// `instances` has the clusters and the transform of each of so many.
pub(crate) fn scene_origin<'a>(
    bounds: Option<Bounds>,
    count: usize,
    instances: impl Iterator<Item = (&'a [Cluster], &'a Transform)>,
) -> [f64; 3] {
    let usual = origin::choose(bounds);
    if !bounds.is_some_and(|bounds| reaches_beyond(bounds, usual)) {
        return usual;
    }
    let each = (SCENE_CLUSTERS / count.max(1)).max(INSTANCE_CLUSTERS);
    let placed = instances.flat_map(|(clusters, transform)| {
        let place = |one: &Cluster| Cluster { bounds: one.bounds.transformed(transform), ..*one };
        clusters.iter().take(each).map(place)
    });
    // A cell's faces reach half a side beyond it, and a turn can nearly double its box.
    let small = placed.filter(|one| fits(one.bounds, 4.0 * NEAR));
    better_origin(&by_cell(small), usual).unwrap_or(usual)
}
