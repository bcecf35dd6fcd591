//! Makes a model of the meshes that a file places.

use glam::DAffine3;

use crate::budget::Budget;
use crate::error::Result;
use crate::material::Materials;
use crate::{Instance, Mesh, Model};

/// A mesh in world space. Unlike an instance it may have no faces, or be squashed flat.
pub(crate) struct Placement<'a> {
    pub mesh: usize,
    pub transform: DAffine3,
    pub name: &'a str,
}

impl Placement<'_> {
    /// The memory of a placement and of its instance, without the name.
    pub const BYTES: usize = size_of::<Self>() + size_of::<Instance>();
}

pub(crate) fn assemble(
    meshes: Vec<Mesh>,
    placements: &[Placement],
    materials: Materials,
    budget: &Budget,
) -> Result<Model> {
    for placed in placements.iter().filter(|placed| is_singular(placed.transform)) {
        budget.spend(1, meshes[placed.mesh].bytes())?;
    }
    let mut model = Model { material_names: materials.names, ..Model::default() };
    let keep = |mesh: Mesh| {
        (!mesh.faces.is_empty()).then(|| {
            model.meshes.push(mesh);
            model.meshes.len() - 1
        })
    };
    let numbers: Vec<_> = meshes.into_iter().map(keep).collect();
    for &Placement { mesh, mut transform, name } in placements {
        let Some(mut number) = numbers[mesh] else { continue };
        // An instance must be invertible, so a transform that squashes its mesh gets a flat copy.
        if is_singular(transform) {
            let mut copy = Mesh::default();
            copy.append(&model.meshes[number], transform);
            (number, transform) = (model.meshes.len(), DAffine3::IDENTITY);
            model.meshes.push(copy);
        }
        model.instances.push(Instance::new(number, transform, name.to_owned()));
    }
    Ok(model)
}

/// Whether the axes span no volume, to within the f32 rounding of a typical exporter.
fn is_singular(transform: DAffine3) -> bool {
    let [x, y, z] = [0, 1, 2].map(|axis| transform.matrix3.col(axis).normalize_or_zero());
    x.cross(y).dot(z).abs() < 1e-6
}
