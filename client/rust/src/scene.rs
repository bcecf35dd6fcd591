//! Scenes.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use raycastd_model::{
    self as model, IDENTITY, NO_ID, Placement, Transform, Which,
    geometry::{Bounds, invert},
};

use crate::{
    Build, Call, Client, Column, Error, Geometry, Mesh, Result, detail,
    geometry::{close, is_geometry},
    net::{Content, SceneData, Shape},
};

/// A mesh placed in a scene.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Instance {
    pub mesh: Mesh,
    /// From the mesh's world space to the scene's; invertible.
    pub transform: Transform,
    /// A query sees the instance if its own mask shares a bit with this.
    pub mask: u32,
    /// Only rays of this world, and rays of none, see the instance. With `None`, all do.
    pub world: Option<u32>,
}

impl Instance {
    /// An instance that every query sees.
    pub fn new(mesh: &Mesh, transform: Transform) -> Self {
        Self { mesh: mesh.clone(), transform, mask: u32::MAX, world: None }
    }

    /// Sets the mask.
    pub fn mask(self, mask: u32) -> Self {
        Self { mask, ..self }
    }

    /// Sets the world.
    pub fn world(self, world: u32) -> Self {
        Self { world: Some(world), ..self }
    }
}

/// An instance of one mesh for each of some transforms, which may lie in device memory. There they
/// must keep their content for as long as the scene or a refit of it lives.
#[derive(Clone, Debug)]
pub struct Instances<'a> {
    mesh: &'a Mesh,
    transforms: Column<'a, Transform>,
    masks: Column<'a, u32>,
    worlds: Column<'a, u32>,
}

impl<'a> Instances<'a> {
    /// Instances that every query sees.
    pub fn new(mesh: &'a Mesh, transforms: impl Into<Column<'a, Transform>>) -> Self {
        Self { mesh, transforms: transforms.into(), masks: u32::MAX.into(), worlds: NO_ID.into() }
    }

    /// Sets their masks, from the host's memory.
    pub fn masks(self, masks: impl Into<Column<'a, u32>>) -> Self {
        Self { masks: masks.into(), ..self }
    }

    /// Sets their worlds, from the host's memory. [`NO_ID`] stands for none.
    pub fn worlds(self, worlds: impl Into<Column<'a, u32>>) -> Self {
        Self { worlds: worlds.into(), ..self }
    }
}

/// A scene as the daemon takes it.
#[doc(hidden)]
#[derive(Default)]
pub struct SceneParts {
    pub meshes: Vec<Mesh>,
    pub instances: Vec<model::Instance>,
    pub worlds: Vec<u32>,
    /// Transforms in device memory, each for a run of instances from this one.
    pub runs: Vec<(u32, Column<'static, Transform>)>,
}

impl SceneParts {
    /// The number of `mesh`, which is added unless it is among the `numbered`.
    fn number<'a>(&mut self, mesh: &'a Mesh, numbered: &mut HashMap<&'a str, u32>) -> u32 {
        *numbered.entry(mesh.id()).or_insert_with(|| {
            self.meshes.push(mesh.clone());
            self.meshes.len() as u32 - 1
        })
    }
}

/// A list of instances. To move them, [`refit`](Self::refit) it; that sends no mesh again.
#[derive(Clone)]
pub struct Scene {
    geometry: Geometry,
    pub(crate) meshes: Arc<[Mesh]>,
    instances: Arc<OnceLock<Vec<Instance>>>,
}

is_geometry!(Scene);

impl Scene {
    pub(crate) fn new(geometry: Geometry, meshes: Arc<[Mesh]>) -> Self {
        Self { geometry, meshes, instances: Arc::default() }
    }

    pub(crate) fn data(&self) -> &SceneData {
        let Shape::Scene(data) = &self.content().shape else {
            unreachable!("a scene has a scene's shape")
        };
        data
    }

    /// The instances, numbered as in query results. Transforms in device memory do not show here.
    pub fn instances(&self) -> &[Instance] {
        self.instances.get_or_init(|| {
            let SceneData { instances, worlds, .. } = self.data();
            let instance = |(index, &model::Instance { transform, mesh, mask }): (usize, _)| {
                let world = worlds.get(index).copied().filter(|&world| world != NO_ID);
                Instance { mesh: self.meshes[mesh as usize].clone(), transform, mask, world }
            };
            instances.iter().enumerate().map(instance).collect()
        })
    }

