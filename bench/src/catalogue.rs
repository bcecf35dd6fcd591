//! The scenes that have names, and mesh files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use glam::{DVec3, Vec3};

use crate::scene::{Mesh, Scene};

/// Reads each scene once.
pub struct Catalogue {
    folder: Option<PathBuf>,
    scenes: HashMap<String, Arc<Scene>>,
}

impl Catalogue {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, scenes: HashMap::new() }
    }

    /// The scene with this name, or else the mesh file at this path.
    pub fn get(&mut self, name: &str) -> Result<Arc<Scene>> {
        if !self.scenes.contains_key(name) {
            let scene = self.make(name)?;
            self.scenes.insert(name.into(), scene.into());
        }
        Ok(self.scenes[name].clone())
    }

    fn make(&mut self, name: &str) -> Result<Scene> {
        let interior = |mesh, eye: [f32; 3], target: [f32; 3]| Scene {
            eye: Vec3::from(eye),
            target: Vec3::from(target),
            ..Scene::new(name, mesh)
        };
        Ok(match name {
            "sponza" => interior(self.stock(name)?, [-7.5, 1.5, -0.25], [9.0, 3.0, -0.25]),
            "sibenik" => interior(self.stock(name)?, [-6.0, 3.0, 0.25], [24.0, 6.0, 0.25]),
            "bunny" | "fandisk" | "spot" => Scene::new(name, self.stock(name)?),
            "dragon" => Scene::new(name, self.stock("dragon_871k")?),
            "dragon_x12" => {
                let dragon = &self.get("dragon")?.mesh;
                Scene::new(name, dragon.tiled(12 * dragon.faces.len(), 3))
            }
            "vast" => self.get("dragon")?.in_a_void(name),
            _ => {
                let path = Path::new(name);
                ensure!(path.exists(), "{name} is neither a file nor a scene that --help lists");
                let file = raycastd_mesh::read_mesh(path)?;
                // Centred, so that map coordinates survive f32.
                let [min, max] = file.summary().bounds.map(DVec3::from);
                let label = path.file_name().unwrap_or_default().to_string_lossy();
                Scene::new(&label, narrow(file, min.midpoint(max)))
            }
        })
    }

    fn stock(&self, stem: &str) -> Result<Mesh> {
        let folder = self.folder.as_deref().with_context(|| {
            format!("give the folder of {stem}.obj in --data or RAYCASTD_TEST_DATA")
        })?;
        let path = [folder.join("scenes"), folder.into()]
            .iter()
            .flat_map(|folder| ["obj", "obj.xz"].map(|end| folder.join(stem).with_extension(end)))
            .find(|path| path.exists())
            .with_context(|| format!("no {stem}.obj or {stem}.obj.xz in {}", folder.display()))?;
        Ok(narrow(raycastd_mesh::read_mesh(path)?, DVec3::ZERO))
    }
}

fn narrow(file: raycastd_mesh::Mesh, origin: DVec3) -> Mesh {
    let relative = |&vertex| (DVec3::from(vertex) - origin).as_vec3().to_array();
    Mesh { vertices: file.vertices.iter().map(relative).collect(), faces: file.faces }
}
