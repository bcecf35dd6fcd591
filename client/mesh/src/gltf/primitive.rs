//! Joins the primitives of a glTF mesh.

use std::collections::{HashMap, HashSet};

use gltf::json::mesh::Mode;
use gltf::json::validation::Checked;

use super::accessor::Accessors;
use super::document::{self, Primitive};
use crate::budget::Budget;
use crate::error::{Result, cause};
use crate::{Mesh, model, polygon};

/// Pays for what [`read_mesh`] will allocate.
pub(super) fn pay(
    source: &document::Mesh,
    accessors: &Accessors,
    budget: &mut Budget,
) -> Result<()> {
    let mut paid = HashSet::new();
    for Primitive { attributes, indices, mode } in &source.primitives {
        let Some(positions) = attributes.position else { continue };
        if paid.insert(positions) {
            budget.spend(accessors.count(positions), Mesh::VERTEX_BYTES)?;
        }
        let corners = accessors.count(indices.unwrap_or(positions));
        let faces = if *mode == Checked::Valid(Mode::Triangles) { corners / 3 } else { corners };
        budget.spend(faces, Mesh::FACE_BYTES)?;
    }
    Ok(())
}

pub(super) fn read_mesh(source: &document::Mesh, accessors: &Accessors) -> Result<Mesh> {
    let mut reader =
        MeshReader { accessors, vertices: Vec::new(), faces: Vec::new(), read: HashMap::new() };
    for (index, primitive) in source.primitives.iter().enumerate() {
        reader.push(primitive).map_err(|error| error.at(format_args!("primitive {index}")))?;
    }
    let mut mesh = Mesh::new(reader.vertices, reader.faces);
    mesh.name_faces(0, source.name.as_deref().unwrap_or_default());
    Ok(mesh)
}

struct MeshReader<'a> {
    accessors: &'a Accessors<'a>,
    vertices: Vec<[f64; 3]>,
    faces: Vec<[u32; 3]>,
    /// The first vertex and the vertex count of each position accessor, which primitives may share.
    read: HashMap<usize, (u32, u32)>,
}

impl MeshReader<'_> {
    fn push(&mut self, primitive: &Primitive) -> Result<()> {
        let Checked::Valid(mode) = primitive.mode else { return Err(cause!("unknown mode")) };
        let (Mode::Triangles | Mode::TriangleStrip | Mode::TriangleFan, Some(positions)) =
            (mode, primitive.attributes.position)
        else {
            return Ok(());
        };
        let (first, count) = self.positions(positions)?;
        let corner = |[index]: [f64; 1]| Ok(first + model::vertex_number(index, count as usize)?);
        let corners: Vec<u32> = match primitive.indices {
            Some(indices) => {
                self.accessors.read(indices)?.into_iter().map(corner).collect::<Result<_>>()?
            }
            None => (first..first + count).collect(),
        };
        let steps = 0..corners.len().saturating_sub(2);
        let face = |order: [usize; 3]| order.map(|i| corners[i]);
        match mode {
            Mode::TriangleStrip => self.faces.extend(polygon::strip(&corners)),
            Mode::TriangleFan => self.faces.extend(steps.map(|i| face([i + 1, i + 2, 0]))),
            _ if corners.len().is_multiple_of(3) => self.faces.extend(corners.as_chunks::<3>().0),
            _ => return Err(cause!("{} corners do not make whole triangles", corners.len())),
        }
        Ok(())
    }

    fn positions(&mut self, accessor: usize) -> Result<(u32, u32)> {
        if let Some(&range) = self.read.get(&accessor) {
            return Ok(range);
        }
        let first = self.vertices.len();
        for (index, vertex) in self.accessors.read(accessor)?.into_iter().enumerate() {
            let vertex =
                model::finite(vertex).map_err(|error| error.at(format_args!("vertex {index}")));
            self.vertices.push(vertex?);
        }
        let range = (first as u32, (self.vertices.len() - first) as u32);
        self.read.insert(accessor, range);
        Ok(range)
    }
}
