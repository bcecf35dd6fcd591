//! One client of a load run, and the requests that it can make.

use std::{
    borrow::Cow,
    ops::{Deref, DerefMut, Range},
    time::Instant,
};

use anyhow::{Result, ensure};
use bytemuck::{Pod, cast_slice};
use raycastd_client::{
    Client, Error, Field, Geometry, Hits, IDENTITY, Instance, Mesh, Points, Ray, Rays, Record,
    Weights,
};

use super::flags::{Query, Transport};
use super::workload::Workload;

/// Ordinary memory or a shared buffer.
type Array<T> = Box<dyn DerefMut<Target = [T]> + Send>;

pub struct Caller<'a> {
    workload: &'a Workload,
    mesh: Mesh,
    /// The workload's rays, if they are to be read in place.
    shared_rays: Option<Array<Ray>>,
    records: Array<Record>,
    /// The workload's vertices, once a request has needed to change the last.
    vertices: Vec<[f64; 3]>,
}

/// An answer as words, the same number for each ray or point.
pub struct Answer<'a> {
    pub words: Cow<'a, [u32]>,
    /// When the call returned, which is before it was put in this form.
    pub at: Instant,
}

impl<'a> Caller<'a> {
    pub fn new(workload: &'a Workload, client: &Client, transport: Transport) -> Result<Self> {
        let mesh = client.mesh_with(&workload.vertices, &workload.faces, workload.build());
        let mesh = mesh.timeout(workload.timeout).wait()?;
        let ray_count = workload.rays.len();
        let (mut shared_rays, mut records) =
            (None, Box::new(bytemuck::zeroed_vec(ray_count)) as Array<_>);
        if transport == Transport::InPlace {
            records = shared(client, ray_count)?;
            shared_rays.insert(shared(client, ray_count)?).copy_from_slice(&workload.rays);
        }
        Ok(Self { workload, mesh, shared_rays, records, vertices: Vec::new() })
    }

    /// Makes one request about the rays or points in `window`.
    pub fn ask(&mut self, query: Query, window: Range<usize>) -> Result<Answer<'_>, Error> {
        let (mesh, workload, timeout) = (&self.mesh, self.workload, self.workload.timeout);
        let rays = self.shared_rays.as_deref().map_or(&workload.rays[..], Deref::deref);
        let packed = || Rays::packed(&rays[window.clone()]).relative();
        match query {
            Query::Any => {
                let hits = mesh.occluded(&packed()).timeout(timeout).wait()?;
                Ok(Answer::made(|| hits.into_iter().map(u32::from).collect()))
            }
            Query::Count => {
                let counts = mesh.count(&packed()).timeout(timeout).wait()?;
                Ok(Answer::made(|| counts))
            }
            Query::All => {
                let hits = mesh
                    .all_hits(&packed(), &[Field::T, Field::Primitive])
                    .timeout(timeout)
                    .wait()?;
                Ok(Answer::made(|| digest(&hits)))
            }
            Query::ClosestPoint => {
                let points = Points::new(&workload.probes[window]).relative();
                let hits = mesh
                    .closest_point(&points, &[Field::T, Field::Record])
                    .timeout(timeout)
                    .wait()?;
                let words = |(t, record): (&f32, &Record)| {
                    [t.to_bits(), record.uv[0].to_bits(), record.uv[1].to_bits(), record.primitive]
                };
                Ok(Answer::made(|| hits.t.iter().zip(&hits.record).flat_map(words).collect()))
            }
            Query::Visibility => {
                let rays = workload.sky_rays(window);
                let sums = mesh.visibility(&rays, Weights::default()).timeout(timeout).wait()?;
                Ok(Answer::made(|| sums.into_iter().map(|sum| (sum as f32).to_bits()).collect()))
            }
            Query::Closest | Query::Mixed | Query::Upload | Query::Refit | Query::Scene => {
                let length = window.len();
                self.trace_new_or_own(query, window)?;
                Ok(Answer { words: cast_slice(&self.records[..length]).into(), at: Instant::now() })
            }
        }
    }

    /// Asks closest of the mesh, or of new geometry with the same answers, which it then releases.
    fn trace_new_or_own(&mut self, query: Query, window: Range<usize>) -> Result<(), Error> {
        let (mesh, workload, timeout) = (self.mesh.clone(), self.workload, self.workload.timeout);
        let release = match query {
            Query::Upload | Query::Refit => {
                self.change_spare_vertex();
                let upload = match query {
                    Query::Refit => mesh.refit(&self.vertices),
                    _ => mesh.client().mesh_with(&self.vertices, mesh.faces(), workload.build()),
                };
                let new = upload.timeout(timeout).wait()?;
                self.trace(&new, window)?;
                new.close()
            }
            Query::Scene => {
                let instances = [Instance::new(&mesh, IDENTITY).mask(rand::random::<u32>() | 1)];
                let scene = mesh
                    .client()
                    .scene_with(&instances, workload.build())
                    .timeout(timeout)
                    .wait()?;
                self.trace(&scene, window)?;
                scene.close()
            }
            _ => return self.trace(&mesh, window),
        };
        release.wait()
    }

    fn trace(&mut self, geometry: &Geometry, window: Range<usize>) -> Result<(), Error> {
        let records = &mut self.records[..window.len()];
        let rays = self.shared_rays.as_deref().map_or(&self.workload.rays[..], Deref::deref);
        geometry
            .closest_into(&Rays::packed(&rays[window]).relative(), records)
            .timeout(self.workload.timeout)
            .wait()
    }

    /// Moves it to a random place within the bounds.
    fn change_spare_vertex(&mut self) {
        if self.vertices.is_empty() {
            self.vertices.clone_from(&self.workload.vertices);
        }
        let [low, high] = self.mesh.bounds().unwrap_or_default();
        self.vertices.pop();
        self.vertices.push([0, 1, 2].map(|axis| rand::random_range(low[axis]..=high[axis])));
    }

    pub fn close(self) -> Result<(), Error> {
        self.mesh.close().wait()
    }
}

impl Answer<'_> {
    fn made(words: impl FnOnce() -> Vec<u32>) -> Self {
        Self { at: Instant::now(), words: words().into() }
    }
}

fn shared<T: Pod + Send>(client: &Client, length: usize) -> Result<Array<T>> {
    let buffer = client.buffer(length).wait()?;
    ensure!(
        buffer.is_shared(),
        "--transport in-place needs a daemon that shares memory over unix:PATH"
    );
    Ok(Box::new(buffer))
}

/// For each ray, the number of its hits and a hash of them.
fn digest(hits: &Hits) -> Vec<u32> {
    let rays = hits.offsets.windows(2).flat_map(|ends| {
        let range = ends[0] as usize..ends[1] as usize;
        let words = range.clone().flat_map(|hit| [hits.t[hit].to_bits(), hits.primitive[hit]]);
        [
            range.len() as u32,
            words.fold(0u32, |hash, word| (hash.rotate_left(5) ^ word).wrapping_mul(0x9E37_79B1)),
        ]
    });
    rays.collect()
}
