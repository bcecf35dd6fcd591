//! From instances to leaves.

use glam::DMat3;
use raycastd_backend::{Error, Result};
use raycastd_gpu::{CommandList, Location};
use raycastd_kernels::{
    INSTANCE_LEAVES,
    layout::{self, LEAF_BYTES},
    params::InstanceParams,
};
use raycastd_model::{
    Instance, Preset,
    geometry::{MAX_ENTRY, invert, norm},
    require,
};

use super::{
    builder::Builder,
    tree::{self, Items},
};
use crate::{
    Geometry,
    geometry::{Condition, Kind},
    gpu::Gpu,
};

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

pub(crate) fn scene(
    gpu: &mut Gpu,
    meshes: &[Geometry],
    instances: &[Instance],
) -> Result<Geometry> {
    let limit = gpu.capabilities.max_instances;
    let problem = format_args!("{} are over this device's limit of {limit}", instances.len());
    require(instances.len() <= limit as usize, "instances", problem)?;
    require(!meshes.iter().any(Geometry::is_scene), "meshes", "a scene cannot hold a scene")?;

    let bytes = (instances.len() * size_of::<layout::Instance>()) as u64;
    let memory = gpu.allocate(bytes, Location::Device)?;
    let mut upload = CommandList::default();
    let trees = meshes.iter().map(|mesh| mesh.0.tree.as_ref());
    let addresses: Vec<_> =
        trees.map(|tree| tree.map(|tree| upload.embed(&memory, &tree.memory))).collect();
    let (mut records, mut condition) = (Vec::with_capacity(instances.len()), Condition::NONE);
    for (index, instance) in (0..).zip(instances) {
        let refuse = |why| Error::Invalid(format!("instance {index}: {why}"));
        let (rows, inverse) = invert(&instance.transform).map_err(refuse)?;
        let address =
            addresses.get(instance.mesh as usize).ok_or_else(|| refuse("no such mesh"))?;
        let Some(tree) = *address else { continue };
        let raise = |worst: f32, own: f64| worst.max(own.min(MAX_ENTRY) as f32);
        condition = Condition {
            of_rays: raise(condition.of_rays, norm(inverse.abs() * rows.abs())),
            of_points: raise(condition.of_points, norm(rows) * norm(inverse)),
        };
        records.push(layout::Instance {
            to_mesh: inverse.as_mat3().to_cols_array(),
            position: instance.transform.map(|row| row[3] as f32),
            tree,
            mask: instance.mask,
            index,
            to_scene: rows.as_mat3().to_cols_array(),
            gap_scale: gap_scale(inverse),
        });
    }
    let mesh_depth = meshes.iter().map(Geometry::depth).max().unwrap_or(0);
    let mesh_leaves = instances.iter().map(|one| meshes[one.mesh as usize].leaves()).sum();
    let kind = Kind::Scene { condition, mesh_depth, mesh_leaves };
    if records.is_empty() {
        return Ok(Geometry::new(None, kind, 0));
    }

    let count = records.len() as u32;
    let staging = gpu.allocate(size_of_val(records.as_slice()) as u64, Location::Host)?;
    staging.store(&records);
    upload.copy(&staging, &memory);
    drop(staging);
    let mut builder = Builder::new(gpu, upload, count)?;
    let leaves = builder.array(count, LEAF_BYTES)?;
    builder.list.fill(&builder.survey, 0);
    builder.pass(&INSTANCE_LEAVES, count, |access, survey| InstanceParams {
        instances: access.read(&memory),
        survey: access.write(survey),
        leaves: access.write(&leaves),
        count,
        padding: 0,
    })?;
    let survey = builder.read_survey()?;
    let items = Items::Instances { instances: &memory, meshes };
    let tree = tree::build(&mut builder, &survey, leaves, count, items, Preset::Default)?;
    Ok(Geometry::new(Some(tree), kind, builder.nanos))
}
