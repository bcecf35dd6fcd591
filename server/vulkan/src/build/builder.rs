//! The running state of one build: its command list, its survey and its time.

use std::time::Duration;

use bytemuck::Pod;
use raycastd_backend::Result;
use raycastd_gpu::{Access, CommandList, Extent, Location, Span, Submission};
use raycastd_kernels::{Kernel, constants::COST_FRACTION_BITS, layout::Survey};

use crate::gpu::{Gpu, first};

/// The time that each face or instance in a submission adds to its deadline: about fifty times what
/// the slowest step takes on two CPU cores, and on a GPU.
const SOFTWARE_ITEM_TIME: Duration = Duration::from_micros(200);
const GPU_ITEM_TIME: Duration = Duration::from_nanos(100);

pub(crate) struct Builder<'a> {
    pub gpu: &'a mut Gpu,
    pub list: CommandList,
    pub survey: Span,
    /// The device's time so far, without the upload.
    pub nanos: u64,
    /// About the most that one pass handles.
    pub items: u32,
    upload: Option<Submission>,
}

impl<'a> Builder<'a> {
    /// Goes on from `list`, to a tree of `items` faces or instances.
    pub fn new(gpu: &'a mut Gpu, list: CommandList, items: u32) -> Result<Self> {
        let survey = gpu.scratch(size_of::<Survey>() as u64, Location::Device)?;
        Ok(Self { gpu, list, survey, nanos: 0, items, upload: None })
    }

    /// Starts with `upload`, which brings the items to the device and is not timed.
    pub fn after(gpu: &'a mut Gpu, upload: CommandList, items: u32) -> Result<Self> {
        let mut builder = Self::new(gpu, upload, items)?;
        builder.upload = Some(builder.submit()?);
        Ok(builder)
    }

    /// Starts the passes so far. If they are long, all but their last part has run on return.
    pub fn submit(&mut self) -> Result<Submission> {
        let (is_software, part_items) =
            (self.gpu.capabilities.device.software, self.gpu.part_items);
        let item_time = if is_software { SOFTWARE_ITEM_TIME } else { GPU_ITEM_TIME };
        self.list.allow(item_time * self.items.min(part_items));
        let extent = Extent { items: self.items.into(), part_items: part_items.into() };
        self.gpu.device.submit_in_parts(std::mem::take(&mut self.list), extent)
    }

    /// Device memory for `count` values of `bytes` each.
    pub fn array(&mut self, count: u32, bytes: u64) -> Result<Span> {
        self.gpu.allocate(u64::from(count) * bytes, Location::Device)
    }

    pub fn pass<P: Pod>(
        &mut self,
        kernel: &'static Kernel,
        threads: impl Into<u64>,
        declare: impl FnOnce(&mut Access, &Span) -> P,
    ) -> Result<()> {
        self.gpu.pass(&mut self.list, kernel, threads, |access| declare(access, &self.survey))
    }

    pub fn await_upload(&mut self) -> Result<()> {
        self.upload.take().map_or(Ok(()), |upload| upload.wait().map(drop))
    }

    /// Runs the passes so far, and returns a host copy of `span`.
    pub fn run_and_read(&mut self, span: &Span) -> Result<Span> {
        let copy = self.gpu.download(&mut self.list, span)?;
        let submission = self.submit()?;
        self.await_upload()?;
        self.nanos += submission.wait()?;
        Ok(copy)
    }

    /// Runs the passes so far.
    pub fn read_survey(&mut self) -> Result<Survey> {
        Ok(first(&self.run_and_read(&self.survey.clone())?))
    }
}

/// The area of all boxes over the root's.
pub(crate) fn cost_of(survey: &Survey) -> f64 {
    1.0 + bytemuck::cast::<_, u64>(survey.cost) as f64 / f64::from(1 << COST_FRACTION_BITS)
}

pub(crate) fn check_count(field: &str, count: u64, limit: u32) -> Result<()> {
    let problem = format_args!("{count} are over this device's limit of {limit}");
    Ok(raycastd_model::require(count <= limit.into(), field, problem)?)
}
