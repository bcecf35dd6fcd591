//! The engine's public face.

use std::os::fd::OwnedFd;

use raycastd_gpu::{CommandList, Groups, Location, Submission};
use raycastd_kernels::{SPIN, params::SpinParams};

use crate::{
    DeviceChoice, Faces, Fault, Geometry, Info, Instance, Job, Options, Preset, Region, Report,
    Result, Slice, TreeStats, Visits, build, inspect, memories::Memories, query::Stage, require,
    workshop::Workshop,
};

/// One device, used from one thread.
pub struct Engine {
    shop: Workshop,
    memories: Memories,
}

/// One submission in flight. Rounds finish in the order of their submission.
pub struct Round {
    submission: Submission,
    jobs: Vec<Job>,
}

pub enum Outcome {
    Done(Report),
    /// Submit it again to go on, or drop it to cancel.
    Unfinished(Job),
}

impl Engine {
    pub fn new(options: &Options) -> Result<Self> {
        let shop = Workshop::new(options)?;
        if shop.info.software && options.device == DeviceChoice::Auto {
            tracing::warn!(
                "no GPU was found, so rays are traced on the CPU by {}, thousands of times slower",
                shop.info.name
            );
        }
        let engine = Self { shop, memories: Memories::default() };
        options.faults.iter().try_for_each(|&fault| engine.allow(fault))?;
        Ok(engine)
    }

    pub fn info(&self) -> &Info {
        &self.shop.info
    }

    pub fn inject(&mut self, fault: Fault) -> Result<()> {
        self.allow(fault).map(|()| self.shop.device.arm(fault))
    }

    fn allow(&self, fault: Fault) -> Result<()> {
        require(fault != Fault::Spin || self.shop.info.software, || {
            "the spin fault would hang a real GPU, so only software devices take it".into()
        })
    }

    /// The device bytes that count against the budget.
    pub fn memory_used(&self) -> u64 {
        self.shop.device.memory_used()
    }

    /// Frees the scratch memory that no job is using.
    pub fn trim(&mut self) {
        self.shop.trim();
    }

    /// Blocks until the tree is ready, as the other builds do.
    pub fn build_mesh(
        &mut self,
        vertices: &[[f32; 3]],
        faces: &[[u32; 3]],
        preset: Preset,
    ) -> Result<Geometry> {
        self.spin_if_armed()?;
        build::mesh(&mut self.shop, vertices, faces, preset)
    }

    /// The first half of [`build_mesh`](Self::build_mesh), for timing the second alone.
    pub fn upload_mesh(&mut self, vertices: &[[f32; 3]], faces: &[[u32; 3]]) -> Result<Faces> {
        build::upload(&mut self.shop, vertices, faces)
    }

    pub fn build_uploaded(&mut self, faces: &Faces, preset: Preset) -> Result<Geometry> {
        build::uploaded_mesh(&mut self.shop, faces, preset)
    }

    /// A new mesh with the faces of `base`, which it does not depend on. It keeps the shape of
    /// `base`'s tree unless that has decayed.
    pub fn refit_mesh(
        &mut self,
        base: &Geometry,
        vertices: &[[f32; 3]],
        faces: &[[u32; 3]],
    ) -> Result<Geometry> {
        build::refit(&mut self.shop, base, vertices, faces)
    }

    pub fn build_scene(&mut self, meshes: &[Geometry], instances: &[Instance]) -> Result<Geometry> {
        build::scene(&mut self.shop, meshes, instances)
    }

    /// Lets regions name a memfd that is sealed against shrinking. It is used in place if the
    /// driver can import it, and copied otherwise.
    pub fn attach(&mut self, key: u64, memfd: OwnedFd) -> Result<()> {
        self.memories.attach(&self.shop, key, &memfd)
    }

    /// Lets regions name new device memory.
    pub fn allocate(&mut self, key: u64, bytes: u64) -> Result<()> {
        self.memories.add(key, self.shop.allocate(bytes, Location::Device)?);
        Ok(())
    }

