//! The figures that describe a model at a glance.

use glam::{BVec3, DAffine3, DMat3, DVec3};
use raycastd_model::topology::Topology;

use crate::{Mesh, Model};

/// Figures in world space, over every instance.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    pub triangles: u64,
    pub area: f64,
    /// The least and greatest coordinates of the vertices that faces use; zeros without faces.
    pub bounds: [[f64; 3]; 2],
    /// Whether there are faces, no open edges and no duplicates, so that parity tells the inside.
    pub closed: bool,
    /// The edges that border an odd number of their mesh's faces, as around a hole. Vertices at one
    /// position count as one.
    pub open_edges: u64,
    /// The faces that have the corners of another of their mesh's.
    pub duplicate_faces: u64,
    /// Whether faces that share an edge agree on which side is their front.
    pub oriented: bool,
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
    let own = |mesh| {
        (
            Extent::of(mesh, DAffine3::IDENTITY),
            Topology::of_mesh(&mesh.vertices, &mesh.faces).check(),
        )
    };
    let own: Vec<_> = meshes.iter().map(own).collect();
    let (mut triangles, mut open_edges, mut whole) = (0, 0, Extent::EMPTY);
    let (mut duplicate_faces, mut oriented) = (0, true);
    for (number, transform) in placed {
        let (mesh, (extent, check)) = (&meshes[number], own[number]);
        triangles += mesh.faces.len() as u64;
        open_edges += check.boundary_edges;
        duplicate_faces += check.duplicate_faces;
        oriented &= check.oriented;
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
    let closed = open_edges + duplicate_faces == 0 && triangles > 0;
    Summary { triangles, area: whole.area, bounds, closed, open_edges, duplicate_faces, oriented }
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
