//! A mesh or a scene to build from the daemon's arrays, on whichever thread.

use raycastd_backend::{Backend, Error};
use raycastd_model::{Preset, SceneFrame};

use crate::{link::Arrived, stop::Stop};

pub enum Build<B: Backend> {
    Mesh {
        vertices: Arrived,
        faces: Arrived,
        materials: Arrived,
        preset: Preset,
        base: Option<B::Geometry>,
    },
    Scene {
        meshes: Vec<B::Geometry>,
        instances: Arrived,
        worlds: Arrived,
        frame: SceneFrame,
    },
}

impl<B: Backend> Build<B> {
    /// Only the first attempt refits: if there is no room for both, the base can then go.
    pub fn attempt(&mut self, backend: &mut B) -> Result<B::Geometry, Stop> {
        Ok(match self {
            Self::Mesh { vertices, faces, materials, preset, base } => {
                let (vertices, faces) = (vertices.open()?, faces.open()?);
                let mesh = match base.take() {
                    Some(base) => backend.refit_mesh(&base, vertices.elements(), faces.elements()),
                    None => backend.build_mesh(vertices.elements(), faces.elements(), *preset),
                };
                with_materials(backend, mesh?, materials.open()?.elements())
            }
            Self::Scene { meshes, instances, worlds, frame } => {
                let (instances, worlds) = (instances.open()?, worlds.open()?);
                let placed = frame.place_all(instances.elements()).map_err(Into::into);
                placed.and_then(|placed| backend.build_scene(meshes, &placed, worlds.elements()))
            }
        }?)
    }
}

pub fn with_materials<B: Backend>(
    backend: &mut B,
    mesh: B::Geometry,
    materials: &[u32],
) -> Result<B::Geometry, Error> {
    if materials.is_empty() { Ok(mesh) } else { backend.with_materials(mesh, materials) }
}
