//! The Vulkan backend, driven as the daemon drives it but from device memory.

use anyhow::{Context, Result};
use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use raycastd_backend::{Backend, MemoryRange, Slice};
use raycastd_model::{Column, Field, Instance, Preset, Query, Question, Source};
use raycastd_vulkan::{Geometry, TreeStats, Vulkan};

use crate::scene::{Mesh, Transform};
use crate::timing::Timing;
use crate::tracer::{Built, Ray, Record, Traced, Tracer};

/// The keys of the two device memories.
const INPUT: u64 = 1;
const OUTPUT: u64 = 2;

type MakeSource = fn(Column<MemoryRange>) -> Source<Column<MemoryRange>>;

pub struct Ours {
    vulkan: Vulkan,
    mesh: Option<Geometry>,
    geometry: Option<Geometry>,
}

impl Ours {
    /// Sets aside memory for batches of up to `ray_count`.
    pub fn new(mut vulkan: Vulkan, ray_count: usize) -> Result<Self> {
        vulkan.allocate(INPUT, region::<Ray>(INPUT, 0, ray_count).length)?;
        vulkan.allocate(OUTPUT, region::<Record>(OUTPUT, 0, ray_count).length)?;
        Ok(Self { vulkan, mesh: None, geometry: None })
    }

    /// Makes the last mesh, refitted to `moved`, the geometry. False if that became a rebuild.
    pub fn refit(&mut self, moved: &Mesh, timing: Timing) -> Result<(Built, bool)> {
        let base = self.mesh.clone().context("no mesh was built")?;
        let built =
            self.build(timing, |vulkan| vulkan.refit_mesh(&base, &moved.vertices, &moved.faces))?;
        Ok((built, self.geometry()?.was_refitted()))
    }

    /// The seconds to find closest hits for the last `count` rays once more, with no transfers.
    pub fn trace_again(&mut self, count: usize) -> Result<f64> {
        self.launch::<Ray>(count, |rays| Source::Packed { rays }, Question::Closest)
    }

    pub fn closest_points(&mut self, points: &[[f32; 3]], timing: Timing) -> Result<Traced> {
        self.query(points, |points| Source::Points { points }, Question::ClosestPoint, timing)
    }

    pub fn tree_stats(&mut self) -> Result<TreeStats> {
        Ok(self.vulkan.tree_stats(&self.geometry()?)?)
    }

    /// The nodes and the triangles that a ray visits on average.
    pub fn visits(&mut self, rays: &[Ray], any: bool) -> Result<[f64; 2]> {
        let geometry = self.geometry()?;
        self.write(INPUT, rays)?;
        let (mut nodes, mut triangles) = (0, 0);
        for (first, count) in self.slices(rays.len()) {
            let rays = region::<Ray>(INPUT, first, count);
            let visits = self.vulkan.count_visits(&geometry, rays, any)?;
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
        build: impl Fn(&mut Vulkan) -> Result<Geometry, raycastd_backend::Error>,
    ) -> Result<Built> {
        let seconds = timing.build(|| {
            self.geometry = None;
            Ok(Vulkan::build_nanos(self.geometry.insert(build(&mut self.vulkan)?)) as f64 * 1e-9)
        })?;
        Ok(Built { seconds, bytes: Some(self.geometry()?.bytes()) })
    }

    fn write<T: Pod>(&mut self, memory: u64, elements: &[T]) -> Result<()> {
        Ok(self.vulkan.write(region::<T>(memory, 0, elements.len()), cast_slice(elements))?)
    }

    /// The first element and the length of each slice of a batch.
    fn slices(&self, count: usize) -> Vec<(usize, usize)> {
        let step = self.vulkan.capabilities().max_slice_rays as usize;
        (0..count).step_by(step).map(|first| (first, step.min(count - first))).collect()
    }

    /// Answers the first `count` inputs, and returns the device's seconds.
    fn launch<T>(&mut self, count: usize, source: MakeSource, question: Question) -> Result<f64> {
        let geometry = self.geometry()?;
        let mut nanos = 0;
        for (first, count) in self.slices(count) {
            let source = source(Column::new(region::<T>(INPUT, first, count), count as u64));
            let (rays, fields) = (0..count as u64, vec![Field::Record]);
            let query = Query { rays, question, fields, ..Query::new(source) };
            let slice = Slice::new(query, vec![region::<Record>(OUTPUT, first, count)]);
            nanos += self.vulkan.run(&geometry, &slice)?.gpu_nanos;
        }
        Ok(nanos as f64 * 1e-9)
    }

    fn query<T: Pod>(
        &mut self,
        inputs: &[T],
        source: MakeSource,
        question: Question,
        timing: Timing,
    ) -> Result<Traced> {
        self.write(INPUT, inputs)?;
        self.write(OUTPUT, &vec![Record::UNWRITTEN; inputs.len()])?;
        let seconds = timing.kernel(|| self.launch::<T>(inputs.len(), source, question))?;
        let bytes = self.vulkan.read(region::<Record>(OUTPUT, 0, inputs.len()))?;
        Ok(Traced { seconds, records: pod_collect_to_vec(&bytes) })
    }
}

fn region<T>(memory: u64, first: usize, count: usize) -> MemoryRange {
    let [offset, length] = [first, count].map(|elements| (elements * size_of::<T>()) as u64);
    MemoryRange { memory, offset, length }
}

impl Tracer for Ours {
    fn name(&self) -> &'static str {
        "raycastd"
    }

    fn description(&self) -> String {
        let info = &self.vulkan.capabilities().device;
        format!("{}, {}", info.name, info.driver)
    }

    fn build_mesh(&mut self, mesh: &Mesh, preset: Preset, timing: Timing) -> Result<Built> {
        self.mesh = None;
        // Checking and staging a large mesh leaves the device idle for long enough to slow its
        // clock.
        let faces = self.vulkan.upload_mesh(&mesh.vertices, &mesh.faces)?;
        let built = self.build(timing, |vulkan| vulkan.build_uploaded(&faces, preset))?;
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
        self.build(timing, |vulkan| vulkan.build_scene(&meshes, &instances, &[]))
    }

    fn trace(&mut self, rays: &[Ray], any: bool, timing: Timing) -> Result<Traced> {
        self.query(
            rays,
            |rays| Source::Packed { rays },
            if any { Question::Any } else { Question::Closest },
            timing,
        )
    }
}
