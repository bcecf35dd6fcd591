//! Handles of meshes and scenes.

use std::{collections::HashMap, fmt, ops::Deref, sync::Arc};

use raycastd_model::{Preset, Transform, geometry::Bounds};

use crate::{
    Call, Client, Error, Real, Result,
    call::on_runtime,
    net::{self, Content, MeshData, SceneData, Shape},
    origin,
};

/// Settings of a new mesh or scene.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Build {
    origin: Option<[f64; 3]>,
    preset: Preset,
}

impl Build {
    /// Sets the point that coordinates are made relative to before they are rounded to f32. By
    /// default it is chosen from the bounds; setting it keeps a moving scene's steady.
    pub fn origin(self, origin: [f64; 3]) -> Self {
        Self { origin: Some(origin), ..self }
    }

    /// Sets how a mesh's tree is built.
    pub fn preset(self, preset: Preset) -> Self {
        Self { preset, ..self }
    }

    fn origin_of(&self, bounds: impl FnOnce() -> Option<Bounds>) -> Result<[f64; 3]> {
        match self.origin {
            Some(origin) if origin.iter().all(|value| value.is_finite()) => Ok(origin),
            Some(origin) => Err(Error::Invalid(format!("the origin {origin:?} is not finite"))),
            None => Ok(origin::choose(bounds())),
        }
    }
}

/// What a [`Mesh`] and a [`Scene`] have in common: the queries.
///
/// A handle keeps its geometry, and uploads it again to a daemon that lacks it. The daemon's copy
/// is released when the last clone is dropped.
#[derive(Clone)]
pub struct Geometry(Arc<Handle>);

struct Handle {
    client: Client,
    content: Arc<Content>,
}

impl Geometry {
    async fn upload(
        client: &Client,
        shape: Shape,
        origin: [f64; 3],
        refit_of: Option<String>,
    ) -> Result<Self> {
        let session = client.session();
        let content =
            on_runtime(session.pool.home, net::upload(session.clone(), shape, origin, refit_of))
                .await?;
        session.holds.add(&content.id);
        Ok(Self(Arc::new(Handle { client: client.clone(), content: Arc::new(content) })))
    }

    /// The daemon's name for this content.
    pub fn id(&self) -> &str {
        &self.0.content.id
    }

    /// The point in world space that the daemon's f32 coordinates are relative to.
    pub fn origin(&self) -> [f64; 3] {
        self.0.content.origin
    }

    /// The lowest and highest corner in world space, or `None` if there are no triangles.
    pub fn bounds(&self) -> Option<[[f64; 3]; 2]> {
        self.0.content.bounds.map(|Bounds { min, max }| [min, max])
    }

    /// The triangles, summed over instances.
    pub fn triangle_count(&self) -> u64 {
        self.0.content.triangle_count
    }

    /// The client that made this handle.
    pub fn client(&self) -> &Client {
        &self.0.client
    }

    pub(crate) fn content(&self) -> &Arc<Content> {
        &self.0.content
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(session) = self.client.existing_session() {
            session.holds.remove(&self.content.id);
        }
    }
}

impl fmt::Debug for Geometry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Geometry");
        fields.field("id", &self.id()).field("triangle_count", &self.triangle_count()).finish()
    }
}

/// Drops `handle`, and waits for the releases that this causes.
fn close<'a>(handle: impl Deref<Target = Geometry> + Send + 'a) -> Call<'a, ()> {
    Call::new(|_| async {
        let client = handle.client().clone();
        drop(handle);
        if let Some(session) = client.existing_session() {
            on_runtime(session.pool.home, session.holds.clone().send_releases()).await;
        }
        Ok(())
    })
}

/// Vertices and faces. It can be queried like a scene.
#[derive(Clone)]
pub struct Mesh {
    geometry: Geometry,
    data: MeshData,
    build: Build,
}

impl Mesh {
    async fn upload<R: Real>(
        client: &Client,
        vertices: &[[R; 3]],
        faces: Arc<Vec<[u32; 3]>>,
        build: Build,
        refit_of: Option<String>,
    ) -> Result<Self> {
        let origin =
            build.origin_of(|| Bounds::of(vertices.iter().map(|vertex| vertex.map(Into::into))))?;
        let vertices = vertices.iter().map(|&vertex| origin::relative(vertex, origin)).collect();
        let data = MeshData { vertices: Arc::new(vertices), faces, preset: build.preset };
        let geometry =
            Geometry::upload(client, Shape::Mesh(data.clone()), origin, refit_of).await?;
        Ok(Self { geometry, data, build })
    }

    /// A new mesh with the same faces and settings and these vertices, which are all that is sent.
    pub fn refit<'a, R: Real>(&'a self, vertices: &'a [[R; 3]]) -> Call<'a, Self> {
        Call::new(move |_| async move {
            let (count, wanted) = (vertices.len(), self.data.vertices.len());
            if count != wanted {
                return Err(Error::Invalid(format!(
                    "refit got {count} vertices for a mesh of {wanted}"
                )));
            }
            let base = Some(self.id().to_owned());
            Self::upload(self.client(), vertices, self.data.faces.clone(), self.build, base).await
        })
    }

