//! From instances to leaves.

use bytemuck::{Pod, Zeroable};
use glam::{DMat3, DVec3};
use raycastd_gpu::{CommandList, Error, Location, Result};
use raycastd_kernels::{
    INSTANCE_LEAVES,
    layout::{self, LEAF_BYTES},
    params::InstanceParams,
};

use super::{
    site::Site,
    tree::{self, Items},
};
use crate::{
    Geometry, Preset,
    geometry::{Condition, Kind},
    require,
    workshop::Workshop,
};

/// A matrix whose unit rows, and unit columns, span less volume than this is singular within the
/// rounding of its entries.
const MIN_VOLUME: f64 = 1e-12;
/// Leaves room in f32 to multiply by a coordinate.
const MAX_ENTRY: f64 = 1e28;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Instance {
    /// Row-major, from the mesh's coordinates to the scene's.
    pub transform: [[f64; 4]; 3],
    /// An index into the scene's meshes.
    pub mesh: u32,
    pub mask: u32,
}

/// The largest sum of the sizes of a row's entries. Matrices here hold their rows as columns.
fn norm(rows: DMat3) -> f64 {
    (rows.abs().transpose() * DVec3::ONE).max_element()
}

impl Instance {
    /// Says what is wrong with the transform, if anything.
    pub fn check(&self) -> std::result::Result<(), &'static str> {
        self.matrices().map(drop)
    }

    /// The rows of the linear part, and of its inverse.
    fn matrices(&self) -> std::result::Result<(DMat3, DMat3), &'static str> {
        let entries = self.transform.as_flattened();
        if !entries.iter().all(|x| x.is_finite()) {
            return Err("the transform is not finite");
        }
        if entries.iter().any(|x| x.abs() > MAX_ENTRY) {
            return Err("the transform is too large for 32-bit floats");
        }
        let rows = DMat3::from_cols_array_2d(&self.transform.map(|[x, y, z, _]| [x, y, z]));
        let lengths = |m: DMat3| m.x_axis.length() * m.y_axis.length() * m.z_axis.length();
        if rows.determinant().abs() <= MIN_VOLUME * lengths(rows).min(lengths(rows.transpose())) {
            return Err("the transform is singular");
        }
        let inverse = rows.inverse();
        if !inverse.is_finite() || norm(inverse) > MAX_ENTRY {
            return Err("the transform is too near singular for 32-bit floats");
        }
        Ok((rows, inverse))
    }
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

pub(crate) fn scene(
    shop: &mut Workshop,
    meshes: &[Geometry],
    instances: &[Instance],
) -> Result<Geometry> {
    let limit = shop.info.max_instances;
    require(instances.len() <= limit as usize, || {
        format!("{} instances are over this device's limit of {limit}", instances.len())
    })?;
    require(!meshes.iter().any(Geometry::is_scene), || "a scene cannot hold a scene".into())?;

    let bytes = (instances.len() * size_of::<layout::Instance>()) as u64;
    let memory = shop.allocate(bytes, Location::Device)?;
    let mut upload = CommandList::default();
    let trees = meshes.iter().map(|mesh| mesh.0.tree.as_ref());
    let addresses: Vec<_> =
        trees.map(|tree| tree.map(|tree| upload.embed(&memory, &tree.memory))).collect();
    let (mut records, mut condition) = (Vec::with_capacity(instances.len()), Condition::NONE);
    for (index, instance) in (0..).zip(instances) {
        let refuse = |why| Error::Invalid(format!("instance {index}: {why}"));
        let (rows, inverse) = instance.matrices().map_err(refuse)?;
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
    let staging = shop.allocate(size_of_val(records.as_slice()) as u64, Location::Host)?;
    staging.store(&records);
    upload.copy(&staging, &memory);
    drop(staging);
    let mut site = Site::new(shop, upload, count)?;
    let leaves = site.array(count, LEAF_BYTES)?;
    site.list.fill(&site.survey, 0);
    site.pass(&INSTANCE_LEAVES, count, |access, survey| InstanceParams {
        instances: access.read(&memory),
        survey: access.write(survey),
        leaves: access.write(&leaves),
        count,
        padding: 0,
    })?;
    let survey = site.read_survey()?;
    let items = Items::Instances { instances: &memory, meshes };
    let tree = tree::build(&mut site, &survey, leaves, count, items, Preset::Default)?;
    Ok(Geometry::new(Some(tree), kind, site.nanos))
}
