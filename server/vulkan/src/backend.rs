//! The [`Backend`] trait on Vulkan.

use std::os::fd::OwnedFd;

use raycastd_backend::{
    Backend, Capabilities, DeviceListing, Fault, Key, Options, Outcome, Result, Slice,
};
use raycastd_gpu::Submission;
use raycastd_model::{Instance, Preset};

use crate::{Geometry, Vulkan, build, query::Job};

/// One submission in flight.
pub struct Round {
    submission: Submission,
    jobs: Vec<Job>,
}

impl Backend for Vulkan {
    type Geometry = Geometry;
    type Job = Job;
    type Round = Round;

    fn devices() -> Result<Vec<DeviceListing>> {
        raycastd_gpu::devices()
    }

    fn open(options: &Options) -> Result<Self> {
        let mut vulkan = Self::new(options)?;
        crate::self_test::run(&mut vulkan).map(|()| vulkan)
    }

    fn capabilities(&self) -> &Capabilities {
        &self.gpu.capabilities
    }

    fn build_mesh(
        &mut self,
        vertices: &[[f32; 3]],
        faces: &[[u32; 3]],
        preset: Preset,
    ) -> Result<Geometry> {
        self.gpu.spin_if_armed()?;
        build::mesh(&mut self.gpu, vertices, faces, preset)
    }

    fn refit_mesh(
        &mut self,
        base: &Geometry,
        vertices: &[[f32; 3]],
        faces: &[[u32; 3]],
    ) -> Result<Geometry> {
        build::refit(&mut self.gpu, base, vertices, faces)
    }

    fn build_scene(&mut self, meshes: &[Geometry], instances: &[Instance]) -> Result<Geometry> {
        build::scene(&mut self.gpu, meshes, instances)
    }

    fn build_nanos(geometry: &Geometry) -> u64 {
        geometry.0.nanos
    }

    fn attach(&mut self, key: Key, memfd: &OwnedFd) -> Result<()> {
        self.attached.attach(&self.gpu, key, memfd)
    }

    fn detach(&mut self, key: Key) {
        self.attached.detach(key);
    }

    fn prepare(&mut self, geometry: &Geometry, slice: &Slice) -> Result<Job> {
        Job::new(&mut self.gpu, &self.attached, geometry, slice)
    }

    fn submit(&mut self, mut jobs: Vec<Job>) -> Result<Round> {
        self.gpu.spin_if_armed()?;
        let list = Job::record_all(&mut jobs, &mut self.gpu)?;
        Ok(Round { submission: self.gpu.device.submit(list)?, jobs })
    }

    fn is_done(&self, round: &Round) -> Result<bool> {
        round.submission.is_done()
    }

    fn wait(&mut self, round: Round) -> Result<Vec<Outcome<Job>>> {
        let nanos = round.submission.wait()?;
        let rays: u64 = round.jobs.iter().map(Job::ray_count).sum();
        let outcome = |mut job: Job| {
            let report = job.advance(nanos * job.ray_count() / rays);
            report.map_or(Outcome::Unfinished(job), Outcome::Done)
        };
        Ok(round.jobs.into_iter().map(outcome).collect())
    }

    fn memory_used(&self) -> u64 {
        self.gpu.device.memory_used()
    }

    fn trim(&mut self) {
        self.gpu.trim();
    }

    fn inject(&mut self, fault: Fault) -> Result<()> {
        self.gpu.allow(fault).map(|()| self.gpu.device.arm(fault))
    }

    fn live_objects() -> u64 {
        raycastd_gpu::live_objects()
    }
}
