//! From instances to leaves.

use glam::DMat3;
use raycastd_backend::{Error, Result};
use raycastd_gpu::{CommandList, Location, Span};
use raycastd_kernels::{
    INSTANCE_LEAVES,
    constants::{IS_EVEN, IS_MIRRORED, MAX_EVEN_CONDITION},
    layout::{self, LEAF_BYTES},
    params::InstanceParams,
};
use raycastd_model::{
    INSTANCES_A_TASK, Instance, Preset, check_worlds,
    geometry::{invert, norm},
    require,
};
use rayon::prelude::*;

use super::{
    builder::{Builder, check_count},
    tree::{self, Items},
};
use crate::{
    Geometry,
    geometry::{Kind, Tree},
    gpu::Gpu,
};

/// Each instance's world, in device memory.
pub(crate) struct Worlds {
    memory: Span,
    /// One for the instances with no world, and one for each world up to the last.
    group_count: u32,
}

impl Worlds {
    /// `None` unless some of the `count` instances has a world.
    pub fn upload(
        gpu: &mut Gpu,
        list: &mut CommandList,
        worlds: &[u32],
        count: usize,
    ) -> Result<Option<Self>> {
        require([0, count].contains(&worlds.len()), "worlds", "one for each instance")?;
        check_worlds(worlds)?;
        let last = worlds.iter().map(|world| world.wrapping_add(1)).max().filter(|&last| last > 0);
        last.map(|last| Ok(Self { memory: gpu.upload(list, worlds)?, group_count: last + 1 }))
            .transpose()
    }
}

/// A scene's input, in device memory.
pub(crate) struct Instances<'a> {
    /// At least one [`layout::Instance`].
    pub records: Span,
    pub count: u32,
    pub worlds: Option<&'a Worlds>,
    pub meshes: &'a [Geometry],
}

impl Instances<'_> {
    /// Starts the survey afresh, and fills `leaves`.
    pub fn survey(&self, builder: &mut Builder, leaves: &Span) -> Result<()> {
        builder.list.fill(&builder.survey, 0);
        builder.pass(&INSTANCE_LEAVES, self.count, |access, survey| InstanceParams {
            instances: access.write(&self.records),
            worlds: self.worlds.map_or(0, |worlds| access.read(&worlds.memory)),
            survey: access.write(survey),
            leaves: access.write(leaves),
            count: self.count,
            padding: 0,
        })
    }

    pub fn tree(&self, builder: &mut Builder) -> Result<Tree> {
        let leaves = builder.array(self.count, LEAF_BYTES)?;
        self.survey(builder, &leaves)?;
        let survey = builder.read_survey()?;
        let group_count = self.worlds.map_or(0, |worlds| worlds.group_count);
        let items = Items::Instances { records: &self.records, meshes: self.meshes, group_count };
        tree::build(builder, &survey, leaves, self.count, items, Preset::Default)
    }
}

/// For a scene that has `uses` instances of each of its `meshes`.
pub(crate) fn scene_kind(
    meshes: &[Geometry],
    uses: impl Iterator<Item = (u32, u64)>,
) -> Result<Kind> {
    let is_mesh = |mesh: &Geometry| matches!(mesh.0.kind, Kind::Mesh { .. });
    require(meshes.iter().all(is_mesh), "meshes", "a scene cannot hold a scene")?;
    let leaves = uses.map(|(mesh, count)| Some(meshes.get(mesh as usize)?.leaves() * count));
    let mesh_leaves = leaves
        .sum::<Option<u64>>()
        .ok_or_else(|| Error::Invalid("instances: no such mesh".into()))?;
    Ok(Kind::Scene {
        meshes: meshes.to_vec(),
        mesh_depth: meshes.iter().map(Geometry::depth).max().unwrap_or(0),
        mesh_leaves,
    })
}

/// Factors that make gaps along the mesh's axes into a lower bound of a distance in the scene.
///
/// A step `d` in the scene moves `row · d` along an axis, for that row of the inverse. With unit
/// rows, the squares of those moves add up to at most `|d|²` times the largest eigenvalue of the
/// rows' Gram matrix, which its norm bounds. It is 1 for a rotation times a scale on each axis.
fn gap_scale(inverse: DMat3) -> [f32; 3] {
    let rows = [inverse.x_axis, inverse.y_axis, inverse.z_axis];
    let units = DMat3::from_cols_array_2d(&rows.map(|row| row.normalize().to_array()));
    let stretch = norm(units.transpose() * units).sqrt();
    rows.map(|row| (1.0 / (row.length() * stretch)) as f32)
}

/// `instance_records.comp` does the same on the device.
fn record(index: u32, instance: &Instance, tree: u64) -> Result<layout::Instance> {
    let refuse = |why| Error::Invalid(format!("instance {index}: {why}"));
    let (rows, inverse) = invert(&instance.transform).map_err(refuse)?;
    let is_even = norm(rows) * norm(inverse) <= MAX_EVEN_CONDITION.into();
    Ok(layout::Instance {
        to_mesh: inverse.as_mat3().to_cols_array(),
        position: instance.transform.map(|row| row[3] as f32),
        tree,
        mask: instance.mask,
        index,
        extent: [0.0; 3],
        traits: (u32::from(is_even) * IS_EVEN)
            | (u32::from(rows.determinant() < 0.0) * IS_MIRRORED),
        to_scene: rows.as_mat3().to_cols_array(),
        gap_scale: gap_scale(inverse),
        remainders: instance.transform.map(|row| row.map(|x| (x - f64::from(x as f32)) as f32)),
    })
}

pub(crate) fn scene(
    gpu: &mut Gpu,
    meshes: &[Geometry],
    instances: &[Instance],
    worlds: &[u32],
) -> Result<Geometry> {
    check_count("instances", instances.len() as u64, gpu.capabilities.max_instances)?;
    let kind = scene_kind(meshes, instances.iter().map(|instance| (instance.mesh, 1)))?;
    let bytes = (instances.len() * size_of::<layout::Instance>()) as u64;
    let memory = gpu.allocate(bytes, Location::Device)?;
    let mut upload = CommandList::default();
    let trees = meshes.iter().map(|mesh| mesh.0.tree.as_ref());
    let addresses: Vec<_> =
        trees.map(|tree| tree.map_or(0, |tree| upload.embed(&memory, &tree.memory))).collect();

    let mut records = bytemuck::zeroed_vec::<layout::Instance>(instances.len());
    let pairs = records.par_iter_mut().zip(instances).enumerate().with_min_len(INSTANCES_A_TASK);
    pairs.try_for_each(|(index, (place, instance))| {
        record(index as u32, instance, addresses[instance.mesh as usize]).map(|made| *place = made)
    })?;
    records.retain(|record| record.tree != 0 && record.mask != 0);
    if records.is_empty() {
        return Ok(Geometry::new(None, kind, 0));
    }
    let count = records.len() as u32;
    gpu.upload_to(&mut upload, bytemuck::cast_slice(&records), &memory)?;
    let worlds = Worlds::upload(gpu, &mut upload, worlds, instances.len())?;
    let mut builder = Builder::after(gpu, upload, count)?;
    let tree =
        Instances { records: memory, count, worlds: worlds.as_ref(), meshes }.tree(&mut builder)?;
    Ok(Geometry::new(Some(tree), kind, builder.nanos))
}
