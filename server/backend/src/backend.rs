//! The trait that each kind of device implements.

use std::os::fd::OwnedFd;

use raycastd_model::{Instance, Preset};

use crate::{
    Capabilities, DeviceListing, DeviceMemory, Faces, Fault, Filling, Key, Options, Report, Result,
    Slice, Summary,
};

/// One device, used from one thread. It checks every argument, and builds block until they are
/// done.
pub trait Backend: Sized + Send + 'static {
    /// An immutable mesh or scene. Clones share it, and a scene keeps its meshes alive.
    type Geometry: Clone + Send + 'static;
    /// A checked slice with the memory that it needs. It keeps its geometry and regions alive.
    type Job;
    /// Jobs that are running. Rounds finish in the order of their submission.
    type Round;

    fn devices() -> Result<Vec<DeviceListing>>;

    /// Opens a device, and tests that it gives right answers.
    fn open(options: &Options) -> Result<Self>;

    fn capabilities(&self) -> &Capabilities;

    /// A second handle to the device, with which another thread can build meshes and scenes while
    /// this one runs rounds. The two share their geometry and their budget. Without one, rounds
    /// wait for builds.
    fn builder(&self) -> Option<Self> {
        None
    }

    fn build_mesh(
        &mut self,
        vertices: &[[f32; 3]],
        faces: &[[u32; 3]],
        preset: Preset,
    ) -> Result<Self::Geometry>;

    /// A new mesh with the faces of `base`, which it does not depend on. It keeps the shape of
    /// `base`'s tree unless that has decayed.
    fn refit_mesh(
        &mut self,
        base: &Self::Geometry,
        vertices: &[[f32; 3]],
        faces: &[[u32; 3]],
    ) -> Result<Self::Geometry>;

    /// Gives each face its material, in a mesh or a mesh's template that was just made.
    fn with_materials(&mut self, mesh: Self::Geometry, materials: &[u32])
    -> Result<Self::Geometry>;

    /// The transforms take the meshes' coordinates to the scene's. `worlds` is empty, or has one
    /// for each instance.
    fn build_scene(
        &mut self,
        meshes: &[Self::Geometry],
        instances: &[Instance],
        worlds: &[u32],
    ) -> Result<Self::Geometry>;

    /// A template is no use to a query, only to [`fill`](Self::fill).
    fn mesh_template(
        &mut self,
        faces: Faces,
        vertex_count: u32,
        preset: Preset,
    ) -> Result<Self::Geometry>;

    /// The transforms are between world spaces.
    fn scene_template(&mut self, instances: &[Instance], worlds: &[u32]) -> Result<Self::Geometry>;

    /// May return while the device is still at work. Queries on the result are safe at once, but
    /// their answers count only if it then [`settle`](Self::settle)s.
    fn fill(
        &mut self,
        template: &Self::Geometry,
        meshes: &[Self::Geometry],
        filling: &Filling,
    ) -> Result<Self::Geometry>;

    /// Waits until the geometry is built, and says if its numbers were invalid.
    fn settle(geometry: &Self::Geometry) -> Result<Summary>;

    /// The device's time from the input in its memory to the finished tree.
    fn build_nanos(geometry: &Self::Geometry) -> u64;

    /// Lets ranges name device memory, or else a memfd that is sealed against shrinking.
    fn attach(&mut self, key: Key, file: &OwnedFd, device: Option<DeviceMemory>) -> Result<()>;

    /// Jobs that use the memory keep it until they are dropped.
    fn detach(&mut self, key: Key);

    fn prepare(&mut self, geometry: &Self::Geometry, slice: &Slice) -> Result<Self::Job>;

    /// Gives each job a bounded amount of work. After an error the jobs must be prepared again.
    fn submit(&mut self, jobs: Vec<Self::Job>) -> Result<Self::Round>;

    /// Never blocks. It is an error once the round is overdue.
    fn is_done(&self, round: &Self::Round) -> Result<bool>;

    /// The outcomes, in the order of the jobs.
    fn wait(&mut self, round: Self::Round) -> Result<Vec<Outcome<Self::Job>>>;

    /// The device bytes that count against the budget.
    fn memory_used(&self) -> u64;

    /// The device bytes that this process takes, the driver's own included where it tells them.
    fn memory_held(&self) -> u64 {
        self.memory_used()
    }

    /// Frees the scratch memory that no job is using.
    fn trim(&mut self);

    /// Says whether more large builds are likely, for which freed memory may be held back.
    fn expect_builds(&mut self, _likely: bool) {}

    fn inject(&mut self, fault: Fault) -> Result<()>;

    /// How many of the driver's objects this process has. Any that outlast the backend have leaked.
    fn live_objects() -> u64;
}

pub enum Outcome<Job> {
    Done(Report),
    /// Submit it again to go on, or drop it to cancel.
    Unfinished(Job),
    /// A view held a number that its column cannot take.
    Invalid(String),
}