    /// The vertices as they are traced: relative to the [`origin`](Geometry::origin).
    pub fn relative_vertices(&self) -> &[[f32; 3]] {
        &self.data.vertices
    }

    /// The vertices as they are traced, in world space.
    pub fn vertices(&self) -> Vec<[f64; 3]> {
        self.data.vertices.iter().map(|&vertex| origin::absolute(vertex, self.origin())).collect()
    }

    /// The faces as uploaded.
    pub fn faces(&self) -> &[[u32; 3]] {
        &self.data.faces
    }

    /// Each face's unit normal, or zero if it has no area.
    pub fn face_normals(&self) -> Vec<[f32; 3]> {
        let corner = |index: u32| glam::Vec3::from(self.data.vertices[index as usize]).as_dvec3();
        let normal = |[a, b, c]: [glam::DVec3; 3]| (b - a).cross(c - a).normalize_or_zero();
        self.faces().iter().map(|face| normal(face.map(corner)).as_vec3().into()).collect()
    }

    /// Drops this handle and, if it was the last, waits until the daemon has been told.
    pub fn close(self) -> Call<'static, ()> {
        close(self)
    }
}

/// A mesh placed in a scene.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Instance {
    pub mesh: Mesh,
    /// From the mesh's world space to the scene's; invertible.
    pub transform: Transform,
    /// A query sees the instance if its own mask shares a bit with this.
    pub mask: u32,
}

impl Instance {
    /// An instance that every query sees.
    pub fn new(mesh: &Mesh, transform: Transform) -> Self {
        Self { mesh: mesh.clone(), transform, mask: u32::MAX }
    }

    /// Sets the mask.
    pub fn mask(self, mask: u32) -> Self {
        Self { mask, ..self }
    }

    /// In the scene's space.
    fn bounds(&self) -> Option<Bounds> {
        self.mesh.content().bounds.map(|bounds| bounds.transformed(&self.transform))
    }
}

/// A list of instances. To move one, make a new scene; that sends no mesh again.
#[derive(Clone)]
pub struct Scene {
    geometry: Geometry,
    instances: Arc<[Instance]>,
}

impl Scene {
    /// The instances, numbered as in query results.
    pub fn instances(&self) -> &[Instance] {
        &self.instances
    }

    /// Drops this handle, and waits until the daemon has been told of what that releases.
    pub fn close(self) -> Call<'static, ()> {
        close(self)
    }
}

impl Client {
    /// Uploads a mesh of f32 or f64 vertices, and returns once its tree is built.
    pub fn mesh<'a, R: Real>(
        &'a self,
        vertices: &'a [[R; 3]],
        faces: &'a [[u32; 3]],
    ) -> Call<'a, Mesh> {
        self.mesh_with(vertices, faces, Build::default())
    }

    /// As [`mesh`](Self::mesh), with an origin or a preset.
    pub fn mesh_with<'a, R: Real>(
        &'a self,
        vertices: &'a [[R; 3]],
        faces: &'a [[u32; 3]],
        build: Build,
    ) -> Call<'a, Mesh> {
        Call::new(move |_| Mesh::upload(self, vertices, Arc::new(faces.to_vec()), build, None))
    }

    /// Uploads a scene. Meshes that another client made are uploaded here too.
    pub fn scene<'a>(&'a self, instances: &'a [Instance]) -> Call<'a, Scene> {
        self.scene_with(instances, Build::default())
    }

    /// As [`scene`](Self::scene), with an origin.
    pub fn scene_with<'a>(&'a self, instances: &'a [Instance], build: Build) -> Call<'a, Scene> {
        Call::new(move |_| async move {
            let origin = build.origin_of(|| {
                instances.iter().filter_map(Instance::bounds).reduce(Bounds::union)
            })?;
            let geometry =
                Geometry::upload(self, Shape::Scene(pack(instances)), origin, None).await?;
            Ok(Scene { geometry, instances: instances.into() })
        })
    }
}

fn pack(instances: &[Instance]) -> SceneData {
    let mut meshes = Vec::new();
    let mut numbers = HashMap::new();
    let packed = instances.iter().map(|Instance { mesh, transform, mask }| {
        let number = numbers.entry(mesh.id()).or_insert_with(|| {
            meshes.push(mesh.content().clone());
            meshes.len() as u32 - 1
        });
        raycastd_model::Instance { transform: *transform, mesh: *number, mask: *mask }
    });
    SceneData { instances: Arc::new(packed.collect()), meshes }
}

macro_rules! is_geometry {
    ($handle:ident) => {
        impl Deref for $handle {
            type Target = Geometry;

            fn deref(&self) -> &Geometry {
                &self.geometry
            }
        }

        impl fmt::Debug for $handle {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.debug_tuple(stringify!($handle)).field(&self.geometry).finish()
            }
        }
    };
}

is_geometry!(Mesh);
is_geometry!(Scene);
