//! What a backend needs for the generalised winding number.
//!
//! That is the signed crossings of one ray, plus a term that depends only on the surface's open
//! boundary. So a closed mesh costs one ray. Caps, triangles that span each loop of the boundary,
//! have the same term. Where the ray misses a cluster of caps, the term is their solid angle, which
//! from afar is that of a dipole and its first correction (Barill et al. 2018).

use std::collections::HashMap;

use bytemuck::{Pod, Zeroable};
use glam::{DMat3, DVec3, Vec3};

use crate::topology::Topology;

/// The rays of [`InsideRule::Enclosed`](crate::InsideRule::Enclosed). A power of two.
pub const ENCLOSING_PROBES: u32 = 32;
/// Over all instances. A scene's tree takes 240 bytes for each.
pub const MAX_CAPS: u64 = 1 << 24;
/// The group of a cluster whose instances differ in their groups or masks.
pub const MIXED_GROUPS: u32 = u32::MAX;

pub type Triangle = [[f32; 3]; 3];

/// A triangle of an instance, in the scene's space.
#[derive(Clone, Copy)]
pub struct Cap {
    pub corners: Triangle,
    pub mask: u32,
    /// The instance's world plus one, or zero.
    pub group: u32,
    pub instance: u32,
    pub position: [f32; 3],
}

/// A node of a binary tree of caps, which lies in depth-first order. After a leaf comes a record
/// whose first three quads begin with the cap's corners.
///
/// From a point at `d` radii in the direction `-u`, its term is `(dipole · u + uᵀ bend u / d) /
/// d²`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Cluster {
    pub centre: [f32; 3],
    pub inverse_radius: f32,
    pub dipole: [f32; 3],
    /// Over `d⁴`, about the most that the term is off by.
    pub error: f32,
    /// The factors of xx, yy, zz, xy, yz and zx.
    pub bend: [f32; 6],
    /// The node after all that lie below this one.
    pub next: u32,
    pub is_leaf: u32,
    /// The bits of any of its masks.
    pub mask: u32,
    pub group: u32,
    /// The lowest and the highest.
    pub instances: [u32; 2],
}

/// Triangles that have the same boundary as `faces`: none if those are closed and oriented.
pub fn caps(faces: &[Triangle]) -> Vec<Triangle> {
    let corners = faces.as_flattened();
    let keys = corners.iter().map(|corner| corner.map(|x| (x + 0.0).to_bits()));
    let edges =
        Topology::new(keys, (0..faces.len() as u32).map(|face| [0, 1, 2].map(|i| 3 * face + i)))
            .boundary();
    // As many edges leave each vertex as reach it, so a walk can always go on until it meets
    // itself.
    let (mut taken, mut caps) = (vec![0; edges.len()], Vec::new());
    let mut leave = |vertex: u32| {
        let first = edges.partition_point(|edge| edge[0] < vertex);
        let next = edges.get(first + *taken.get(first)?).filter(|edge| edge[0] == vertex)?;
        taken[first] += 1;
        Some(next[1])
    };
    for &[start, _] in &edges {
        let (mut walk, mut places) = (vec![start], HashMap::from([(start, 0)]));
        while let Some(vertex) = leave(walk[walk.len() - 1]) {
            let place = *places.entry(vertex).or_insert(walk.len());
            if place == walk.len() {
                walk.push(vertex);
                continue;
            }
            span(&walk[place..], &mut |cap| caps.push(cap.map(|vertex| corners[vertex as usize])));
            walk.drain(place + 1..).for_each(|vertex| _ = places.remove(&vertex));
        }
    }
    caps
}

/// Cuts a loop in halves, which keeps most triangles small.
fn span(chain: &[u32], add: &mut impl FnMut([u32; 3])) {
    if chain.len() >= 3 {
        let middle = chain.len() / 2;
        add([chain[0], chain[middle], chain[chain.len() - 1]]);
        span(&chain[..=middle], add);
        span(&chain[middle..], add);
    }
}

/// The tree of these caps, which it reorders. It depends on nothing but them and their order.
pub fn clusters(caps: &mut [Cap]) -> Vec<Cluster> {
    let mut tree = Vec::with_capacity(3 * caps.len());
    if !caps.is_empty() {
        add_cluster(caps, &mut tree);
    }
    tree
}

impl Cap {
    fn points(&self) -> [DVec3; 3] {
        self.corners.map(|corner| Vec3::from(corner).as_dvec3())
    }

