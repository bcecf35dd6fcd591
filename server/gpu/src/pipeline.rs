//! Compute pipelines and their cache.

use std::sync::{Arc, atomic::AtomicBool};

use ash::vk;

use crate::{Device, Result, adapter::text, context::Owned};

/// A compiled kernel. Clones share it.
#[derive(Clone)]
pub struct Pipeline(pub(crate) Arc<Compiled>);

pub(crate) struct Compiled {
    pub raw: Owned<vk::Pipeline>,
    pub name: &'static str,
    /// Software drivers compile a kernel when it first runs.
    pub has_run: AtomicBool,
}

/// Clones share it.
#[derive(Clone)]
pub struct PipelineCache(Arc<Owned<vk::PipelineCache>>);

impl PipelineCache {
    /// `saved` is empty, or what [`data`](Self::data) returned, intact, on any driver.
    pub fn new(device: &Device, saved: &[u8]) -> Result<Self> {
        let info = vk::PipelineCacheCreateInfo::default().initial_data(saved);
        let raw = Owned::create(&device.context, "vkCreatePipelineCache", |device| {
            // SAFETY: a driver ignores the data of another.
            unsafe { device.create_pipeline_cache(&info, None) }
        })?;
        Ok(Self(Arc::new(raw)))
    }

    pub fn data(&self) -> Result<Vec<u8>> {
        self.0.context.call("vkGetPipelineCacheData", |device| {
            // SAFETY: the cache is alive.
            unsafe { device.get_pipeline_cache_data(self.0.handle) }
        })
    }
}

impl Device {
    /// Compiles valid SPIR-V whose workgroups are a multiple of 64 wide. `constants` are the
    /// specialization constants from id 0.
    pub fn pipeline(
        &self,
        cache: &PipelineCache,
        name: &'static str,
        spirv: &[u32],
        constants: &[u32],
    ) -> Result<Pipeline> {
        let is_logged = tracing::enabled!(tracing::Level::TRACE);
        let raw = self.compile(cache, spirv, constants, is_logged)?;
        if is_logged {
            tracing::trace!("{name} {constants:?}: {:?}", self.statistics_of(&raw));
        }
        Ok(Pipeline(Arc::new(Compiled { raw, name, has_run: AtomicBool::new(false) })))
    }

    /// The driver's figures for a kernel, such as its register count, if it gives any.
    pub fn statistics(
        &self,
        cache: &PipelineCache,
        spirv: &[u32],
        constants: &[u32],
    ) -> Result<Vec<(String, u64)>> {
        Ok(self.statistics_of(&self.compile(cache, spirv, constants, true)?))
    }

    fn compile(
        &self,
        cache: &PipelineCache,
        spirv: &[u32],
        constants: &[u32],
        with_statistics: bool,
    ) -> Result<Owned<vk::Pipeline>> {
        let info = vk::ShaderModuleCreateInfo::default().code(spirv);
        let module = Owned::create(&self.context, "vkCreateShaderModule", |device| {
            // SAFETY: the kernels are our own, and their tests validate them.
            unsafe { device.create_shader_module(&info, None) }
        })?;
        let entries: Vec<_> = (0..constants.len() as u32)
            .map(|id| vk::SpecializationMapEntry { constant_id: id, offset: 4 * id, size: 4 })
            .collect();
        let specialization = vk::SpecializationInfo::default()
            .map_entries(&entries)
            .data(bytemuck::cast_slice(constants));
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(module.handle)
            .name(c"main")
            .specialization_info(&specialization);
        if self.context.controls_subgroups {
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
        }
        let mut size = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default()
            .required_subgroup_size(self.properties().subgroup_size);
        if self.context.adapter.subgroup_sizes.is_some() {
            stage = stage.push_next(&mut size);
        }
        let mut info = vk::ComputePipelineCreateInfo::default()
            .flags(vk::PipelineCreateFlags::DISPATCH_BASE)
            .stage(stage)
            .layout(self.layout.handle);
        if with_statistics && self.context.statistics.is_some() {
            info.flags |= vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR;
        }
        Owned::create(&self.context, "vkCreateComputePipelines", |device| {
            // SAFETY: all that `info` names is alive. If the one pipeline fails, none is left.
            unsafe { device.create_compute_pipelines(cache.0.handle, &[info], None) }
                .map(|pipelines| pipelines[0])
                .map_err(|(_, result)| result)
        })
    }

    fn statistics_of(&self, pipeline: &Owned<vk::Pipeline>) -> Vec<(String, u64)> {
        let Some(extension) = &self.context.statistics else { return Vec::new() };
        let info = vk::PipelineExecutableInfoKHR::default().pipeline(pipeline.handle);
        // SAFETY: the pipeline was made with statistics.
        let all =
            unsafe { extension.get_pipeline_executable_statistics(&info) }.unwrap_or_default();
        let counts = all
            .iter()
            .filter(|one| one.format == vk::PipelineExecutableStatisticFormatKHR::UINT64)
            // SAFETY: the format says which member of the union is set.
            .map(|one| (text(one.name_as_c_str()), unsafe { one.value.u64 }));
        counts.collect()
    }
}