    /// Jobs that use the memory keep it until they are dropped.
    pub fn detach(&mut self, key: u64) {
        self.memories.detach(key);
    }

    pub fn write(&mut self, region: Region, bytes: &[u8]) -> Result<()> {
        let output = self.memories.output(&mut self.shop, region, bytes.len() as u64)?;
        let staging = self.shop.allocate(output.span.size(), Location::Host)?;
        staging.store(bytes);
        let mut list = CommandList::default();
        list.copy(&staging, &output.span);
        self.shop.device.run(list)?;
        output.deliver(staging.size());
        Ok(())
    }

    pub fn read(&mut self, region: Region) -> Result<Vec<u8>> {
        let span = self.memories.input(&mut self.shop, region, 0, region.length)?;
        self.shop.read(&span)
    }

    /// Checks every region and size of the slice, and takes the memory that it needs.
    pub fn prepare(&mut self, geometry: &Geometry, slice: Slice) -> Result<Job> {
        Job::new(&mut self.shop, &self.memories, geometry, &slice)
    }

    /// Gives each job a bounded amount of work, all in one submission. After an error the jobs
    /// must be prepared again.
    pub fn submit(&mut self, mut jobs: Vec<Job>) -> Result<Round> {
        self.spin_if_armed()?;
        let mut list = CommandList::default();
        // Stage by stage, so that the jobs share their barriers and run side by side.
        for stage in Stage::ALL {
            for job in &mut jobs {
                job.record(&mut self.shop, &mut list, stage)?;
            }
        }
        Ok(Round { submission: self.shop.device.submit(list)?, jobs })
    }

    /// Never blocks. It is an error once the round is overdue.
    pub fn is_done(&self, round: &Round) -> Result<bool> {
        round.submission.is_done()
    }

    /// The outcomes, in the order of the jobs.
    pub fn wait(&mut self, round: Round) -> Result<Vec<Outcome>> {
        let nanos = round.submission.wait()?;
        let rays: u64 = round.jobs.iter().map(Job::ray_count).sum();
        let outcome = |mut job: Job| {
            let report = job.advance(nanos * job.ray_count() / rays);
            report.map_or(Outcome::Unfinished(job), Outcome::Done)
        };
        Ok(round.jobs.into_iter().map(outcome).collect())
    }

    /// Answers one slice, however many rounds it takes.
    pub fn run(&mut self, geometry: &Geometry, slice: Slice) -> Result<Report> {
        let mut jobs = vec![self.prepare(geometry, slice)?];
        loop {
            let round = self.submit(std::mem::take(&mut jobs))?;
            for outcome in self.wait(round)? {
                match outcome {
                    Outcome::Done(report) => return Ok(report),
                    Outcome::Unfinished(job) => jobs.push(job),
                }
            }
        }
    }

    /// Reads the tree back, and checks its invariants.
    pub fn tree_stats(&mut self, geometry: &Geometry) -> Result<TreeStats> {
        inspect::tree_stats(&mut self.shop, geometry)
    }

    /// What closest-hit or any-hit walks of these packed rays visit in their first dispatch.
    pub fn count_visits(&mut self, geometry: &Geometry, rays: Region, any: bool) -> Result<Visits> {
        let rays = self.memories.input(&mut self.shop, rays, 0, rays.length)?;
        Visits::count(&mut self.shop, geometry, &rays, any)
    }

    fn spin_if_armed(&mut self) -> Result<()> {
        if !self.shop.device.take_fault(Fault::Spin) {
            return Ok(());
        }
        let (spin, flag) =
            (self.shop.pipelines.get(&SPIN, &[])?, self.shop.scratch(4, Location::Device)?);
        // The first run ends at once, so that the second gets no extra time to compile.
        for word in [1, 0] {
            let mut list = CommandList::default();
            list.fill(&flag, word);
            list.dispatch(&spin, Groups::Count(1), |access| SpinParams {
                flag: access.write(&flag),
            });
            self.shop.device.run(list)?;
        }
        Ok(())
    }
}
