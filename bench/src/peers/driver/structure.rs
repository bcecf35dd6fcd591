//! Acceleration structures, built on the device from inputs in device memory.

use std::rc::Rc;

use anyhow::{Context, Result};
use ash::vk::{self, BufferUsageFlags as Usage, BuildAccelerationStructureFlagsKHR as Prefer};
use bytemuck::{Pod, Zeroable, cast_slice};
use raycastd_model::Preset;

use super::buffer::{Buffer, Staging};
use super::gpu::Gpu;
use crate::scene::{Mesh, Transform};
use crate::timing::Timing;
use crate::tracer::Built;

const INPUT: Usage = Usage::ACCELERATION_STRUCTURE_BUILD_INPUT_READ_ONLY_KHR;
/// Instances need 16; vertices and indices less.
const INPUT_ALIGNMENT: u64 = 16;
/// Vulkan's rule for where a structure starts.
const STRUCTURE_ALIGNMENT: u64 = 256;

/// `VkAccelerationStructureInstanceKHR`, as plain bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Instance {
    transform: Transform,
    /// The mask is the top 8 bits.
    index_and_mask: u32,
    /// The flags are the top 8 bits.
    hit_group_and_flags: u32,
    structure: u64,
}

const _: () = assert!(size_of::<Instance>() == size_of::<vk::AccelerationStructureInstanceKHR>());

pub struct Structure {
    gpu: Rc<Gpu>,
    pub raw: vk::AccelerationStructureKHR,
    _storage: Buffer,
}

impl Structure {
    pub fn of_mesh(
        gpu: &Rc<Gpu>,
        staging: &Staging,
        mesh: &Mesh,
        preset: Preset,
        timing: Timing,
    ) -> Result<(Self, Built)> {
        let vertices = staging.upload(cast_slice(&mesh.vertices), INPUT, INPUT_ALIGNMENT)?;
        let faces = staging.upload(cast_slice(&mesh.faces), INPUT, INPUT_ALIGNMENT)?;
        let triangles = vk::AccelerationStructureGeometryTrianglesDataKHR::default()
            .vertex_format(vk::Format::R32G32B32_SFLOAT)
            .vertex_data(vk::DeviceOrHostAddressConstKHR { device_address: vertices.address })
            .vertex_stride(12)
            .max_vertex(mesh.vertices.len() as u32 - 1)
            .index_type(vk::IndexType::UINT32)
            .index_data(vk::DeviceOrHostAddressConstKHR { device_address: faces.address });
        let geometry = vk::AccelerationStructureGeometryKHR::default()
            .geometry_type(vk::GeometryTypeKHR::TRIANGLES)
            .geometry(vk::AccelerationStructureGeometryDataKHR { triangles });
        let fast = matches!(preset, Preset::Fast);
        let prefer = if fast { Prefer::PREFER_FAST_BUILD } else { Prefer::PREFER_FAST_TRACE };
        let level = vk::AccelerationStructureTypeKHR::BOTTOM_LEVEL;
        Self::build(gpu, level, geometry, mesh.faces.len() as u32, prefer, timing)
    }

    /// A top level of instances of `self`, which has to outlive every trace of it.
    pub fn instanced(
        &self,
        staging: &Staging,
        transforms: &[Transform],
        timing: Timing,
    ) -> Result<(Self, Built)> {
        let info = vk::AccelerationStructureDeviceAddressInfoKHR::default()
            .acceleration_structure(self.raw);
        // SAFETY: the structure is live, in a buffer that has an address.
        let structure =
            unsafe { self.gpu.structures.get_acceleration_structure_device_address(&info) };
        let flags = vk::GeometryInstanceFlagsKHR::TRIANGLE_FACING_CULL_DISABLE.as_raw();
        let instance = |&transform| Instance {
            transform,
            index_and_mask: 0xFF << 24,
            hit_group_and_flags: flags << 24,
            structure,
        };
        let list: Vec<_> = transforms.iter().map(instance).collect();
        let list = staging.upload(cast_slice(&list), INPUT, INPUT_ALIGNMENT)?;
        let instances = vk::AccelerationStructureGeometryInstancesDataKHR::default()
            .data(vk::DeviceOrHostAddressConstKHR { device_address: list.address });
        let geometry = vk::AccelerationStructureGeometryKHR::default()
            .geometry_type(vk::GeometryTypeKHR::INSTANCES)
            .geometry(vk::AccelerationStructureGeometryDataKHR { instances });
        let (level, count) = (vk::AccelerationStructureTypeKHR::TOP_LEVEL, transforms.len() as u32);
        Self::build(&self.gpu, level, geometry, count, Prefer::PREFER_FAST_TRACE, timing)
    }

    fn build(
        gpu: &Rc<Gpu>,
        level: vk::AccelerationStructureTypeKHR,
        geometry: vk::AccelerationStructureGeometryKHR,
        count: u32,
        prefer: Prefer,
        timing: Timing,
    ) -> Result<(Self, Built)> {
        let geometries = [geometry.flags(vk::GeometryFlagsKHR::OPAQUE)];
        let info = vk::AccelerationStructureBuildGeometryInfoKHR::default()
            .ty(level)
            .flags(prefer)
            .mode(vk::BuildAccelerationStructureModeKHR::BUILD)
            .geometries(&geometries);
        let mut sizes = vk::AccelerationStructureBuildSizesInfoKHR::default();
        let on_device = vk::AccelerationStructureBuildTypeKHR::DEVICE;
        // SAFETY: there is one count for the one geometry.
        unsafe {
            gpu.structures.get_acceleration_structure_build_sizes(
                on_device,
                &info,
                &[count],
                &mut sizes,
            );
        }

        let bytes = sizes.acceleration_structure_size;
        let usage = Usage::ACCELERATION_STRUCTURE_STORAGE_KHR;
        let storage = Buffer::new(gpu, bytes, usage, STRUCTURE_ALIGNMENT)?;
        let scratch =
            Buffer::new(gpu, sizes.build_scratch_size, Usage::empty(), gpu.scratch_alignment)?;
        let create = vk::AccelerationStructureCreateInfoKHR::default()
            .buffer(storage.raw)
            .offset(storage.offset)
            .size(bytes)
            .ty(level);
        // SAFETY: the storage has the usage and size that this needs, and is kept with it.
        let raw = unsafe { gpu.structures.create_acceleration_structure(&create, None) }
            .context("vkCreateAccelerationStructureKHR")?;
        let structure = Self { gpu: gpu.clone(), raw, _storage: storage };

        let info = info
            .dst_acceleration_structure(raw)
            .scratch_data(vk::DeviceOrHostAddressKHR { device_address: scratch.address });
        let range = vk::AccelerationStructureBuildRangeInfoKHR::default().primitive_count(count);
        let seconds = timing.build(|| {
            // SAFETY: the caller holds inputs of `count` elements with valid indices, and the
            // storage and scratch have the sizes that the driver asked for.
            gpu.run(|commands| unsafe {
                gpu.structures.cmd_build_acceleration_structures(commands, &[info], &[&[range]]);
            })
        })?;
        Ok((structure, Built { seconds, bytes: Some(bytes) }))
    }
}

impl Drop for Structure {
    fn drop(&mut self) {
        // SAFETY: the device is idle, and the handle is ours alone.
        unsafe { self.gpu.structures.destroy_acceleration_structure(self.raw, None) };
    }
}
