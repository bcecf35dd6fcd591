//! The [`Backend`] trait on the host's cores.

use std::{
    os::fd::OwnedFd,
    sync::Arc,
    time::{Duration, Instant},
};

use fearless_simd::Level;
use raycastd_backend::{
    self as backend, Backend, Capabilities, DeviceListing, DeviceMemory, Error, Fault, Filling,
    Key, Options, Outcome, Report, Result, Slice, Summary,
};
use raycastd_model::{Instance, Preset, geometry::check_mesh, require};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{
    capabilities,
    faults::Faults,
    geometry::{Faces, Geometry, Mesh, Scene, Shape, refit},
    memory::{Array, Attached, Budget},
    query::{Job, Plan},
    round::Round,
    self_test,
};

/// A build recurses once for each level of a binary tree, and a waiting thread may start on another.
const STACK_BYTES: usize = 16 << 20;

pub struct Cpu {
    capabilities: Capabilities,
    level: Level,
    pool: ThreadPool,
    budget: Arc<Budget>,
    attached: Attached,
    timeout: Duration,
}

impl Cpu {
    /// Answers one slice, however many rounds it takes.
    pub fn run(&mut self, geometry: &Geometry, slice: &Slice) -> Result<Report> {
        self_test::answer(self, geometry, slice)
    }

    /// Runs a build on the threads.
    fn build(&self, build: impl FnOnce(&Budget) -> Result<Shape> + Send) -> Result<Geometry> {
        self.budget.faults.count_call("starting a build")?;
        if self.is_made_to_hang() {
            std::thread::sleep(self.timeout);
            return Err(Error::Timeout(self.timeout));
        }
        let (began, budget) = (Instant::now(), &self.budget);
        let shape = self.pool.install(|| build(budget))?;
        Ok(Geometry { shape, build_nanos: began.elapsed().as_nanos() as u64 })
    }

    /// Fires a fault that keeps work from ending. A spin also takes one of the threads for good.
    fn is_made_to_hang(&self) -> bool {
        let spins = self.budget.faults.take(Fault::Spin);
        if spins {
            self.pool.spawn(|| {
                loop {
                    std::hint::spin_loop();
                }
            });
        }
        spins || self.budget.faults.take(Fault::Fence)
    }

    fn checked<'a>(&self, vertices: &'a [[f32; 3]], indices: &'a [[u32; 3]]) -> Result<Faces<'a>> {
        check_count("faces", indices.len(), self.capabilities.max_triangles)?;
        check_mesh(vertices, indices)?;
        Ok(Faces { vertices, indices })
    }
}

fn start_pool(name: &'static str, threads: usize) -> Result<ThreadPool> {
    let pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES);
    let pool = pool.thread_name(move |index| format!("raycastd-{name}-{index}")).build();
    pool.map_err(|error| Error::Driver(format!("cannot start {threads} threads: {error}")))
}

fn check_count(field: &str, count: usize, limit: u32) -> Result<()> {
    let problem = format_args!("{count} are over this device's limit of {limit}");
    Ok(require(count <= limit as usize, field, problem)?)
}

fn mesh_of(geometry: &Geometry, problem: &str) -> Result<Arc<Mesh>> {
    match &geometry.shape {
        Shape::Mesh(mesh) => Ok(mesh.clone()),
        Shape::Scene(_) => Err(Error::Invalid(problem.into())),
    }
}

/// The answer to whatever needs [`Capabilities::imports_device_memory`].
fn no_device_memory<T>() -> Result<T> {
    Err(Error::Invalid("the CPU has no device memory to share".into()))
}

impl Backend for Cpu {
    type Geometry = Geometry;
    type Job = Job;
    type Round = Round;

    fn devices() -> Result<Vec<DeviceListing>> {
        Ok(vec![capabilities::listing(Level::new(), capabilities::default_threads())])
    }

    fn open(options: &Options) -> Result<Self> {
        let (level, faults) = (Level::new(), Faults::new(options.faults.clone()));
        let threads =
            options.threads.map_or_else(capabilities::default_threads, |count| count.get().into());
        faults.count_call("starting the threads")?;
        let pool = start_pool("cpu", threads)?;
        let capabilities = capabilities::of(level, threads, options);
        let budget = Arc::new(Budget::new(capabilities.memory_budget, faults));
        let (attached, timeout) = (Attached::default(), options.timeout);
        let mut cpu = Self { capabilities, level, pool, budget, attached, timeout };
        self_test::run(&mut cpu).map(|()| cpu)
    }

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    /// It has threads of its own, since a pool takes no new work while it has old work to share out.
    fn builder(&self) -> Option<Self> {
        Some(Self {
            capabilities: self.capabilities.clone(),
            pool: start_pool("build", self.pool.current_num_threads()).ok()?,
            budget: self.budget.clone(),
            attached: Attached::default(),
            ..*self
        })
    }

