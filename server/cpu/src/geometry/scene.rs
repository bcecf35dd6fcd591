//! Building a scene's trees: one over all instances, and one for each world.

use std::sync::{Arc, OnceLock};

use raycastd_backend::{Error, Result};
use raycastd_model::{self as model, NO_ID, check_worlds, require, winding::Cluster};
use rayon::prelude::*;

use super::{instance::Instance, mesh::Mesh};
use crate::{
    memory::{Array, Budget, Reservation},
    tree::{Child, Costs, Item, Leaves, Outline, Tree},
};

/// The instances that one thread takes of a pass.
const RUN: usize = 256;

pub struct Scene {
    /// Its stack size allows for the meshes'.
    pub tree: Tree,
    pub instances: Vec<Instance>,
    /// The root over the instances with no world, and then each world's. Empty if none has a world.
    group_roots: Vec<Child>,
    pub boundary: OnceLock<Array<Cluster>>,
    pub reservation: Reservation,
}

struct Instances;

impl Leaves for Instances {
    const COSTS: Costs = Costs { leaf_size: 1, leaf: 1.0 };
    const WORDS: usize = 0;

    fn write(&self, _: usize, items: &[Item], _: &mut [f32]) -> Child {
        Child::instance(items[0].number())
    }
}

impl Scene {
    pub fn build(
        budget: &Budget,
        meshes: &[Arc<Mesh>],
        given: &[model::Instance],
        worlds: &[u32],
    ) -> Result<Self> {
        require([0, given.len()].contains(&worlds.len()), "worlds", "one for each instance")?;
        check_worlds(worlds)?;
        let group_of = |item: &Item| worlds[item.number() as usize].wrapping_add(1) as usize;
        let last_world = worlds.iter().copied().filter(|&world| world != NO_ID).max();
        let group_count = last_world.map_or(0, |last| last as usize + 2);
        let reservation = budget
            .reserve(given.len() * size_of::<Instance>() + group_count * size_of::<Child>())?;
        let _scratch =
            budget.reserve(2 * given.len() * (size_of::<Item>() + Outline::scratch_bytes(1)))?;
        let instances = place(meshes, given, worlds)?;
        let seen = instances
            .par_iter()
            .with_min_len(RUN)
            .enumerate()
            .filter(|(_, instance)| instance.mask != 0);
        let mut all: Vec<Item> =
            seen.map(|(index, instance)| Item::new(instance.bounds(), index as u32)).collect();

        let mut grouped = if group_count == 0 { Vec::new() } else { all.clone() };
        grouped.par_sort_by_key(group_of);
        let mut sets = vec![&mut all[..]];
        sets.extend(grouped.chunk_by_mut(|a, b| group_of(a) == group_of(b)));
        let groups: Vec<usize> = sets[1..].iter().map(|set| group_of(&set[0])).collect();
        let outlines: Vec<_> = sets.into_par_iter().map(Outline::new::<Instances>).collect();

        let bounds = outlines[0].bounds();
        let mut nodes = Array::zeroed(budget, outlines.iter().map(Outline::node_count).sum())?;
        let (mut rest, mut first_node, mut shares) = (&mut nodes[..], 0, Vec::new());
        for outline in outlines {
            let count = outline.node_count();
            shares.push((outline, rest.split_off_mut(..count).unwrap_or_default(), first_node));
            first_node += count;
        }
        let mut group_roots = vec![Child::NONE; group_count];
        for (group, (.., first_node)) in groups.into_iter().zip(&shares[1..]) {
            group_roots[group] = Child(*first_node as u32);
        }
        let write = |(outline, nodes, first): (Outline, _, _)| {
            outline.write(&Instances, &mut [], nodes, first)
        };
        let own_stack = shares.into_par_iter().map(write).max().unwrap_or(0);
        let mesh_stack = meshes.iter().map(|mesh| mesh.tree.stack_size).max().unwrap_or(0);
        // A second root, and the mark below a mesh's entries.
        let tree = Tree { nodes, bounds, stack_size: own_stack + mesh_stack + 2 };
        Ok(Self { tree, instances, group_roots, boundary: OnceLock::new(), reservation })
    }

    /// Where a ray of this world starts.
    #[inline]
    pub fn roots(&self, world: u32) -> impl Iterator<Item = Child> {
        let root = |group: usize| self.group_roots.get(group).copied().unwrap_or(Child::NONE);
        let sees_all = world == NO_ID || self.group_roots.is_empty();
        let roots =
            if sees_all { [Child::ROOT, Child::NONE] } else { [root(0), root(world as usize + 1)] };
        roots.into_iter().filter(|&root| root != Child::NONE)
    }
}

fn place(meshes: &[Arc<Mesh>], given: &[model::Instance], worlds: &[u32]) -> Result<Vec<Instance>> {
    let place = |(index, instance): (usize, &model::Instance)| {
        let world = worlds.get(index).copied().unwrap_or(NO_ID);
        let mesh = meshes.get(instance.mesh as usize).ok_or("no such mesh");
        mesh.and_then(|mesh| Instance::new(mesh.clone(), instance.transform, instance.mask, world))
            .map_err(|why| Error::Invalid(format!("instance {index}: {why}")))
    };
    given.par_iter().with_min_len(RUN).enumerate().map(place).collect()
}
