//! Meshes whose vertices lie in a client's memory.

use std::sync::{OnceLock, PoisonError};

use raycastd_backend::{Error, Faces as Given, Filling, Result};
use raycastd_gpu::{CommandList, Location, Span};
use raycastd_kernels::{FACE_BOUNDS, constants::FACES_PER_THREAD, params::FaceParams};
use raycastd_model::{Element, Preset, Role, geometry::check_faces, require};

use super::{
    shape::SharedShape,
    verdict::{Findings, Making},
};
use crate::{
    Geometry,
    build::{Builder, Faces, check_count, reshape},
    gather::{Check, Gatherer, Target},
    geometry::{BOUNDS_BYTES, Kind, Template},
    materials,
};

const VERTICES: Role = Role { name: "vertices", element: Element::Position };
const FACES: Role = Role { name: "faces", element: Element::Corners };

struct MeshTemplate {
    /// Each is below `vertex_count`.
    indices: Span,
    vertex_count: u32,
    preset: Preset,
    materials: OnceLock<Span>,
    shape: SharedShape,
}

pub(crate) fn template(
    mut gatherer: Gatherer,
    faces: Given,
    vertex_count: u32,
    preset: Preset,
) -> Result<Geometry> {
    let count = match faces {
        Given::Host(faces) => faces.len() as u64,
        Given::Shared(view) => view.check(FACES, view.memory.length)?,
    };
    check_count("faces", count, gatherer.gpu.capabilities.max_triangles)?;
    let mut list = CommandList::default();
    let indices = match faces {
        Given::Host(faces) => {
            check_faces(faces, vertex_count as usize)?;
            gatherer.gpu.upload(&mut list, faces)?
        }
        Given::Shared(view) => {
            let indices = gatherer.gpu.allocate(count * FACES.element.bytes(), Location::Device)?;
            let target = (Target::Corners(vertex_count), &indices);
            gatherer
                .gather((FACES, view), 0..count, target, [0.0; 3])?
                .record(gatherer.gpu, &mut list)?;
            indices
        }
    };
    Builder::new(gatherer.gpu, list, count as u32)?.submit()?.wait()?;
    gatherer.checks.iter().try_for_each(Check::verdict)?;
    let template = MeshTemplate {
        indices,
        vertex_count,
        preset,
        materials: OnceLock::new(),
        shape: SharedShape::default(),
    };
    Ok(Geometry::new(None, Kind::Template(Box::new(template)), 0))
}

impl Template for MeshTemplate {
    fn materials(&self) -> Option<&OnceLock<Span>> {
        Some(&self.materials)
    }

    fn fill(&self, mut gatherer: Gatherer, _: &[Geometry], filling: &Filling) -> Result<Geometry> {
        let &Filling::Mesh { vertices: ref view, origin } = filling else {
            return Err(Error::Invalid("template: a mesh's takes vertices".into()));
        };
        let (given, wanted) = (view.check(VERTICES, view.memory.length)?, self.vertex_count);
        require(
            given == wanted.into(),
            "vertices",
            format_args!("{given} for a mesh of {wanted}"),
        )?;
        let vertices = gatherer.gpu.array(wanted, VERTICES.element.bytes())?;
        let gather =
            gatherer.gather((VERTICES, view), 0..given, (Target::Vertices, &vertices), origin)?;
        let count = (self.indices.size() / FACES.element.bytes()) as u32;
        let faces = Faces { vertices, indices: self.indices.clone(), count, is_template: true };

        let Gatherer { gpu, checks, .. } = gatherer;
        let mut builder = Builder::new(gpu, CommandList::default(), count.max(wanted))?;
        builder.list.fill(&builder.survey, 0);
        gather.record(builder.gpu, &mut builder.list)?;
        let mut old = self.shape.lock().unwrap_or_else(PoisonError::into_inner);
        let (tree, extent, making) = if let Some(old) = old.as_mut() {
            let new = old.blank(builder.gpu)?;
            reshape(&mut builder, [&old.tree, &new], false, [&faces.vertices, &faces.indices])?;
            (Some(new.clone()), new.bounds(), Making::Refitted)
        } else {
            let extent = extent(&mut builder, &faces.vertices, wanted)?;
            let tree = faces.tree(&mut builder, self.preset, 0)?;
            if let Some((tree, given)) = tree.as_ref().zip(self.materials.get()) {
                require(given.size() == 4 * u64::from(count), "materials", "one for each face")?;
                materials::record(&mut builder, tree, given)?;
            }
            (tree, extent, Making::Built)
        };
        drop(old);
        let bounds =
            tree.as_ref().map_or(builder.survey.part(0, BOUNDS_BYTES), |tree| tree.bounds());
        let refitted = making != Making::Built;
        let kind = Kind::Mesh { face_count: count as usize, preset: self.preset, refitted };
        Findings { checks, bounds, extent, meshes: Vec::new(), shape: self.shape.clone(), making }
            .submit(builder, tree, kind)
    }
}

/// The bounds of all vertices, whether or not a face has them. The survey must be zeros.
fn extent(builder: &mut Builder, vertices: &Span, count: u32) -> Result<Span> {
    builder.pass(&FACE_BOUNDS, count.div_ceil(FACES_PER_THREAD), |access, survey| FaceParams {
        vertices: access.read(vertices),
        survey: access.write(survey),
        count,
        ..FaceParams::default()
    })?;
    let extent = builder.gpu.array(1, BOUNDS_BYTES)?;
    builder.list.copy(&builder.survey.part(0, BOUNDS_BYTES), &extent);
    Ok(extent)
}
