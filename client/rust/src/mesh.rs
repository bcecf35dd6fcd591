//! Meshes.

use std::sync::Arc;

use raycastd_model::{Element, topology::Topology};

use crate::{
    Bounces, Build, Call, Check, Client, Column, Deposit, DeviceArray, Error, Geometry, Rays, Real,
    Result, detail,
    geometry::{close, is_geometry},
    net::{Content, MeshData, Shape},
    origin,
};

/// Their view factors take 2 GiB.
const MAX_GROUPS: usize = 1 << 14;

/// Vertices and faces. It can be queried like a scene.
///
/// Vertices and faces that lie in device memory are not among those that its methods return.
#[derive(Clone)]
pub struct Mesh {
    geometry: Geometry,
    build: Build,
}

impl Mesh {
    fn data(&self) -> &MeshData {
        let Shape::Mesh(data) = &self.content().shape else {
            unreachable!("a mesh has a mesh's shape")
        };
        data
    }

    async fn upload<R: Real>(
        client: &Client,
        vertices: &[[R; 3]],
        (faces, materials): (Arc<Vec<[u32; 3]>>, Arc<Vec<u32>>),
        build: Build,
        refit_of: Option<String>,
    ) -> Result<Self> {
        let origin = build.origin_of(|| detail::mesh_origin(vertices, &faces))?;
        let vertices = vertices.iter().map(|&vertex| origin::relative(vertex, origin)).collect();
        let data = MeshData {
            vertices: Arc::new(vertices),
            faces,
            materials,
            preset: build.preset,
            ..MeshData::default()
        };
        let content = Content::new(Shape::Mesh(data), origin, None);
        let geometry = Geometry::upload(client, content, refit_of, false).await?;
        Ok(Self { geometry, build })
    }

    /// A new mesh with the same faces and settings and these vertices, which are all that is sent.
    pub fn refit<'a, R: Real>(&'a self, vertices: &'a [[R; 3]]) -> Call<'a, Self> {
        Call::new(move |_| async move {
            self.check_count(vertices.len() as u64)?;
            if self.data().face_view.is_some() {
                return Err(Error::Invalid(
                    "the faces are in device memory, so the vertices must be".into(),
                ));
            }
            let base = (!self.content().is_shared).then(|| self.id().to_owned());
            Self::upload(
                self.client(),
                vertices,
                (self.data().faces.clone(), self.data().materials.clone()),
                self.build,
                base,
            )
            .await
        })
    }

    /// As [`refit`](Self::refit), from device memory, which must keep its content while the new
    /// mesh lives. The mesh keeps this one's origin. It is built with its first query, which
    /// reports any vertex that is not finite.
    pub fn refit_on_device(&self, vertices: &DeviceArray) -> Result<Self> {
        self.check_count(vertices.view().length(Element::Position))?;
        let vertex_view = Some(vertices.view().clone());
        let data = MeshData { vertices: Arc::default(), vertex_view, ..self.data().clone() };
        let geometry = self.refitted(Shape::Mesh(data), self.triangle_count());
        Ok(Self { geometry, build: self.build })
    }

    fn check_count(&self, count: u64) -> Result<()> {
        let wanted = self.data().vertex_count();
        let problem = || format!("refit got {count} vertices for a mesh of {wanted}");
        (count == wanted).then_some(()).ok_or_else(|| Error::Invalid(problem()))
    }

    /// The vertices as they are traced: relative to the [`origin`](Geometry::origin).
    pub fn relative_vertices(&self) -> &[[f32; 3]] {
        &self.data().vertices
    }

    /// The vertices as they are traced, in world space.
    pub fn vertices(&self) -> Vec<[f64; 3]> {
        self.data().vertices.iter().map(|&vertex| origin::absolute(vertex, self.origin())).collect()
    }

    /// The faces as uploaded.
    pub fn faces(&self) -> &[[u32; 3]] {
        &self.data().faces
    }

    /// Each face's unit normal, or zero if it has no area.
    pub fn face_normals(&self) -> Vec<[f32; 3]> {
        if self.content().is_shared {
            return Vec::new();
        }
        let corner = |index: u32| glam::Vec3::from(self.data().vertices[index as usize]).as_dvec3();
        let normal = |[a, b, c]: [glam::DVec3; 3]| (b - a).cross(c - a).normalize_or_zero();
        self.faces().iter().map(|face| normal(face.map(corner)).as_vec3().into()).collect()
    }

    /// Whether it is closed and oriented, and what keeps it from that.
    pub fn check(&self) -> Check {
        let faces = if self.content().is_shared { &[] } else { self.faces() };
        Topology::of_mesh(self.relative_vertices(), faces).check()
    }

