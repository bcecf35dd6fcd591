//! Meshes, and models that place them.

use std::ops::Range;

use glam::{DAffine3, DMat4};

use crate::error::{Result, cause};
use crate::material::Materials;

/// Triangles in the file's order, on vertices with the file's numbers (from 0).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Mesh {
    pub vertices: Vec<[f64; 3]>,
    pub faces: Vec<[u32; 3]>,
    /// For each face, the number (from 0) of the polygon that it was cut from.
    pub polygons: Vec<u32>,
    /// The named runs of faces, in order. Faces that the file gives no name are in none.
    pub objects: Vec<Object>,
    /// For each face, an index into the [`Model::material_names`] of the model that it came from.
    pub materials: Vec<u32>,
}

/// A named run of faces.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Object {
    pub name: String,
    pub faces: Range<u32>,
}

/// One placing of a mesh.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Instance {
    /// An index into [`Model::meshes`].
    pub mesh: usize,
    /// Row-major and invertible.
    pub transform: [[f64; 4]; 3],
    /// That of its node, else of its mesh, else of the nearest named node above it; or empty.
    pub name: String,
}

/// What a file holds. OBJ, PLY, STL and OFF files give one mesh, placed once where it is.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Model {
    pub meshes: Vec<Mesh>,
    pub instances: Vec<Instance>,
    /// The distinct names of the faces' materials, in the order of first use. Faces that the file
    /// gives no material have the one named "".
    pub material_names: Vec<String>,
}

impl Mesh {
    pub(crate) const VERTEX_BYTES: usize = size_of::<[f64; 3]>();
    /// The corners, the polygon and the material.
    pub(crate) const FACE_BYTES: usize = size_of::<[u32; 5]>();

    /// A mesh with no names, in which each face is its own polygon and has material 0.
    pub fn new(vertices: Vec<[f64; 3]>, faces: Vec<[u32; 3]>) -> Self {
        let polygons = (0..).take(faces.len()).collect();
        Self { materials: vec![0; faces.len()], vertices, faces, polygons, objects: Vec::new() }
    }

    /// The named object that holds a face.
    pub fn object_of(&self, face: u32) -> Option<&Object> {
        let index = self.objects.partition_point(|object| object.faces.end <= face);
        self.objects.get(index).filter(|object| object.faces.contains(&face))
    }

    /// Gives `name` to the faces from `first` to the last so far.
    pub(crate) fn name_faces(&mut self, first: usize, name: &str) {
        let name = short_name(name);
        if first < self.faces.len() && !name.is_empty() {
            let faces = first as u32..self.faces.len() as u32;
            self.objects.push(Object { name: name.to_owned(), faces });
        }
    }

    /// Replaces the last objects with one, unless `name` is empty.
    fn rename(&mut self, first_face: usize, first_object: usize, name: &str) {
        if !name.is_empty() {
            self.objects.truncate(first_object);
            self.name_faces(first_face, name);
        }
    }

    /// Gives a material to the faces at the end that have none yet.
    pub(crate) fn set_material(&mut self, name: &str, materials: &mut Materials) {
        if self.materials.len() < self.faces.len() {
            self.materials.resize(self.faces.len(), materials.number(short_name(name)));
        }
    }

    /// About how much memory a copy takes.
    pub(crate) fn bytes(&self) -> usize {
        let names: usize = self.objects.iter().map(|object| object.name.len()).sum();
        Self::VERTEX_BYTES * self.vertices.len() + Self::FACE_BYTES * self.faces.len() + names
    }

    pub(crate) fn polygon_count(&self) -> u32 {
        self.polygons.last().map_or(0, |last| last + 1)
    }

    /// Appends a moved copy of `other`. A mirror swaps two corners, which keeps the front in front.
    pub(crate) fn append(&mut self, other: &Mesh, transform: DAffine3) {
        let (first_vertex, first_face) = (self.vertices.len() as u32, self.faces.len() as u32);
        let first_polygon = self.polygon_count();
        let order = if transform.matrix3.determinant() < 0.0 { [0, 2, 1] } else { [0, 1, 2] };
        let moved = |&vertex: &[f64; 3]| transform.transform_point3(vertex.into()).to_array();
        self.vertices.extend(other.vertices.iter().map(moved));
        self.faces.extend(other.faces.iter().map(|face| order.map(|i| face[i] + first_vertex)));
        self.polygons.extend(other.polygons.iter().map(|polygon| polygon + first_polygon));
        self.materials.extend(&other.materials);
        // A program that edits the faces need not keep up their materials.
        self.materials.resize(self.faces.len(), 0);
        self.objects.extend(other.objects.iter().map(|Object { name, faces }| Object {
            name: name.clone(),
            faces: faces.start + first_face..faces.end + first_face,
        }));
    }
}

