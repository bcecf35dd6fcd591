//! The figures that describe a model at a glance.

use std::collections::HashMap;

use glam::{DAffine3, DVec3};

use crate::{Mesh, Model};

/// Figures in world space, over every instance.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Summary {
    pub triangles: u64,
    pub area: f64,
    /// The least and greatest coordinates of the vertices that faces use; zeros without faces.
    pub bounds: [[f64; 3]; 2],
    /// Whether, in each mesh, every edge borders an even number of faces, which is what makes
    /// "inside" well defined. Vertices at one position count as one.
    pub closed: bool,
}

impl Mesh {
    /// Panics if a face names a vertex that the mesh lacks, which no reader lets through.
    pub fn summary(&self) -> Summary {
        summarise([(self, DAffine3::IDENTITY)], is_closed(self))
    }
}

impl Model {
    pub fn summary(&self) -> Summary {
        let placed = self.instances.iter().map(|one| (&self.meshes[one.mesh], one.affine()));
        summarise(placed, self.meshes.iter().all(is_closed))
    }
}

fn summarise<'a>(placed: impl IntoIterator<Item = (&'a Mesh, DAffine3)>, closed: bool) -> Summary {
    let (mut triangles, mut area) = (0, 0.0);
    let (mut min, mut max) = (DVec3::INFINITY, DVec3::NEG_INFINITY);
    for (mesh, transform) in placed {
        let world: Vec<_> =
            mesh.vertices.iter().map(|&vertex| transform.transform_point3(vertex.into())).collect();
        for face in &mesh.faces {
            let [a, b, c] = face.map(|corner| world[corner as usize]);
            area += (b - a).cross(c - a).length() / 2.0;
            min = min.min(a).min(b).min(c);
            max = max.max(a).max(b).max(c);
        }
        triangles += mesh.faces.len() as u64;
    }
    let bounds = if triangles == 0 { [[0.0; 3]; 2] } else { [min.into(), max.into()] };
    Summary { triangles, area, bounds, closed: closed && triangles > 0 }
}

fn is_closed(mesh: &Mesh) -> bool {
    let mut first_at = HashMap::new();
    // CAD exporters write one zero as 0 here and 1e-17 there. A grid far finer than f32 joins those.
    let largest = mesh.vertices.as_flattened().iter().fold(0.0, |most, x| x.abs().max(most));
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
    edges.chunk_by(u64::eq).all(|uses| uses.len().is_multiple_of(2))
}
