//! The ray-tracing pipeline and its shader binding table.

use std::io::Cursor;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use ash::vk::{self, DescriptorType, ShaderStageFlags as Stage};

use super::buffer::{Buffer, Staging};
use super::gpu::Gpu;
use super::structure::Structure;
use crate::tracer::{Ray, Record};

const GENERATION: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/trace.rgen.spv"));
const MISS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/trace.rmiss.spv"));
const HIT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/trace.rchit.spv"));

/// SPIR-V's ray flags.
const OPAQUE: u32 = 1;
const TERMINATE_ON_FIRST_HIT: u32 = 4;
const SKIP_CLOSEST_HIT_SHADER: u32 = 8;

/// The stage, code and `RAY_FLAGS` of each shader, which is also a group of its own.
const SHADERS: [(Stage, &[u8], Option<u32>); 4] = [
    (Stage::RAYGEN_KHR, GENERATION, Some(OPAQUE)),
    (
        Stage::RAYGEN_KHR,
        GENERATION,
        Some(OPAQUE | TERMINATE_ON_FIRST_HIT | SKIP_CLOSEST_HIT_SHADER),
    ),
    (Stage::MISS_KHR, MISS, None),
    (Stage::CLOSEST_HIT_KHR, HIT, None),
];

pub struct Pipeline {
    gpu: Rc<Gpu>,
    set_layout: vk::DescriptorSetLayout,
    pool: vk::DescriptorPool,
    set: vk::DescriptorSet,
    layout: vk::PipelineLayout,
    modules: Vec<vk::ShaderModule>,
    raw: vk::Pipeline,
    /// One shader binding table for each of [`SHADERS`].
    tables: Vec<Buffer>,
}

impl Pipeline {
    pub fn new(gpu: &Rc<Gpu>, staging: &Staging) -> Result<Self> {
        let mut pipeline = Self {
            gpu: gpu.clone(),
            set_layout: vk::DescriptorSetLayout::null(),
            pool: vk::DescriptorPool::null(),
            set: vk::DescriptorSet::null(),
            layout: vk::PipelineLayout::null(),
            modules: Vec::new(),
            raw: vk::Pipeline::null(),
            tables: Vec::new(),
        };
        pipeline.lay_out()?;
        pipeline.compile()?;
        let (count, bytes) = (SHADERS.len() as u32, SHADERS.len() * gpu.handle_bytes);
        // SAFETY: the pipeline has this many groups.
        let handles = unsafe {
            gpu.tracing.get_ray_tracing_shader_group_handles(pipeline.raw, 0, count, bytes)
        }?;
        for handle in handles.chunks(gpu.handle_bytes) {
            let mut entry = handle.to_vec();
            entry.resize(entry.len().next_multiple_of(gpu.table_alignment as usize), 0);
            let usage = vk::BufferUsageFlags::SHADER_BINDING_TABLE_KHR;
            pipeline.tables.push(staging.upload(&entry, usage, gpu.table_alignment)?);
        }
        Ok(pipeline)
    }

    /// The top level is the one descriptor, and the two buffers' addresses are push constants.
    fn lay_out(&mut self) -> Result<()> {
        let device = &self.gpu.device;
        let ty = DescriptorType::ACCELERATION_STRUCTURE_KHR;
        let bindings = [vk::DescriptorSetLayoutBinding::default()
            .descriptor_type(ty)
            .descriptor_count(1)
            .stage_flags(Stage::RAYGEN_KHR)];
        let sizes = [vk::DescriptorPoolSize { ty, descriptor_count: 1 }];
        let constants =
            [vk::PushConstantRange { stage_flags: Stage::RAYGEN_KHR, offset: 0, size: 16 }];
        // SAFETY: each call takes live handles of this device and arrays that outlive it.
        unsafe {
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            self.set_layout = device.create_descriptor_set_layout(&info, None)?;
            let sets = [self.set_layout];
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            self.pool = device.create_descriptor_pool(&info, None)?;
            let info = vk::DescriptorSetAllocateInfo::default()
                .descriptor_pool(self.pool)
                .set_layouts(&sets);
            self.set = device.allocate_descriptor_sets(&info)?[0];
            let info = vk::PipelineLayoutCreateInfo::default()
                .set_layouts(&sets)
                .push_constant_ranges(&constants);
            self.layout = device.create_pipeline_layout(&info, None)?;
        }
        Ok(())
    }

