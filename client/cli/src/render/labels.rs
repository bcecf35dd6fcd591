//! The numbers that segmentation gives to the parts of a model.

use std::collections::HashMap;

use clap::ValueEnum;
use raycastd_client::Hits;
use raycastd_mesh::{Mesh, Model};

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Part {
    /// Each named object, and each placing of a mesh
    #[default]
    Object,
    /// Each material
    Material,
}

impl Part {
    /// For each ray that hit, its part's number and name. Parts count from 0 in the file's order,
    /// seen or not, so that every view of a model agrees.
    pub fn labels<'a>(self, file: &'a Model, hits: &Hits) -> Vec<(i32, &'a str)> {
        let objects: Vec<_> = file.meshes.iter().map(Objects::of).collect();
        let mut firsts = vec![0];
        for (number, instance) in file.instances.iter().enumerate() {
            let count = if instance.name.is_empty() { objects[instance.mesh].0.len() } else { 1 };
            firsts.push(firsts[number] + count);
        }
        let label = |(&number, &face): (&u32, &u32)| {
            // A miss has no instance.
            let instance = file.instances.get(number as usize)?;
            let (mesh, first) = (&file.meshes[instance.mesh], firsts[number as usize]);
            let (label, name) = match self {
                Self::Material => {
                    let material = mesh.materials[face as usize] as usize;
                    (material, file.material_names[material].as_str())
                }
                Self::Object if !instance.name.is_empty() => (first, instance.name.as_str()),
                Self::Object => {
                    let name = name_of(mesh, face);
                    (first + objects[instance.mesh].0[name], name)
                }
            };
            Some((label as i32, name))
        };
        hits.instance.iter().zip(&hits.primitive).filter_map(label).collect()
    }
}

/// The number of each distinct name in a mesh. Faces in no object share the name "".
struct Objects<'a>(HashMap<&'a str, usize>);

impl<'a> Objects<'a> {
    fn of(mesh: &'a Mesh) -> Self {
        // The name can change only where an object starts or ends.
        let edges = mesh.objects.iter().flat_map(|object| [object.faces.start, object.faces.end]);
        let mut numbers = HashMap::new();
        for face in [0].into_iter().chain(edges).filter(|&face| (face as usize) < mesh.faces.len())
        {
            let next = numbers.len();
            numbers.entry(name_of(mesh, face)).or_insert(next);
        }
        Self(numbers)
    }
}

fn name_of(mesh: &Mesh, face: u32) -> &str {
    mesh.object_of(face).map_or("", |object| &object.name)
}
