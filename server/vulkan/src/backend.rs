//! The [`Backend`] trait on Vulkan.

use std::os::fd::OwnedFd;

use raycastd_backend::{
    Backend, Capabilities, DeviceListing, DeviceMemory, Error, Faces, Fault, Filling, Key, Options,
    Outcome, Result, Slice, Summary,
};
use raycastd_gpu::Submission;
use raycastd_model::{Instance, Preset};

use crate::{Geometry, Vulkan, build, gather::Gatherer, geometry::Kind, query::Job, shared};

/// One submission in flight.
pub struct Round {
    submission: Submission,
    jobs: Vec<Job>,
}

impl Vulkan {
    fn gatherer(&mut self) -> Gatherer<'_> {
        Gatherer { gpu: &mut self.gpu, attached: &self.attached, checks: Vec::new() }
    }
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
        crate::self_test::run(&mut vulkan)?;
        let is_gpu = !vulkan.capabilities().device.software || options.act_as_gpu;
        if is_gpu && !options.warm_up.is_zero() {
            crate::warm_up::run(&mut vulkan, options.warm_up)?;
        }
        Ok(vulkan)
    }

    fn capabilities(&self) -> &Capabilities {
        &self.gpu.capabilities
    }

    fn builder(&self) -> Option<Self> {
        Some(Self { gpu: self.gpu.for_another_thread(), attached: Default::default() })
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

    fn with_materials(&mut self, mesh: Geometry, materials: &[u32]) -> Result<Geometry> {
        crate::materials::give(&mut self.gpu, &mesh, materials).map(|()| mesh)
    }

    fn build_scene(
        &mut self,
        meshes: &[Geometry],
        instances: &[Instance],
        worlds: &[u32],
    ) -> Result<Geometry> {
        build::scene(&mut self.gpu, meshes, instances, worlds)
    }

    fn mesh_template(
        &mut self,
        faces: Faces,
        vertex_count: u32,
        preset: Preset,
    ) -> Result<Geometry> {
        shared::mesh_template(self.gatherer(), faces, vertex_count, preset)
    }

    fn scene_template(&mut self, instances: &[Instance], worlds: &[u32]) -> Result<Geometry> {
        shared::scene_template(&mut self.gpu, instances, worlds)
    }

    fn fill(
        &mut self,
        template: &Geometry,
        meshes: &[Geometry],
        filling: &Filling,
    ) -> Result<Geometry> {
        let Kind::Template(template) = &template.0.kind else {
            return Err(Error::Invalid("template: other geometry cannot be filled".into()));
        };
        template.fill(self.gatherer(), meshes, filling)
    }

    fn settle(geometry: &Geometry) -> Result<Summary> {
        geometry.settle()
    }

    fn build_nanos(geometry: &Geometry) -> u64 {
        geometry.0.nanos
    }

    fn attach(&mut self, key: Key, file: &OwnedFd, device: Option<DeviceMemory>) -> Result<()> {
        self.attached.attach(&self.gpu, key, file, device)
    }

    fn detach(&mut self, key: Key) {
        self.attached.detach(key);
    }

    fn prepare(&mut self, geometry: &Geometry, slice: &Slice) -> Result<Job> {
        Job::new(self.gatherer(), geometry, slice)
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
        let outcome = |mut job: Job| match job.advance(nanos * job.ray_count() / rays) {
            Ok(report) => Ok(report.map_or(Outcome::Unfinished(job), Outcome::Done)),
            Err(Error::Invalid(why)) => Ok(Outcome::Invalid(why)),
            Err(error) => Err(error),
        };
        round.jobs.into_iter().map(outcome).collect()
    }

    fn memory_used(&self) -> u64 {
        self.gpu.device.memory_used()
    }

    fn memory_held(&self) -> u64 {
        self.gpu.device.memory_held()
    }

    fn trim(&mut self) {
        self.gpu.trim();
    }

    fn expect_builds(&mut self, likely: bool) {
        self.gpu.device.keep_freed_memory(likely);
    }

    fn inject(&mut self, fault: Fault) -> Result<()> {
        self.gpu.allow(fault).map(|()| self.gpu.device.arm(fault))
    }

    fn live_objects() -> u64 {
        raycastd_gpu::live_objects()
    }
}