    fn compile(&mut self) -> Result<()> {
        let entries = [vk::SpecializationMapEntry { constant_id: 0, offset: 0, size: 4 }];
        let specializations = SHADERS.each_ref().map(|(_, _, flags)| {
            let info = vk::SpecializationInfo::default().map_entries(&entries);
            flags.as_ref().map(|flags| info.data(bytemuck::bytes_of(flags)))
        });
        let (mut stages, mut groups) = (Vec::new(), Vec::new());
        for (index, (stage, code, _)) in SHADERS.into_iter().enumerate() {
            let words = ash::util::read_spv(&mut Cursor::new(code))?;
            let info = vk::ShaderModuleCreateInfo::default().code(&words);
            // SAFETY: the code is SPIR-V from the build script.
            let module = unsafe { self.gpu.device.create_shader_module(&info, None) }?;
            self.modules.push(module);
            let info = vk::PipelineShaderStageCreateInfo::default()
                .stage(stage)
                .module(module)
                .name(c"main");
            stages.push(
                specializations[index].as_ref().map_or(info, |s| info.specialization_info(s)),
            );

            let group = vk::RayTracingShaderGroupCreateInfoKHR::default()
                .general_shader(vk::SHADER_UNUSED_KHR)
                .closest_hit_shader(vk::SHADER_UNUSED_KHR)
                .any_hit_shader(vk::SHADER_UNUSED_KHR)
                .intersection_shader(vk::SHADER_UNUSED_KHR);
            groups.push(if stage == Stage::CLOSEST_HIT_KHR {
                let ty = vk::RayTracingShaderGroupTypeKHR::TRIANGLES_HIT_GROUP;
                group.ty(ty).closest_hit_shader(index as u32)
            } else {
                group.ty(vk::RayTracingShaderGroupTypeKHR::GENERAL).general_shader(index as u32)
            });
        }
        let info = vk::RayTracingPipelineCreateInfoKHR::default()
            .stages(&stages)
            .groups(&groups)
            .max_pipeline_ray_recursion_depth(1)
            .layout(self.layout);
        let (now, uncached) = (vk::DeferredOperationKHR::null(), vk::PipelineCache::null());
        // SAFETY: the groups name these stages, whose resources are those of the layout.
        let made =
            unsafe { self.gpu.tracing.create_ray_tracing_pipelines(now, uncached, &[info], None) };
        self.raw = made.map_err(|(_, error)| error).context("vkCreateRayTracingPipelinesKHR")?[0];
        Ok(())
    }

    /// Launches `count` rays in one dimension, and returns the device's seconds.
    pub fn trace(
        &self,
        top: &Structure,
        rays: &Buffer,
        records: &Buffer,
        count: u32,
        any: bool,
    ) -> Result<f64> {
        let holds = |buffer: &Buffer, element| buffer.length / element as u64 >= count.into();
        ensure!(
            holds(rays, size_of::<Ray>()) && holds(records, size_of::<Record>()),
            "too many rays"
        );
        let (gpu, device) = (&self.gpu, &self.gpu.device);
        let structures = [top.raw];
        let mut contents = vk::WriteDescriptorSetAccelerationStructureKHR::default()
            .acceleration_structures(&structures);
        let write = vk::WriteDescriptorSet::default()
            .dst_set(self.set)
            .descriptor_type(DescriptorType::ACCELERATION_STRUCTURE_KHR)
            .descriptor_count(1)
            .push_next(&mut contents);
        // SAFETY: the device is idle, so the set is not in use.
        unsafe { device.update_descriptor_sets(&[write], &[]) };

        let [generation, miss, hit] = [usize::from(any), 2, 3].map(|shader| {
            let Buffer { address, length, .. } = self.tables[shader];
            vk::StridedDeviceAddressRegionKHR {
                device_address: address,
                stride: length,
                size: length,
            }
        });
        let callable = vk::StridedDeviceAddressRegionKHR::default();
        let addresses = [rays.address, records.address];
        let point = vk::PipelineBindPoint::RAY_TRACING_KHR;
        // SAFETY: both buffers hold `count` elements, and all that is bound outlives the run.
        gpu.run(|commands| unsafe {
            device.cmd_bind_pipeline(commands, point, self.raw);
            device.cmd_bind_descriptor_sets(commands, point, self.layout, 0, &[self.set], &[]);
            let constants = bytemuck::bytes_of(&addresses);
            device.cmd_push_constants(commands, self.layout, Stage::RAYGEN_KHR, 0, constants);
            gpu.tracing.cmd_trace_rays(commands, &generation, &miss, &hit, &callable, count, 1, 1);
        })
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let device = &self.gpu.device;
        // SAFETY: the device is idle, and each handle is ours alone or null.
        unsafe {
            device.destroy_pipeline(self.raw, None);
            for &module in &self.modules {
                device.destroy_shader_module(module, None);
            }
            device.destroy_pipeline_layout(self.layout, None);
            device.destroy_descriptor_pool(self.pool, None);
            device.destroy_descriptor_set_layout(self.set_layout, None);
        }
    }
}
