//! A mesh whose answers are known without tracing, and differ with its seed.

use raycastd_proto::{
    Ray,
    v1::{self, Field, QueryRequest, query_request::Source},
};
use tonic::Status;

use super::{Caller, Chunks, column, mesh, numbers};

/// Where rays start.
pub const SKY: f32 = 64.0;

/// A square of unit cells in the xy plane. Each holds one level triangle at a height of its own.
#[derive(Clone, Debug)]
pub struct Terrace {
    side: u32,
    seed: u32,
    /// Empty until uploaded.
    pub id: String,
}

impl Terrace {
    pub fn new(side: u32, seed: u32) -> Self {
        Self { side, seed, id: String::new() }
    }

    pub async fn upload(caller: &Caller, side: u32, seed: u32) -> Self {
        Self::new(side, seed).send(caller).await.unwrap()
    }

    pub async fn send(self, caller: &Caller) -> Result<Self, Status> {
        Ok(Self { id: caller.upload(vec![self.message()]).await?.id, ..self })
    }

    pub fn face_count(&self) -> u32 {
        self.side * self.side
    }

    pub fn height(&self, face: u32) -> f32 {
        let mixed = (face ^ self.seed.wrapping_mul(0x85eb_ca6b)).wrapping_mul(0x9e37_79b9);
        (mixed >> 22) as f32 / 256.0
    }

    pub fn vertices(&self) -> Vec<[f32; 3]> {
        let corners = |face| {
            let (x, y) = ((face % self.side) as f32, (face / self.side) as f32);
            [[x, y], [x + 1.0, y], [x, y + 1.0]].map(|[x, y]| [x, y, self.height(face)])
        };
        (0..self.face_count()).flat_map(corners).collect()
    }

    pub fn faces(&self) -> Vec<[u32; 3]> {
        (0..self.face_count()).map(|face| [0, 1, 2].map(|corner| 3 * face + corner)).collect()
    }

    pub fn message(&self) -> v1::UploadMeshRequest {
        mesh(&self.vertices(), &self.faces())
    }

    /// Ray i falls on face i, going round as often as it takes.
    pub fn rays(&self, count: u32) -> Vec<Ray> {
        let ray = |face: u32| Ray {
            origin: [(face % self.side) as f32 + 0.25, (face / self.side) as f32 + 0.25, SKY],
            t_min: 0.0,
            direction: [0.0, 0.0, -1.0],
            t_max: f32::INFINITY,
        };
        (0..count).map(|index| ray(index % self.face_count())).collect()
    }

    /// Asks for t and primitive. The request holds at most one ray a face, whatever the count.
    pub fn query(&self, ray_count: u64) -> QueryRequest {
        let rays = self.rays(ray_count.min(self.face_count().into()) as u32);
        QueryRequest {
            geometry_id: self.id.clone(),
            source: Some(Source::Packed(column(&rays))),
            ray_count: Some(ray_count),
            fields: numbers(&[Field::T, Field::Primitive]),
            ..Default::default()
        }
    }

    /// A query that no device finishes while a test runs.
    pub fn endless_query(&self) -> QueryRequest {
        self.query(1 << 50)
    }

    #[track_caller]
    pub fn check_hits(&self, first_ray: u64, t: &[f32], primitives: &[u32]) {
        assert_eq!(t.len(), primitives.len());
        for (ray, (t, &primitive)) in (first_ray..).zip(t.iter().zip(primitives)) {
            let face = (ray % u64::from(self.face_count())) as u32;
            let right = primitive == face && (t - (SKY - self.height(face))).abs() < 1e-3;
            assert!(right, "ray {ray} of {self:?} hit {primitive} at {t}");
        }
    }

    /// Checks one chunk, and gives the ray after it.
    #[track_caller]
    pub fn check_chunk(&self, chunk: v1::QueryResponse, first_ray: u64) -> u64 {
        assert_eq!(chunk.first_ray, first_ray);
        let (count, chunk) = (chunk.ray_count, Chunks(vec![chunk]));
        let t = chunk.field(Field::T);
        assert_eq!(t.len() as u64, count);
        self.check_hits(first_ray, &t, &chunk.field(Field::Primitive));
        first_ray + count
    }

    /// Reads a query's chunks to the end and checks that they answer `ray_count` rays.
    pub async fn check_stream(
        &self,
        mut stream: tonic::Streaming<v1::QueryResponse>,
        ray_count: u64,
    ) -> Result<(), Status> {
        let mut next = 0;
        while let Some(chunk) = stream.message().await? {
            next = self.check_chunk(chunk, next);
        }
        assert_eq!(next, ray_count);
        Ok(())
    }

    pub async fn try_verify(&self, caller: &Caller, ray_count: u64) -> Result<(), Status> {
        self.check_stream(caller.start(self.query(ray_count)).await?, ray_count).await
    }

    /// Casts rays and checks every answer.
    pub async fn verify(&self, caller: &Caller, ray_count: u64) {
        self.try_verify(caller, ray_count).await.unwrap();
    }
}
