//! 3MF, with objects in other parts as the production extension allows: each mesh that the build
//! leads to becomes an instance.
//!
//! The `zip` and `quick-xml` crates do the parsing. The 3MF crates unpack without a limit, and
//! either miss the other parts that slicers write, round to f32, or read a bad number as 0.

mod document;
mod package;
mod xml;

use std::collections::HashMap;

use glam::DAffine3;

use crate::budget::Budget;
use crate::error::{Result, cause};
use crate::material::Materials;
use crate::placement::{self, Placement};
use crate::source::Source;
use crate::{Mesh, Model};
use document::{Document, Object, ObjectId, Reference};
use package::Package;

/// Deeper components are taken for an object that holds itself.
const MAX_DEPTH: usize = 100;

pub(crate) fn read(source: &Source) -> Result<Model> {
    let budget = &Budget::new(source.stored_bytes);
    let document = Document::read(&mut Package::open(&source.bytes, budget)?, budget)?;
    if document.build.is_empty() {
        return Err(cause!("no faces: its <build> has no items"));
    }
    // Components of components multiply, so they are paid for before any is placed.
    walk(&document, |_, _, _, name| budget.spend(1, Placement::BYTES + name.len()))?;

    let (mut meshes, mut placements) = (Vec::new(), Vec::new());
    let (mut numbers, mut materials) = (HashMap::new(), Materials::default());
    walk(&document, |id, object, transform, name| {
        if !object.is_hidden && !object.mesh.faces.is_empty() {
            let mesh = *numbers.entry(id).or_insert_with(|| {
                meshes.push(mesh_of(object, &document.materials, &mut materials));
                meshes.len() - 1
            });
            placements.push(Placement { mesh, transform, name });
        }
        Ok(())
    })?;
    placement::assemble(meshes, &placements, materials, budget)
}

/// Visits the build depth first, with each object's transform to world space and its name, or that
/// of the nearest named object above it.
fn walk<'a>(
    document: &'a Document,
    mut visit: impl FnMut(ObjectId, &'a Object, DAffine3, &'a str) -> Result<()>,
) -> Result<()> {
    let mut path = vec![(document.build.iter(), DAffine3::IDENTITY, "")];
    while let Some((references, parent, inherited)) = path.last_mut() {
        let Some(&Reference { object: id @ (_, number), transform }) = references.next() else {
            path.pop();
            continue;
        };
        let object =
            document.objects.get(&id).ok_or_else(|| cause!("there is no object {number}"))?;
        let world = *parent * transform;
        let name = if object.name.is_empty() { *inherited } else { &object.name };
        if !world.is_finite() {
            return Err(cause!("object {number}: its transform is not finite"));
        } else if path.len() > MAX_DEPTH {
            return Err(cause!(
                "object {number}: it holds itself, or lies over {MAX_DEPTH} components deep"
            ));
        }
        visit(id, object, world, name)?;
        path.push((object.components.iter(), world, name));
    }
    Ok(())
}

fn mesh_of(object: &Object, declared: &Materials, used: &mut Materials) -> Mesh {
    let mut mesh = object.mesh.clone();
    for run in mesh.materials.chunk_by_mut(u32::eq) {
        run.fill(used.number(&declared.names[run[0] as usize]));
    }
    mesh.name_faces(0, &object.name);
    mesh
}
