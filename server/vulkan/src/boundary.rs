//! The caps over a geometry's open boundary, for its winding number. The host finds them once, from
//! the leaves of its trees.

use std::{array, collections::HashMap};

use raycastd_backend::Result;
use raycastd_gpu::{Access, CommandList, Span};
use raycastd_kernels::{
    constants::{GROUP_SHIFT, IS_MIRRORED},
    layout::{self, Instance},
};
use raycastd_model::{
    NO_ID, require,
    winding::{self, Cap, MAX_CAPS, Triangle},
};

use crate::{Geometry, geometry::Kind, gpu::Gpu};

/// The tree of the caps, or `None` if there are none.
pub(crate) fn clusters(gpu: &mut Gpu, geometry: &Geometry) -> Result<Option<Span>> {
    if let Some(clusters) = geometry.0.clusters.get() {
        return Ok(clusters.clone());
    }
    let mut caps = match &geometry.0.kind {
        Kind::Scene { meshes, .. } => placed_caps(gpu, geometry, meshes)?,
        _ => {
            let own = caps_of(gpu, geometry)?;
            check_count(own.len() as u64)?;
            own.iter()
                .map(|&corners| Cap {
                    corners,
                    mask: NO_ID,
                    group: 0,
                    instance: 0,
                    position: [0.0; 3],
                })
                .collect()
        }
    };
    let (tree, mut list) = (winding::clusters(&mut caps), CommandList::default());
    let clusters = (!tree.is_empty()).then(|| gpu.upload(&mut list, &tree)).transpose()?;
    if clusters.is_some() {
        gpu.device.run(list)?;
    }
    Ok(geometry.0.clusters.get_or_init(|| clusters).clone())
}

fn check_count(caps: u64) -> Result<()> {
    let problem = format_args!(
        "the holes take {caps} triangles to cover, over the winding number's limit of {MAX_CAPS}"
    );
    Ok(require(caps <= MAX_CAPS, "geometry_id", problem)?)
}

fn caps_of<'a>(gpu: &mut Gpu, mesh: &'a Geometry) -> Result<&'a [Triangle]> {
    let (None, Some(tree)) = (mesh.0.caps.get(), &mesh.0.tree) else {
        return Ok(mesh.0.caps.get_or_init(Vec::new));
    };
    let mut leaves: Vec<layout::Triangle> = gpu.read(&tree.leaves())?;
    leaves.retain(|leaf| leaf.marks & 1 == 1);
    leaves.sort_unstable_by_key(|leaf| leaf.primitive);
    let faces: Vec<_> =
        leaves.iter().map(|leaf| array::from_fn(|i| [leaf.x[i], leaf.y[i], leaf.z[i]])).collect();
    Ok(mesh.0.caps.get_or_init(|| winding::caps(&faces)))
}

fn placed_caps(gpu: &mut Gpu, scene: &Geometry, meshes: &[Geometry]) -> Result<Vec<Cap>> {
    let mut by_tree = HashMap::new();
    for mesh in meshes {
        by_tree.insert(mesh.read(&mut Access::default()), caps_of(gpu, mesh)?);
    }
    by_tree.retain(|_, caps| !caps.is_empty());
    let Some(tree) = scene.0.tree.as_ref().filter(|_| !by_tree.is_empty()) else {
        return Ok(Vec::new());
    };
    let mut instances: Vec<Instance> = gpu.read(&tree.leaves())?;
    instances.retain(|instance| instance.mask != 0 && by_tree.contains_key(&instance.tree));
    instances.sort_unstable_by_key(|instance| instance.index);
    check_count(instances.iter().map(|instance| by_tree[&instance.tree].len() as u64).sum())?;
    let place = |instance: &Instance, &[a, b, c]: &Triangle| Cap {
        corners: if instance.traits & IS_MIRRORED == 0 { [a, b, c] } else { [a, c, b] }
            .map(|corner| snapped(instance, corner)),
        mask: instance.mask,
        group: instance.traits >> GROUP_SHIFT,
        instance: instance.index,
        position: instance.position,
    };
    Ok(instances
        .iter()
        .flat_map(|one| by_tree[&one.tree].iter().map(move |cap| place(one, cap)))
        .collect())
}

/// The same operations as `placed_axis` in `corners.glsl`.
fn snapped(instance: &Instance, corner: [f32; 3]) -> [f32; 3] {
    let noise = instance.extent.into_iter().fold(0.0, f32::max) * 2f32.powi(-44);
    array::from_fn(|axis| {
        let whole = |rounded: f32, column: usize| {
            f64::from(rounded) + f64::from(instance.remainders[axis][column])
        };
        let terms =
            (0..3).map(|k| whole(instance.to_scene[3 * axis + k], k) * f64::from(corner[k]));
        let sum = terms.fold(whole(instance.position[axis], 3), |sum, term| sum + term);
        let rounded = (sum as f32).clamp(f32::MIN, f32::MAX);
        if f64::from(rounded) != sum && rounded.abs() < noise { 0.0 } else { rounded }
    })
}