    fn build_mesh(
        &mut self,
        vertices: &[[f32; 3]],
        faces: &[[u32; 3]],
        preset: Preset,
    ) -> Result<Geometry> {
        let faces = self.checked(vertices, faces)?;
        self.build(|budget| {
            Ok(Shape::Mesh(Mesh::build(budget, faces, preset != Preset::Fast)?.into()))
        })
    }

    fn refit_mesh(
        &mut self,
        base: &Geometry,
        vertices: &[[f32; 3]],
        faces: &[[u32; 3]],
    ) -> Result<Geometry> {
        let base = mesh_of(base, "only a mesh can be refitted")?;
        require(faces.len() == base.face_count, "faces", "a refit has as many as its base")?;
        let faces = self.checked(vertices, faces)?;
        self.build(|budget| Ok(Shape::Mesh(refit(budget, &base, faces)?.into())))
    }

    fn with_materials(&mut self, geometry: Geometry, materials: &[u32]) -> Result<Geometry> {
        let mesh = mesh_of(&geometry, "materials: only a mesh takes them")?;
        require(materials.len() == mesh.face_count, "materials", "a mesh takes one for each face")?;
        let mut kept = Array::zeroed(&self.budget, materials.len())?;
        kept.copy_from_slice(materials);
        require(mesh.materials.set(kept).is_ok(), "materials", "the mesh has some")?;
        Ok(geometry)
    }

    fn build_scene(
        &mut self,
        meshes: &[Geometry],
        instances: &[Instance],
        worlds: &[u32],
    ) -> Result<Geometry> {
        check_count("instances", instances.len(), self.capabilities.max_instances)?;
        let meshes = meshes.iter().map(|mesh| mesh_of(mesh, "meshes: a scene cannot hold a scene"));
        let meshes = meshes.collect::<Result<Vec<_>>>()?;
        self.build(|budget| {
            Ok(Shape::Scene(Scene::build(budget, &meshes, instances, worlds)?.into()))
        })
    }

    fn mesh_template(&mut self, _: backend::Faces, _: u32, _: Preset) -> Result<Geometry> {
        no_device_memory()
    }

    fn scene_template(&mut self, _: &[Instance], _: &[u32]) -> Result<Geometry> {
        no_device_memory()
    }

    fn fill(&mut self, _: &Geometry, _: &[Geometry], _: &Filling) -> Result<Geometry> {
        no_device_memory()
    }

    fn settle(_: &Geometry) -> Result<Summary> {
        Ok(Summary::default())
    }

    fn build_nanos(geometry: &Geometry) -> u64 {
        geometry.build_nanos
    }

    fn attach(&mut self, key: Key, file: &OwnedFd, device: Option<DeviceMemory>) -> Result<()> {
        self.budget.faults.count_call("mapping shared memory")?;
        if device.is_some() { no_device_memory() } else { self.attached.attach(key, file) }
    }

    fn detach(&mut self, key: Key) {
        self.attached.detach(key);
    }

    fn prepare(&mut self, geometry: &Geometry, slice: &Slice) -> Result<Job> {
        let (device, memory) = ((self.level, &self.capabilities), (&self.attached, &*self.budget));
        let plan = Plan::new(device, memory, &geometry.shape, slice)?;
        Ok(Job::new(plan, self.pool.current_num_threads() as u64))
    }

    fn submit(&mut self, jobs: Vec<Job>) -> Result<Round> {
        self.budget.faults.count_call("starting a round")?;
        Ok(Round::start(&self.pool, jobs, self.timeout, self.is_made_to_hang()))
    }

    fn is_done(&self, round: &Round) -> Result<bool> {
        round.is_done()
    }

    fn wait(&mut self, round: Round) -> Result<Vec<Outcome<Job>>> {
        round.wait()
    }

    fn memory_used(&self) -> u64 {
        self.budget.used()
    }

    /// No scratch outlasts its job.
    fn trim(&mut self) {}

    fn inject(&mut self, fault: Fault) -> Result<()> {
        self.budget.faults.arm(fault);
        Ok(())
    }

    fn live_objects() -> u64 {
        Budget::live_reservations()
    }
}