    fn class(&self) -> (u32, u32) {
        (self.group, self.mask)
    }
}

fn add_cluster(caps: &mut [Cap], tree: &mut Vec<Cluster>) {
    let (place, (cluster, size)) = (tree.len(), measure(caps));
    tree.push(cluster);
    if let [cap] = caps {
        let mut quads = [[0.0f32; 4]; 5];
        quads
            .iter_mut()
            .zip(cap.corners)
            .for_each(|(quad, corner)| quad[..3].copy_from_slice(&corner));
        tree.push(bytemuck::cast(quads));
    } else {
        let cut = split_place(caps, &cluster, size.max_position());
        let (first, second) = caps.split_at_mut(cut);
        add_cluster(first, tree);
        add_cluster(second, tree);
    }
    tree[place].next = tree.len() as u32;
}

/// Orders the caps for a cut, which parts groups and masks first, and then instances. So a point
/// sees most clusters whole or not at all.
fn split_place(caps: &mut [Cap], cluster: &Cluster, axis: usize) -> usize {
    let middle = caps.len() / 2;
    if cluster.instances[0] == cluster.instances[1] {
        let along =
            |cap: &Cap| cap.corners.iter().map(|corner| f64::from(corner[axis])).sum::<f64>();
        caps.select_nth_unstable_by(middle, |a, b| along(a).total_cmp(&along(b)));
        return middle;
    }
    caps.sort_by(|a, b| {
        a.class()
            .cmp(&b.class())
            .then(a.position[axis].total_cmp(&b.position[axis]))
            .then(a.instance.cmp(&b.instance))
    });
    let is_cut = |&place: &usize| match cluster.group {
        MIXED_GROUPS => caps[place - 1].class() != caps[place].class(),
        _ => caps[place - 1].instance != caps[place].instance,
    };
    (1..caps.len()).filter(is_cut).min_by_key(|place| place.abs_diff(middle)).unwrap_or(middle)
}

/// The cluster of these caps, and the size of their box.
fn measure(caps: &[Cap]) -> (Cluster, DVec3) {
    let points = || caps.iter().flat_map(Cap::points);
    let (low, high) =
        points().fold((DVec3::MAX, DVec3::MIN), |(low, high), at| (low.min(at), high.max(at)));
    let centre = low.midpoint(high).as_vec3().as_dvec3();
    // The radius leaves room for the rounding of a kernel's test against it.
    let radius =
        points().map(|at| at.distance_squared(centre)).fold(1e-60, f64::max).sqrt() * 1.001;
    let (mut dipole, mut moment, mut spread) = (DVec3::ZERO, DMat3::ZERO, 0.0);
    for cap in caps {
        let [a, b, c] = cap.points().map(|at| (at - centre) / radius);
        let (area, middle) =
            ((b - a).cross(c - a) / (8.0 * std::f64::consts::PI), (a + b + c) / 3.0);
        dipole += area;
        moment += DMat3::from_cols(middle * area.x, middle * area.y, middle * area.z);
        let own = (a.distance_squared(b) + b.distance_squared(c) + c.distance_squared(a)) / 36.0;
        spread += area.length() * (middle.length_squared() + own);
    }
    let (m, trace) =
        ((moment + moment.transpose()) * -3.0, moment.x_axis.x + moment.y_axis.y + moment.z_axis.z);
    let squares = [m.x_axis.x, m.y_axis.y, m.z_axis.z].map(|entry| trace + entry / 2.0);
    let instances = caps.iter().map(|cap| cap.instance);
    let cluster = Cluster {
        centre: centre.as_vec3().into(),
        inverse_radius: (1.0 / radius) as f32,
        dipole: dipole.as_vec3().into(),
        error: (3.0 * spread) as f32,
        bend: [squares[0], squares[1], squares[2], m.x_axis.y, m.y_axis.z, m.z_axis.x]
            .map(|x| x as f32),
        next: 0,
        is_leaf: (caps.len() == 1).into(),
        mask: caps.iter().fold(0, |bits, cap| bits | cap.mask),
        group: if caps.iter().all(|cap| cap.class() == caps[0].class()) {
            caps[0].group
        } else {
            MIXED_GROUPS
        },
        instances: [instances.clone().min().unwrap_or(0), instances.max().unwrap_or(0)],
    };
    (cluster, high - low)
}