    /// As [`instances`](Self::instances), packed.
    #[doc(hidden)]
    pub fn packed(&self) -> &[model::Instance] {
        &self.data().instances
    }

    /// Drops this handle, and waits until the daemon has been told of what that releases.
    pub fn close(self) -> Call<'static, ()> {
        close(self)
    }
}

impl Client {
    /// Uploads a scene. Meshes that another client made are uploaded here too.
    pub fn scene<'a>(&'a self, instances: &'a [Instance]) -> Call<'a, Scene> {
        self.scene_with(instances, Build::default())
    }

    /// As [`scene`](Self::scene), with other settings.
    pub fn scene_with<'a>(&'a self, instances: &'a [Instance], build: Build) -> Call<'a, Scene> {
        Call::new(move |_| {
            let (mut parts, mut numbered) = (SceneParts::default(), HashMap::new());
            for &Instance { ref mesh, transform, mask, world } in instances {
                let mesh = parts.number(mesh, &mut numbered);
                parts.instances.push(model::Instance { transform, mesh, mask });
                parts.worlds.push(world.unwrap_or(NO_ID));
            }
            self.scene_from(parts, build).into_future()
        })
    }

    /// A scene from arrays of transforms. Their instances are numbered in turn.
    pub fn scene_of<'a>(&'a self, groups: &'a [Instances<'a>], build: Build) -> Call<'a, Scene> {
        Call::new(move |_| async move {
            let (mut parts, mut numbered) = (SceneParts::default(), HashMap::new());
            for Instances { mesh, transforms, masks, worlds } in groups {
                let (mesh, count) =
                    (parts.number(mesh, &mut numbered), transforms.length() as usize);
                if !transforms.parts.is_empty() {
                    parts.runs.push((
                        parts.instances.len() as u32,
                        Column::on_device(transforms.parts.clone()),
                    ));
                }
                for (index, mask) in masks.spread("masks", count)?.enumerate() {
                    let transform = transforms.elements.get(index).copied().unwrap_or(IDENTITY);
                    parts.instances.push(model::Instance { transform, mesh, mask });
                }
                parts.worlds.extend(worlds.spread("worlds", count)?);
            }
            self.scene_from(parts, build).await
        })
    }

    #[doc(hidden)]
    pub fn scene_from(&self, parts: SceneParts, build: Build) -> Call<'_, Scene> {
        Call::new(move |_| async move {
            let SceneParts { meshes, instances, mut worlds, runs } = parts;
            if worlds.iter().all(|&world| world == NO_ID) {
                worlds.clear();
            }
            let run = |(first, transforms): (_, Column<_>)| Placement {
                transforms: transforms.views(),
                which: Which::Run { first, step: 1 },
            };
            let data = SceneData {
                meshes: meshes.iter().map(|mesh| mesh.content().clone()).collect(),
                instances: Arc::new(instances),
                worlds: Arc::new(worlds),
                hides_invalid: build.hides_invalid,
                placements: runs.into_iter().map(run).collect(),
                ..SceneData::default()
            };
            Ok(Scene::new(upload(self, data, build).await?, meshes.into()))
        })
    }
}

pub(crate) async fn upload(client: &Client, data: SceneData, build: Build) -> Result<Geometry> {
    if data.hides_invalid || !data.worlds.is_empty() {
        client.session().require_worlds("worlds and hidden instances").await?;
    }
    if let Some(index) =
        data.instances.iter().position(|one| one.mesh as usize >= data.meshes.len())
    {
        return Err(Error::Invalid(format!("instances[{index}] has no mesh")));
    }
    let mut content = Content::new(Shape::Scene(data.clone()), [0.0; 3], None);
    // Only the device knows the bounds of shared geometry.
    let known = if content.is_shared { &[] } else { &data.instances[..] };
    let seen = known.iter().filter(|one| !data.hides_invalid || invert(&one.transform).is_ok());
    let seen = seen.map(|one| (&data.meshes[one.mesh as usize], &one.transform));
    content.origin = build.origin_of(|| {
        let boxes = seen.clone().filter_map(|(mesh, place)| Some(mesh.bounds?.transformed(place)));
        let details = seen.map(|(mesh, place)| (mesh.detail(), place));
        detail::scene_origin(boxes.reduce(Bounds::union), known.len(), details)
    })?;
    Geometry::upload(client, content, None, build.origin.is_none()).await
}
