//! The engine, driven as the daemon drives it but from device memory.

use anyhow::{Context, Result};
use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use raycastd_engine::{
    Column, Engine, Field, Geometry, Instance, Preset, Question, Region, Sink, Slice, Source,
    TreeStats,
};

use crate::scene::{Mesh, Transform};
use crate::timing::Timing;
use crate::tracer::{Built, Ray, Record, Traced, Tracer};

/// The keys of the two device memories.
const INPUT: u64 = 1;
const OUTPUT: u64 = 2;

pub struct Ours {
    engine: Engine,
    mesh: Option<Geometry>,
    geometry: Option<Geometry>,
}

impl Ours {
    /// Sets aside memory for batches of up to `ray_count`.
    pub fn new(mut engine: Engine, ray_count: usize) -> Result<Self> {
        engine.allocate(INPUT, region::<Ray>(INPUT, 0, ray_count).length)?;
        engine.allocate(OUTPUT, region::<Record>(OUTPUT, 0, ray_count).length)?;
        Ok(Self { engine, mesh: None, geometry: None })
    }

    /// Makes the last mesh, refitted to `moved`, the geometry. False if that became a rebuild.
    pub fn refit(&mut self, moved: &Mesh, timing: Timing) -> Result<(Built, bool)> {
        let base = self.mesh.clone().context("no mesh was built")?;
        let built =
            self.build(timing, |engine| engine.refit_mesh(&base, &moved.vertices, &moved.faces))?;
        Ok((built, self.geometry()?.was_refitted()))
    }

    /// The seconds to find closest hits for the last `count` rays once more, with no transfers.
    pub fn trace_again(&mut self, count: usize) -> Result<f64> {
        self.launch::<Ray>(count, Source::Packed, Question::Closest)
    }

    pub fn closest_points(&mut self, points: &[[f32; 3]], timing: Timing) -> Result<Traced> {
        self.query(points, Source::Points, Question::ClosestPoint, timing)
    }

    pub fn tree_stats(&mut self) -> Result<TreeStats> {
        Ok(self.engine.tree_stats(&self.geometry()?)?)
    }

    /// The nodes and the triangles that a ray visits on average.
    pub fn visits(&mut self, rays: &[Ray], any: bool) -> Result<[f64; 2]> {
        let geometry = self.geometry()?;
        self.write(INPUT, rays)?;
        let (mut nodes, mut triangles) = (0, 0);
        for (first, count) in self.slices(rays.len()) {
            let rays = region::<Ray>(INPUT, first, count);
            let visits = self.engine.count_visits(&geometry, rays, any)?;
            nodes += visits.nodes;
            triangles += visits.triangles;
        }
        Ok([nodes, triangles].map(|total| total as f64 / rays.len() as f64))
    }

    fn geometry(&self) -> Result<Geometry> {
        self.geometry.clone().context("nothing was built")
    }

    fn build(
        &mut self,
        timing: Timing,
        build: impl Fn(&mut Engine) -> Result<Geometry, raycastd_engine::Error>,
    ) -> Result<Built> {
        let seconds = timing.build(|| {
            self.geometry = None;
            Ok(self.geometry.insert(build(&mut self.engine)?).build_nanos() as f64 * 1e-9)
        })?;
        Ok(Built { seconds, bytes: Some(self.geometry()?.bytes()) })
    }

    fn write<T: Pod>(&mut self, memory: u64, elements: &[T]) -> Result<()> {
        Ok(self.engine.write(region::<T>(memory, 0, elements.len()), cast_slice(elements))?)
    }

    /// The first element and the length of each slice of a batch.
    fn slices(&self, count: usize) -> Vec<(usize, usize)> {
        let step = self.engine.info().max_slice_rays as usize;
        (0..count).step_by(step).map(|first| (first, step.min(count - first))).collect()
    }

    /// Answers the first `count` inputs, and returns the device's seconds.
    fn launch<T>(
        &mut self,
        count: usize,
        source: fn(Column) -> Source,
        question: Question,
    ) -> Result<f64> {
        let geometry = self.geometry()?;
        let mut nanos = 0;
        for (first, count) in self.slices(count) {
            let data = region::<T>(INPUT, first, count);
            let source = source(Column { data, repeat: 1, first_element: 0 });
            let sink = Sink::Fields(vec![(Field::Record, region::<Record>(OUTPUT, first, count))]);
            let slice = Slice::new(count as u32, source, question, sink);
            nanos += self.engine.run(&geometry, slice)?.gpu_nanos;
        }
        Ok(nanos as f64 * 1e-9)
    }

    fn query<T: Pod>(
        &mut self,
        inputs: &[T],
        source: fn(Column) -> Source,
        question: Question,
        timing: Timing,
    ) -> Result<Traced> {
        self.write(INPUT, inputs)?;
        self.write(OUTPUT, &vec![Record::UNWRITTEN; inputs.len()])?;
        let seconds = timing.kernel(|| self.launch::<T>(inputs.len(), source, question))?;
        let bytes = self.engine.read(region::<Record>(OUTPUT, 0, inputs.len()))?;
        Ok(Traced { seconds, records: pod_collect_to_vec(&bytes) })
    }
}

fn region<T>(memory: u64, first: usize, count: usize) -> Region {
    let [offset, length] = [first, count].map(|elements| (elements * size_of::<T>()) as u64);
    Region { memory, offset, length }
}

impl Tracer for Ours {
    fn name(&self) -> &'static str {
        "raycastd"
    }

    fn description(&self) -> String {
        let info = self.engine.info();
        format!("{}, {}", info.name, info.driver)
    }

    fn build_mesh(&mut self, mesh: &Mesh, preset: Preset, timing: Timing) -> Result<Built> {
        self.mesh = None;
        // Checking and staging a large mesh leaves the device idle for long enough to slow its clock.
        let faces = self.engine.upload_mesh(&mesh.vertices, &mesh.faces)?;
        let built = self.build(timing, |engine| engine.build_uploaded(&faces, preset))?;
        self.mesh = self.geometry.clone();
        Ok(built)
    }

    fn build_instances(&mut self, transforms: &[Transform], timing: Timing) -> Result<Built> {
        let meshes = [self.mesh.clone().context("no mesh was built")?];
        let instances: Vec<_> = transforms
            .iter()
            .map(|rows| Instance {
                transform: rows.map(|row| row.map(f64::from)),
                mesh: 0,
                mask: !0,
            })
            .collect();
        self.build(timing, |engine| engine.build_scene(&meshes, &instances))
    }

    fn trace(&mut self, rays: &[Ray], any: bool, timing: Timing) -> Result<Traced> {
        self.query(
            rays,
            Source::Packed,
            if any { Question::Any } else { Question::Closest },
            timing,
        )
    }
}