    /// The corners of each face in world space, as [`Rays::surface`] takes them.
    pub fn triangles(&self) -> Vec<[[f64; 3]; 3]> {
        let (vertices, faces) =
            (self.vertices(), if self.content().is_shared { &[] } else { self.faces() });
        faces.iter().map(|face| face.map(|corner| vertices[corner as usize])).collect()
    }

    /// Of what the fronts of each material's faces send out diffusely, the share that first meets
    /// each material, and then the share that meets none. There is a row for every number up to the
    /// highest material; that of one with no area is zeros.
    pub fn view_factors(&self, samples: u64, seed: u32) -> Call<'_, Vec<Vec<f64>>> {
        Call::new(move |_| async move {
            if self.content().is_shared || samples == 0 {
                return Err(Error::Invalid(
                    "view factors need samples, and a mesh from the host".into(),
                ));
            }
            let materials = &self.data().materials;
            let count = materials.iter().max().map_or(1, |&most| most as usize + 1);
            if count > MAX_GROUPS {
                return Err(Error::Invalid(format!(
                    "{count} groups are over the limit of {MAX_GROUPS}"
                )));
            }
            let (mut groups, mut rows) =
                (vec![Vec::new(); count], vec![vec![0.0; count + 1]; count]);
            for ((face, triangle), normal) in
                self.triangles().into_iter().enumerate().zip(self.face_normals())
            {
                groups[materials.get(face).map_or(0, |&group| group as usize)]
                    .extend((normal != [0.0; 3]).then_some(triangle));
            }
            for ((triangles, row), index) in
                groups.iter().zip(&mut rows).zip(0u32..).filter(|((all, _), _)| !all.is_empty())
            {
                let rays = Rays::surface(
                    triangles,
                    samples,
                    seed.wrapping_mul(MAX_GROUPS as u32).wrapping_add(index),
                );
                let met = self.absorbed(&rays, Bounces::new(0), Deposit::Material).await?;
                met.absorbed
                    .iter()
                    .for_each(|one| row[one.number as usize % count] = one.energy / samples as f64);
                row[count] = met.escaped[0] / samples as f64;
            }
            Ok(rows)
        })
    }

    /// Drops this handle and, if it was the last, waits until the daemon has been told.
    pub fn close(self) -> Call<'static, ()> {
        close(self)
    }
}

is_geometry!(Mesh);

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
        self.mesh_with_materials(vertices, faces, &[], build)
    }

    /// As [`mesh_with`](Self::mesh_with), with each face's row in a table of
    /// [`Materials`](crate::Materials). With none, all have row 0.
    pub fn mesh_with_materials<'a, R: Real>(
        &'a self,
        vertices: &'a [[R; 3]],
        faces: &'a [[u32; 3]],
        materials: &'a [u32],
        build: Build,
    ) -> Call<'a, Mesh> {
        Call::new(move |_| async move {
            let materials = self.kept_materials(materials, faces.len() as u64).await?;
            Mesh::upload(self, vertices, (Arc::new(faces.to_vec()), materials), build, None).await
        })
    }

    /// A daemon that knows no materials gets none, and refuses every query that needs them.
    async fn kept_materials(&self, materials: &[u32], faces: u64) -> Result<Arc<Vec<u32>>> {
        if !materials.is_empty() && materials.len() as u64 != faces {
            return Err(Error::Invalid(format!(
                "materials has {} elements for {faces} faces",
                materials.len()
            )));
        }
        let is_known =
            self.session().daemon().await?.limits.is_some_and(|limits| limits.worlds > 0);
        let is_needed = is_known && materials.iter().any(|&material| material != 0);
        Ok(Arc::new(if is_needed { materials.to_vec() } else { Vec::new() }))
    }

    /// A mesh from vertices in device memory, and faces there or on the host. Those arrays must
    /// keep their content for as long as the mesh or a refit of it lives: a daemon that has lost
    /// its device builds from them again.
    pub fn mesh_on_device<'a>(
        &'a self,
        vertices: &DeviceArray,
        faces: impl Into<Column<'a, [u32; 3]>>,
        materials: &'a [u32],
        build: Build,
    ) -> Call<'a, Mesh> {
        let faces = faces.into();
        let data = MeshData {
            vertex_view: Some(vertices.view().clone()),
            face_view: faces.views().pop(),
            faces: Arc::new(faces.elements.into_owned()),
            preset: build.preset,
            ..MeshData::default()
        };
        Call::new(move |_| async move {
            let data = MeshData {
                materials: self.kept_materials(materials, data.face_count()).await?,
                ..data
            };
            let content = Content::new(Shape::Mesh(data), build.origin_of(|| [0.0; 3])?, None);
            let geometry = Geometry::upload(self, content, None, build.origin.is_none()).await?;
            Ok(Mesh { geometry, build })
        })
    }
}
