//! The caps that span a geometry's open boundary, which the winding number needs (see the model's
//! `winding`). They are made when they are first asked for.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, OnceLock},
};

use raycastd_backend::Result;
use raycastd_model::{
    require,
    winding::{self, Cap, Cluster, MAX_CAPS, Triangle},
};

use super::{instance::Instance, leaf::Leaf, mesh::Mesh, scene::Scene, shape::Shape};
use crate::memory::{Array, Budget};

/// What finding a mesh's boundary takes for each face.
const SCRATCH_BYTES: usize = 160;

impl Shape {
    fn boundary_cell(&self) -> &OnceLock<Array<Cluster>> {
        match self {
            Self::Mesh(mesh) => &mesh.boundary,
            Self::Scene(scene) => &scene.boundary,
        }
    }

    /// The tree of caps, once [`find_boundary`](Self::find_boundary) has made it.
    pub fn boundary(&self) -> &[Cluster] {
        self.boundary_cell().get().map_or(&[], |clusters| clusters)
    }

    pub fn find_boundary(&self, budget: &Budget) -> Result<()> {
        if self.boundary_cell().get().is_some() {
            return Ok(());
        }
        let mut caps = match self {
            Self::Mesh(mesh) => {
                let cap = |corners| Cap {
                    corners,
                    mask: u32::MAX,
                    group: 0,
                    instance: 0,
                    position: [0.0; 3],
                };
                let own = caps_of(mesh, budget)?;
                check_count(own.len() as u64)?;
                own.into_iter().map(cap).collect()
            }
            Self::Scene(scene) => placed_caps(scene, budget)?,
        };
        let clusters = winding::clusters(&mut caps);
        let mut kept = Array::zeroed(budget, clusters.len())?;
        kept.copy_from_slice(&clusters);
        self.boundary_cell().get_or_init(|| kept);
        Ok(())
    }
}

fn check_count(count: u64) -> Result<()> {
    let problem = format_args!(
        "the holes take {count} triangles to cover, over the winding number's limit of {MAX_CAPS}"
    );
    Ok(require(count <= MAX_CAPS, "geometry_id", problem)?)
}

/// From the faces in the order of their numbers, so that the caps do not depend on the tree.
fn caps_of(mesh: &Mesh, budget: &Budget) -> Result<Vec<Triangle>> {
    let _scratch = budget.reserve(mesh.face_count * SCRATCH_BYTES)?;
    let mut faces = vec![None; mesh.face_count];
    for (child, _) in
        mesh.tree.nodes.iter().flat_map(|node| node.slots()).filter(|(child, _)| child.is_leaf())
    {
        let leaf = Leaf::at(&mesh.triangles, child);
        for lane in 0..leaf.count {
            let rows = [0, 1, 2].map(|axis| leaf.row(lane, axis));
            faces[leaf.primitive(lane) as usize] =
                Some([0, 1, 2].map(|corner| rows.map(|row| row[corner])));
        }
    }
    Ok(winding::caps(&Vec::from_iter(faces.into_iter().flatten())))
}

fn placed_caps(scene: &Scene, budget: &Budget) -> Result<Vec<Cap>> {
    let seen = || (0..).zip(&scene.instances).filter(|(_, instance)| instance.mask != 0);
    let (mut of_mesh, mut count) = (HashMap::<_, Vec<Triangle>>::new(), 0);
    for (_, Instance { mesh, .. }) in seen() {
        count += match of_mesh.entry(Arc::as_ptr(mesh)) {
            Entry::Occupied(known) => known.get().len(),
            Entry::Vacant(place) => place.insert(caps_of(mesh, budget)?).len(),
        } as u64;
    }
    check_count(count)?;
    let _scratch =
        budget.reserve(count as usize * (size_of::<Cap>() + 3 * size_of::<Cluster>()))?;
    let mut caps = Vec::with_capacity(count as usize);
    for (index, instance) in seen() {
        caps.extend(of_mesh[&Arc::as_ptr(&instance.mesh)].iter().map(|corners| {
            let own = [0, 1, 2].map(|axis| corners.map(|corner| f64::from(corner[axis])));
            let rows = [0, 1, 2].map(|axis| instance.place(&own, axis));
            // A mirrored instance keeps its front outside.
            let order = if instance.is_mirrored { [0, 2, 1] } else { [0, 1, 2] };
            let corners = order.map(|corner| rows.map(|row| instance.snap(row[corner]) as f32));
            let (mask, group, position) =
                (instance.mask, instance.world.wrapping_add(1), instance.position.into());
            Cap { corners, mask, group, instance: index, position }
        }));
    }
    Ok(caps)
}
