//! Joins the primitives of a glTF mesh.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use gltf::json::mesh::Mode;
use gltf::json::validation::Checked;

use super::accessor::Accessors;
use super::document::{self, Primitive};
use super::draco::Decoded;
use super::pose::{Attributes, Inputs, Pose};
use crate::error::{Result, cause};
use crate::material::Materials;
use crate::{Mesh, model, polygon};

/// Pays for what [`read_mesh`] will allocate, going by the accessors' counts.
pub(super) fn pay(source: &document::Mesh, pose: Pose, accessors: &Accessors) -> Result<()> {
    let budget = accessors.budget;
    let mut paid = HashSet::new();
    for primitive in &source.primitives {
        // Many nodes may each pose a mesh of many primitives, however empty.
        let parts = 1 + primitive.targets.len() + primitive.attributes.others.len();
        budget.spend(parts as u64, size_of::<Primitive>())?;
        let Some(inputs) = Inputs::of(primitive, pose, accessors) else { continue };
        let [vertices, faces] = claimed_counts(primitive, &inputs, accessors);
        budget.spend(faces, Mesh::FACE_BYTES)?;
        let size = inputs.vertex_bytes();
        if paid.insert(inputs) || primitive.extensions.draco.is_some() {
            budget.spend(vertices, size)?;
        }
    }
    Ok(())
}

fn claimed_counts(primitive: &Primitive, inputs: &Inputs, accessors: &Accessors) -> [u64; 2] {
    let corners = accessors.count(primitive.indices.unwrap_or(inputs.positions));
    let is_list = primitive.mode == Checked::Valid(Mode::Triangles);
    [accessors.count(inputs.positions), if is_list { corners / 3 } else { corners }]
}

pub(super) fn read_mesh(
    source: &document::Mesh,
    pose: Pose,
    accessors: &Accessors,
    materials: &mut Materials,
) -> Result<Mesh> {
    let (mesh, mirrored, read) = Default::default();
    let mut reader = MeshReader { accessors, pose, mesh, mirrored, read };
    for (index, primitive) in source.primitives.iter().enumerate() {
        reader.push(primitive).map_err(|error| error.at(format_args!("primitive {index}")))?;
        reader.mesh.set_material(&accessors.document.material_name(primitive), materials);
    }
    let MeshReader { mut mesh, mirrored, .. } = reader;
    // As under a mirrored instance, the front stays in front.
    let is_mirrored = |&corner: &u32| mirrored.get(corner as usize) == Some(&true);
    for face in mesh.faces.iter_mut().filter(|face| face.iter().all(is_mirrored)) {
        face.swap(1, 2);
    }
    mesh.polygons = (0..mesh.faces.len() as u32).collect();
    mesh.name_faces(0, source.name.as_deref().unwrap_or_default());
    Ok(mesh)
}

struct MeshReader<'a> {
    accessors: &'a Accessors<'a>,
    pose: Pose<'a>,
    mesh: Mesh,
    mirrored: Vec<bool>,
    /// The vertices so far, which primitives may share.
    read: HashMap<Inputs, Range<u32>>,
}

impl MeshReader<'_> {
    fn push(&mut self, primitive: &Primitive) -> Result<()> {
        let Checked::Valid(mode) = primitive.mode else { return Err(cause!("unknown mode")) };
        let (Mode::Triangles | Mode::TriangleStrip | Mode::TriangleFan, Some(inputs)) =
            (mode, Inputs::of(primitive, self.pose, self.accessors))
        else {
            return Ok(());
        };
        let draco = self.decode(primitive, &inputs)?;
        let from = Attributes { primitive, accessors: self.accessors, draco: draco.as_ref() };
        let vertices = self.vertices(inputs, &from)?;
        let corner = |index| Ok(vertices.start + model::vertex_number(index, vertices.len())?);
        let corners: Vec<u32> = match (&draco, primitive.indices) {
            (Some(draco), _) => draco.corners().map(corner).collect::<Result<_>>()?,
            (None, Some(indices)) => {
                let indices = self.accessors.read::<1>(indices)?.into_flattened();
                indices.into_iter().map(corner).collect::<Result<_>>()?
            }
            (None, None) => vertices.collect(),
        };
        let faces = &mut self.mesh.faces;
        match if draco.is_some() { Mode::Triangles } else { mode } {
            Mode::TriangleStrip => faces.extend(polygon::strip(&corners)),
            Mode::TriangleFan => {
                faces.extend((2..corners.len()).map(|i| [corners[i - 1], corners[i], corners[0]]))
            }
            _ if corners.len().is_multiple_of(3) => faces.extend(corners.as_chunks::<3>().0),
            _ => return Err(cause!("{} corners do not make whole triangles", corners.len())),
        }
        Ok(())
    }

    /// Exporters often leave the counts from before compression in the accessors. Like viewers we
    /// go by the Draco data, and so pay for what it has beyond them.
    fn decode(&self, primitive: &Primitive, inputs: &Inputs) -> Result<Option<Decoded>> {
        let Some(extension) = &primitive.extensions.draco else { return Ok(None) };
        let Accessors { views, budget, .. } = self.accessors;
        let draco = Decoded::new(views.get(extension.buffer_view)?, budget)?;
        let [vertices, faces] = claimed_counts(primitive, inputs, self.accessors);
        budget.spend(draco.vertex_count().saturating_sub(vertices), inputs.vertex_bytes())?;
        budget.spend(draco.face_count().saturating_sub(faces), Mesh::FACE_BYTES)?;
        Ok(Some(draco))
    }

    fn vertices(&mut self, inputs: Inputs, from: &Attributes) -> Result<Range<u32>> {
        let is_shared = from.draco.is_none();
        if let Some(range) = self.read.get(&inputs).filter(|_| is_shared) {
            return Ok(range.clone());
        }
        let posed = inputs.read(self.pose, from)?;
        let first = self.mesh.vertices.len() as u32;
        self.mesh.vertices.extend(posed.vertices);
        self.mirrored.extend(posed.mirrored);
        let range = first..self.mesh.vertices.len() as u32;
        if is_shared {
            self.read.insert(inputs, range.clone());
        }
        Ok(range)
    }
}
