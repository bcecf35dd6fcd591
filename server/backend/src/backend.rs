//! The trait that each kind of device implements.

use std::os::fd::OwnedFd;

use raycastd_model::{Instance, Preset};

use crate::{Capabilities, DeviceListing, Fault, Key, Options, Report, Result, Slice};

/// One device, used from one thread. It checks every argument, and builds block until they are done.
pub trait Backend: Sized {
    /// An immutable mesh or scene. Clones share it, and a scene keeps its meshes alive.
    type Geometry: Clone;
    /// A checked slice with the memory that it needs. It keeps its geometry and regions alive.
    type Job;
    /// Jobs that are running. Rounds finish in the order of their submission.
    type Round;

    fn devices() -> Result<Vec<DeviceListing>>;

    /// Opens a device, and tests that it gives right answers.
    fn open(options: &Options) -> Result<Self>;

    fn capabilities(&self) -> &Capabilities;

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

    /// The transforms take the meshes' coordinates to the scene's.
    fn build_scene(
        &mut self,
        meshes: &[Self::Geometry],
        instances: &[Instance],
    ) -> Result<Self::Geometry>;

    /// The device's time from the input in its memory to the finished tree.
    fn build_nanos(geometry: &Self::Geometry) -> u64;

    /// Lets regions name a memfd that is sealed against shrinking.
    fn attach(&mut self, key: Key, memfd: &OwnedFd) -> Result<()>;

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

    /// Frees the scratch memory that no job is using.
    fn trim(&mut self);

    fn inject(&mut self, fault: Fault) -> Result<()>;

    /// How many of the driver's objects this process has. Any that outlast the backend have leaked.
    fn live_objects() -> u64;
}

pub enum Outcome<Job> {
    Done(Report),
    /// Submit it again to go on, or drop it to cancel.
    Unfinished(Job),
}