impl Instance {
    pub(crate) fn new(mesh: usize, transform: DAffine3, name: String) -> Self {
        let matrix = DMat4::from(transform);
        Self { mesh, transform: [0, 1, 2].map(|row| matrix.row(row).to_array()), name }
    }

    pub(crate) fn affine(&self) -> DAffine3 {
        DAffine3::from_cols_array_2d(&[0, 1, 2, 3].map(|i| self.transform.map(|row| row[i])))
    }
}

impl Model {
    /// A model of a format that has no materials.
    pub(crate) fn of(mut mesh: Mesh) -> Self {
        let mut materials = Materials::default();
        mesh.materials.clear();
        mesh.set_material("", &mut materials);
        Self::with_materials(mesh, materials)
    }

    pub(crate) fn with_materials(mesh: Mesh, materials: Materials) -> Self {
        let instance = Instance::new(0, DAffine3::IDENTITY, String::new());
        Self { meshes: vec![mesh], instances: vec![instance], material_names: materials.names }
    }

    /// Whether the model is one mesh, placed once where it is, and so needs no scene.
    pub fn is_single_mesh(&self) -> bool {
        self.meshes.len() == 1
            && matches!(&self.instances[..], [only] if only.affine() == DAffine3::IDENTITY)
    }

    /// One mesh in world space with the faces of each instance in turn, under the instance's name
    /// if it has one. Faces keep their material numbers, so take [`Self::material_names`] first.
    /// Fails if the result is too large for 32-bit indices or for memory.
    pub fn flatten(mut self) -> Result<Mesh> {
        if self.is_single_mesh() {
            let mut mesh = self.meshes.swap_remove(0);
            mesh.rename(0, 0, &self.instances[0].name);
            return Ok(mesh);
        }
        let placed = || self.instances.iter().map(|instance| &self.meshes[instance.mesh]);
        let vertex_count: usize = placed().map(|mesh| mesh.vertices.len()).sum();
        let face_count: usize = placed().map(|mesh| mesh.faces.len()).sum();
        let mut flat = Mesh::default();
        if u32::try_from(vertex_count.max(face_count)).is_err()
            || flat.vertices.try_reserve_exact(vertex_count).is_err()
            || flat.faces.try_reserve_exact(face_count).is_err()
            || flat.polygons.try_reserve_exact(face_count).is_err()
            || flat.materials.try_reserve_exact(face_count).is_err()
        {
            return Err(cause!(
                "{face_count} triangles on {vertex_count} vertices are too many for one mesh"
            ));
        }
        for instance in &self.instances {
            let (first_face, first_object) = (flat.faces.len(), flat.objects.len());
            flat.append(&self.meshes[instance.mesh], instance.affine());
            flat.rename(first_face, first_object, &instance.name);
        }
        Ok(flat)
    }
}

/// A name is copied for each run of faces, instance and hit, so its length needs a limit. It also
/// ends at a zero byte, with which some exporters fill a field of fixed width.
pub(crate) fn short_name(name: &str) -> &str {
    const MAX_BYTES: usize = 1024;
    let cut = (0..=MAX_BYTES).rev().find_map(|end| name.get(..end.min(name.len())));
    cut.and_then(|name| name.split('\0').next()).unwrap_or_default()
}

pub(crate) fn finite(vertex: [f64; 3]) -> Result<[f64; 3]> {
    if vertex.iter().all(|coordinate| coordinate.is_finite()) {
        Ok(vertex)
    } else {
        Err(cause!("the vertex {vertex:?} is not finite"))
    }
}

pub(crate) fn vertex_number(corner: f64, count: usize) -> Result<u32> {
    let is_valid = f64::from(corner as u32) == corner && (corner as usize) < count;
    let error = || cause!("there is no vertex {corner} among {count}, which count from 0");
    is_valid.then_some(corner as u32).ok_or_else(error)
}
