//! One device, and what tests and benchmarks do with it beside the [`Backend`] trait.

use raycastd_backend::{
    Backend, DeviceChoice, Error, Key, MemoryRange, Options, Outcome, Report, Result, Slice,
};
use raycastd_gpu::{CommandList, Location};
use raycastd_model::Preset;

use crate::{Faces, Geometry, TreeStats, Visits, attached::Attached, build, gpu::Gpu, inspect};

pub struct Vulkan {
    pub(crate) gpu: Gpu,
    pub(crate) attached: Attached,
}

impl Vulkan {
    /// As [`Backend::open`], without the self-test.
    pub fn new(options: &Options) -> Result<Self> {
        let gpu = Gpu::new(options)?;
        if gpu.capabilities.device.software && options.device == DeviceChoice::Auto {
            tracing::warn!(
                "no GPU was found, so rays are traced on the CPU by {}, thousands of times slower",
                gpu.capabilities.device.name
            );
        }
        options.faults.iter().try_for_each(|&fault| gpu.allow(fault))?;
        Ok(Self { gpu, attached: Attached::default() })
    }

    /// The first half of [`build_mesh`](Backend::build_mesh), for timing the second alone.
    pub fn upload_mesh(&mut self, vertices: &[[f32; 3]], faces: &[[u32; 3]]) -> Result<Faces> {
        build::upload(&mut self.gpu, vertices, faces)
    }

    pub fn build_uploaded(&mut self, faces: &Faces, preset: Preset) -> Result<Geometry> {
        build::uploaded_mesh(&mut self.gpu, faces, preset)
    }

    /// Lets regions name new device memory.
    pub fn allocate(&mut self, key: Key, bytes: u64) -> Result<()> {
        self.attached.add(key, self.gpu.allocate(bytes, Location::Device)?);
        Ok(())
    }

    pub fn write(&mut self, region: MemoryRange, bytes: &[u8]) -> Result<()> {
        let output = self.attached.output(&mut self.gpu, region, bytes.len() as u64)?;
        let staging = self.gpu.allocate(output.span.size(), Location::Host)?;
        staging.store(bytes);
        let mut list = CommandList::default();
        list.copy(&staging, &output.span);
        self.gpu.device.run(list)?;
        output.deliver(staging.size());
        Ok(())
    }

    pub fn read(&mut self, region: MemoryRange) -> Result<Vec<u8>> {
        let span = self.attached.input(&mut self.gpu, region, 0, region.length)?;
        self.gpu.read(&span)
    }

    /// Answers one slice, however many rounds it takes.
    pub fn run(&mut self, geometry: &Geometry, slice: &Slice) -> Result<Report> {
        let mut jobs = vec![self.prepare(geometry, slice)?];
        loop {
            let round = self.submit(std::mem::take(&mut jobs))?;
            for outcome in self.wait(round)? {
                match outcome {
                    Outcome::Done(report) => return Ok(report),
                    Outcome::Unfinished(job) => jobs.push(job),
                    Outcome::Invalid(why) => return Err(Error::Invalid(why)),
                }
            }
        }
    }

    /// Reads the tree back, and checks its invariants.
    pub fn tree_stats(&mut self, geometry: &Geometry) -> Result<TreeStats> {
        inspect::tree_stats(&mut self.gpu, geometry)
    }

    /// What closest-hit or any-hit walks of these packed rays visit in their first dispatch.
    pub fn count_visits(
        &mut self,
        geometry: &Geometry,
        rays: MemoryRange,
        any: bool,
    ) -> Result<Visits> {
        let rays = self.attached.input(&mut self.gpu, rays, 0, rays.length)?;
        Visits::count(&mut self.gpu, geometry, &rays, any)
    }
}
