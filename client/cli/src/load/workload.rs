//! The mesh, rays and points that all clients use.

use std::{collections::BTreeMap, f32::consts::TAU, ops::Range, time::Duration};

use anyhow::{Result, ensure};
use glam::{DVec3, Quat, Vec3};
use raycastd_client::{Build, Client, Field, Mesh, Ray, Rays};

use super::flags::{Load, Query};
use crate::{model, render::surface};

/// The patches in each 12° band of Tregenza's sky, from the horizon up.
const SKY_BANDS: [u32; 8] = [30, 30, 24, 24, 18, 12, 6, 1];
pub const SKY_DIRECTIONS: usize = 145;
/// Requests start at different places, so that an answer left over from another is a wrong one.
const STARTS: usize = 31;
const START_STEP: usize = 128;
const SPARE: usize = (STARTS - 1) * START_STEP;
const LEAST_SIDE: usize = 64;
const MOST_SIDE: usize = 16_384;

/// Positions are relative to the mesh's origin.
pub struct Workload {
    /// The last is in no face, so changing it gives new content with the same answers.
    pub vertices: Vec<[f64; 3]>,
    pub faces: Vec<[u32; 3]>,
    origin: [f64; 3],
    pub rays: Vec<Ray>,
    /// Points that the camera sees, and their normals.
    pub surface: Vec<[f32; 3]>,
    pub normals: Vec<[f32; 3]>,
    /// Those points, each lifted by `lift`.
    pub probes: Vec<[f32; 3]>,
    pub lift: f32,
    pub sky: Vec<[f32; 3]>,
    batch: usize,
    pub timeout: Duration,
    /// For each query, the right words for every ray or point, in order.
    pub expected: BTreeMap<Query, Vec<u32>>,
}

impl Workload {
    /// Also gives the mesh, which `client` holds.
    pub fn new(
        load: &Load,
        client: &Client,
        file: raycastd_mesh::Mesh,
        usual_up: DVec3,
    ) -> Result<(Self, Mesh)> {
        let mut vertices = file.vertices;
        vertices.push(vertices[0]);
        let mesh = client.mesh(&vertices, &file.faces).wait()?;
        let bounds = model::bounds(&mesh);

        let queries = load.queries();
        let most = queries.iter().map(|&query| elements(query, load.batch)).max().unwrap_or(1);
        let side = ((most - 1).isqrt() + 1).max(LEAST_SIDE);
        ensure!(side <= MOST_SIDE, "--batch is too large");
        let view = load.camera.view([side as u32; 2], bounds, usual_up)?;
        let mut rays = mesh.rays(&view.rays).wait()?;

        let (mut points, mut normals) = (Vec::new(), Vec::new());
        if queries.iter().any(|query| matches!(query, Query::Visibility | Query::ClosestPoint)) {
            let fields = [Field::Hit, Field::Point, Field::Normal];
            let hits = mesh.closest(&Rays::packed(&rays).relative(), &fields).wait()?;
            let seen = surface(&hits, view.eye);
            ensure!(!seen.0.is_empty(), "the camera sees nothing of the model");
            let relative =
                |point| (DVec3::from(point) - DVec3::from(mesh.origin())).as_vec3().to_array();
            points = seen.0.into_iter().map(relative).cycle().take(most + SPARE).collect();
            normals = seen.1.into_iter().cycle().take(most + SPARE).collect();
        }
        rays.extend_from_within(..SPARE);
        let lift = 0.01 * bounds[0].distance(bounds[1]) as f32;
        let lifted = |(&point, &normal)| (Vec3::from(point) + lift * Vec3::from(normal)).to_array();
        let probes = points.iter().zip(&normals).map(lifted).collect();
        let sky = sky(view.up.as_vec3());
        let workload = Self {
            vertices,
            faces: file.faces,
            origin: mesh.origin(),
            rays,
            surface: points,
            normals,
            probes,
            lift,
            sky,
            batch: load.batch,
            timeout: load.timeout,
            expected: BTreeMap::new(),
        };
        Ok((workload, mesh))
    }

    /// Gives every client's meshes the same origin, whatever their last vertex.
    pub fn build(&self) -> Build {
        Build::default().origin(self.origin)
    }

    /// All the rays or points that requests of this kind draw on.
    pub fn whole(&self, query: Query) -> Range<usize> {
        let batch = elements(query, self.batch);
        match query {
            Query::Visibility => 0..batch + STARTS - 1,
            Query::ClosestPoint => 0..batch + SPARE,
            _ => 0..self.rays.len(),
        }
    }

    /// The rays or points of request `number`.
    pub fn window(&self, query: Query, number: usize) -> Range<usize> {
        let batch = elements(query, self.batch);
        let step = (self.whole(query).end - batch) / (STARTS - 1);
        let start = number % STARTS * step;
        start..start + batch
    }

    /// The rays that a request of this kind traces.
    pub fn ray_count(&self, query: Query) -> u64 {
        let each = if query == Query::Visibility { SKY_DIRECTIONS } else { 1 };
        (elements(query, self.batch) * each) as u64
    }

    /// Rays from the surface points in `window` to the sky.
    pub fn sky_rays(&self, window: Range<usize>) -> Rays<'_> {
        Rays::new(&self.surface[window.clone()], &self.sky)
            .product()
            .normals(&self.normals[window])
            .relative()
    }

    /// The right words for the rays or points in `window`.
    pub fn expected(&self, query: Query, window: Range<usize>) -> &[u32] {
        let words = &self.expected[&reference(query)];
        let width = words.len() / self.whole(query).end;
        &words[window.start * width..window.end * width]
    }
}

/// The query whose answers those of `query` must equal.
pub fn reference(query: Query) -> Query {
    if matches!(query, Query::Upload | Query::Refit) { Query::Closest } else { query }
}

/// The rays or points in a request of `batch` rays.
fn elements(query: Query, batch: usize) -> usize {
    if query == Query::Visibility { batch.div_ceil(SKY_DIRECTIONS) } else { batch }
}

fn sky(up: Vec3) -> Vec<[f32; 3]> {
    let turn = Quat::from_rotation_arc(Vec3::Z, up);
    let patches = (0u8..).zip(SKY_BANDS).flat_map(|(band, patches)| {
        let (z, radius) = (6.0 + 12.0 * f32::from(band)).to_radians().sin_cos();
        (0..patches).map(move |patch| {
            let (y, x) = (TAU * patch as f32 / patches as f32).sin_cos();
            (turn * Vec3::new(radius * x, radius * y, z)).to_array()
        })
    });
    patches.collect()
}
