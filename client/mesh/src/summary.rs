//! The figures that describe a model at a glance.

use std::collections::HashMap;

use glam::{BVec3, DAffine3, DMat3, DVec3};

use crate::{Mesh, Model};

/// Figures in world space, over every instance.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    pub triangles: u64,
    pub area: f64,
    /// The least and greatest coordinates of the vertices that faces use; zeros without faces.
    pub bounds: [[f64; 3]; 2],
    /// Whether there are faces and no open edges, which is what makes "inside" well defined.
    pub closed: bool,
    /// The edges that border an odd number of their mesh's faces, as around a hole. Vertices at one
    /// position count as one.
    pub open_edges: u64,
}

impl Mesh {
    /// Panics if a face names a vertex that the mesh lacks, which no reader lets through.
    pub fn summary(&self) -> Summary {
        summarise(std::slice::from_ref(self), [(0, DAffine3::IDENTITY)])
    }
}

impl Model {
    /// Panics if an index is out of range, which no reader lets through.
    pub fn summary(&self) -> Summary {
        summarise(&self.meshes, self.instances.iter().map(|one| (one.mesh, one.affine())))
    }
}

/// A forest may place a large mesh a million times, so an instance's faces are visited only where
/// the mesh's own figures cannot give its share.
fn summarise(meshes: &[Mesh], placed: impl IntoIterator<Item = (usize, DAffine3)>) -> Summary {
    let own = |mesh| (Extent::of(mesh, DAffine3::IDENTITY), open_edge_count(mesh));
    let own: Vec<_> = meshes.iter().map(own).collect();
    let (mut triangles, mut open_edges, mut whole) = (0, 0, Extent::EMPTY);
    for (number, transform) in placed {
        let (mesh, (extent, open)) = (&meshes[number], own[number]);
        triangles += mesh.faces.len() as u64;
        open_edges += open;
        whole.add(match area_scale(transform) {
            _ if transform == DAffine3::IDENTITY => extent,
            Some(scale)
                if extent.corners().all(|at| whole.holds(transform.transform_point3(at))) =>
            {
                Extent { area: scale * extent.area, ..Extent::EMPTY }
            }
            _ => Extent::of(mesh, transform),
        });
    }
    let bounds = if triangles == 0 { [[0.0; 3]; 2] } else { [whole.min.into(), whole.max.into()] };
    let closed = open_edges == 0 && triangles > 0;
    Summary { triangles, area: whole.area, bounds, closed, open_edges }
}

/// The factor by which a transform scales every area, if there is one to within f32 rounding.
fn area_scale(DAffine3 { matrix3, .. }: DAffine3) -> Option<f64> {
    let gram = matrix3.transpose() * matrix3;
    let scale = gram.x_axis.x;
    gram.abs_diff_eq(DMat3::IDENTITY * scale, 3e-7 * scale).then_some(scale)
}

#[derive(Clone, Copy)]
struct Extent {
    area: f64,
    min: DVec3,
    max: DVec3,
}

impl Extent {
    const EMPTY: Self = Self { area: 0.0, min: DVec3::INFINITY, max: DVec3::NEG_INFINITY };

    fn of(mesh: &Mesh, transform: DAffine3) -> Self {
        let mut extent = Self::EMPTY;
        for face in &mesh.faces {
            let [a, b, c] = face
                .map(|corner| transform.transform_point3(mesh.vertices[corner as usize].into()));
            let area = (b - a).cross(c - a).length() / 2.0;
            extent.add(Self { area, min: a.min(b).min(c), max: a.max(b).max(c) });
        }
        extent
    }

    fn add(&mut self, Self { area, min, max }: Self) {
        *self = Self { area: self.area + area, min: self.min.min(min), max: self.max.max(max) };
    }

    fn corners(&self) -> impl Iterator<Item = DVec3> {
        let is_high = |corner: u8| BVec3::from([1, 2, 4].map(|bit| corner & bit != 0));
        (0..8).map(move |corner| DVec3::select(is_high(corner), self.max, self.min))
    }

    fn holds(&self, point: DVec3) -> bool {
        self.min.cmple(point).all() && point.cmple(self.max).all()
    }
}

fn open_edge_count(mesh: &Mesh) -> u64 {
    let mut first_at = HashMap::new();
    // CAD exporters write one zero as 0 here and 1e-17 there. A grid far finer than f32 joins
    // those.
    let used = mesh.faces.as_flattened().iter().flat_map(|&corner| mesh.vertices[corner as usize]);
    let largest = used.fold(0.0, |most, x| x.abs().max(most));
    let cell = largest / (1u64 << 44) as f64;
    let key = |vertex: &[f64; 3]| vertex.map(|coordinate| (coordinate / cell).round() as i64);
    let welded: Vec<u32> =
        (0..).zip(&mesh.vertices).map(|(i, at)| *first_at.entry(key(at)).or_insert(i)).collect();
    let mut edges = Vec::with_capacity(3 * mesh.faces.len());
    for face in &mesh.faces {
        let [a, b, c] = face.map(|corner| u64::from(welded[corner as usize]));
        let proper = [(a, b), (b, c), (c, a)].into_iter().filter(|(from, to)| from != to);
        edges.extend(proper.map(|(from, to)| (from.min(to) << 32) | from.max(to)));
    }
    edges.sort_unstable();
    edges.chunk_by(u64::eq).filter(|uses| !uses.len().is_multiple_of(2)).count() as u64
}
