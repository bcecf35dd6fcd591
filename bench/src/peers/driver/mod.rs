//! The Vulkan driver's own tracer, `VK_KHR_ray_tracing_pipeline`, on a device of its own. It shares
//! no code with the Vulkan backend, so that neither its times nor its answers depend on ours.

mod buffer;
mod gpu;
mod instance;
mod pipeline;
mod structure;

use std::rc::Rc;

use anyhow::{Context, Result};
use ash::vk;
use raycastd_model::Preset;

use self::buffer::{Buffer, Staging};
use self::gpu::Gpu;
use self::pipeline::Pipeline;
use self::structure::Structure;
use crate::scene::{IDENTITY, Mesh, Transform};
use crate::timing::Timing;
use crate::tracer::{Built, Ray, Record, Traced, Tracer};

pub struct Driver {
    gpu: Rc<Gpu>,
    staging: Staging,
    pipeline: Pipeline,
    rays: Buffer,
    records: Buffer,
    /// Instances of `bottom`.
    top: Option<Structure>,
    bottom: Option<Structure>,
}

impl Driver {
    /// Opens the physical device with this UUID, for batches of up to `ray_count`.
    pub fn new(uuid: [u8; 16], ray_count: usize, validate: bool) -> Result<Self> {
        let gpu = Rc::new(Gpu::new(uuid, validate)?);
        let staging = Staging::new(&gpu)?;
        let batch = |element: usize| {
            Buffer::new(&gpu, (ray_count * element) as u64, vk::BufferUsageFlags::empty(), 16)
        };
        Ok(Self {
            pipeline: Pipeline::new(&gpu, &staging)?,
            rays: batch(size_of::<Ray>())?,
            records: batch(size_of::<Record>())?,
            top: None,
            bottom: None,
            staging,
            gpu,
        })
    }
}

impl Tracer for Driver {
    fn name(&self) -> &'static str {
        "driver"
    }

    fn description(&self) -> String {
        "VK_KHR_ray_tracing_pipeline on the same device".into()
    }

    /// The time and bytes leave out the top level of one instance that Vulkan needs to trace it.
    fn build_mesh(&mut self, mesh: &Mesh, preset: Preset, timing: Timing) -> Result<Built> {
        (self.top, self.bottom) = (None, None);
        let (bottom, built) = Structure::of_mesh(&self.gpu, &self.staging, mesh, preset, timing)?;
        self.bottom = Some(bottom);
        self.build_instances(&[IDENTITY], Timing::ONCE)?;
        Ok(built)
    }

    fn build_instances(&mut self, transforms: &[Transform], timing: Timing) -> Result<Built> {
        let bottom = self.bottom.as_ref().context("no mesh was built")?;
        let (top, built) = bottom.instanced(&self.staging, transforms, timing)?;
        self.top = Some(top);
        Ok(built)
    }

    fn trace(&mut self, rays: &[Ray], any: bool, timing: Timing) -> Result<Traced> {
        let top = self.top.as_ref().context("nothing was built")?;
        let mut records = vec![Record::UNWRITTEN; rays.len()];
        self.staging.write(&self.rays, bytemuck::cast_slice(rays))?;
        self.staging.write(&self.records, bytemuck::cast_slice(&records))?;
        let seconds = timing.kernel(|| {
            self.pipeline.trace(top, &self.rays, &self.records, rays.len() as u32, any)
        })?;
        self.staging.read(&self.records, bytemuck::cast_slice_mut(&mut records))?;
        Ok(Traced { seconds, records })
    }
}
