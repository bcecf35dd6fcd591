//! Scenes whose transforms lie in a client's memory.

use std::{collections::BTreeMap, sync::PoisonError};

use raycastd_backend::{Error, Filling, MemoryRange, Result};
use raycastd_gpu::{CommandList, Location, Span};
use raycastd_kernels::{
    INSTANCE_RECORDS,
    layout::{self, LEAF_BYTES, MeshEntry},
    params::RecordParams,
};
use raycastd_model::{Instance, Placement, Which, geometry::TRANSFORM_PROBLEMS, require};

use super::{
    shape::SharedShape,
    verdict::{Findings, Making},
};
use crate::{
    Geometry,
    build::{Builder, Instances, Worlds, check_count, reshape, scene_kind},
    gather::{Check, Gatherer, Target},
    geometry::{BOUNDS_BYTES, Kind, Template},
    gpu::Gpu,
};

/// A tree's cost hardly shows the decay within small worlds, so it is built again this often.
const MAX_REFITS: u32 = 256;

struct SceneTemplate {
    /// The model's `Instance`s.
    instances: Span,
    count: u32,
    worlds: Option<Worlds>,
    /// How many instances each mesh has.
    uses: BTreeMap<u32, u64>,
    shape: SharedShape,
}

pub(crate) fn template(gpu: &mut Gpu, instances: &[Instance], worlds: &[u32]) -> Result<Geometry> {
    check_count("instances", instances.len() as u64, gpu.capabilities.max_instances)?;
    let (mut list, mut uses, count) =
        (CommandList::default(), BTreeMap::new(), instances.len() as u32);
    instances.iter().for_each(|instance| *uses.entry(instance.mesh).or_default() += 1);
    let worlds = Worlds::upload(gpu, &mut list, worlds, instances.len())?;
    let instances = gpu.upload(&mut list, instances)?;
    Builder::new(gpu, list, count)?.submit()?.wait()?;
    let template = SceneTemplate { instances, count, worlds, uses, shape: SharedShape::default() };
    Ok(Geometry::new(None, Kind::Template(Box::new(template)), 0))
}

impl Template for SceneTemplate {
    fn fill(
        &self,
        mut gatherer: Gatherer,
        meshes: &[Geometry],
        filling: &Filling,
    ) -> Result<Geometry> {
        let Filling::Scene { placements, frame, merged } = filling else {
            return Err(Error::Invalid("template: a scene's takes transforms".into()));
        };
        let kind = scene_kind(meshes, self.uses.iter().map(|(&mesh, &count)| (mesh, count)))?;
        require(frame.mesh_origins.len() == meshes.len(), "meshes", "each needs its origin")?;
        let (mut list, bounds) = (CommandList::default(), gatherer.gpu.array(1, BOUNDS_BYTES)?);
        list.fill(&bounds, 0);
        let placed = self.placed(&mut gatherer, &mut list, placements)?;
        if let Some(range) = *merged {
            let output = gatherer.attached.output(gatherer.gpu, range, placed.size())?;
            require(output.is_in_place(), "header.merged", "the device cannot reach it")?;
            list.copy(&placed, &output.span);
        }

        let Gatherer { gpu, mut checks, .. } = gatherer;
        let mut builder = Builder::new(gpu, list, self.count)?;
        let mut old = self.shape.lock().unwrap_or_else(PoisonError::into_inner);
        old.take_if(|old| old.refits >= MAX_REFITS);
        let new = old.as_mut().map(|old| old.blank(builder.gpu)).transpose()?;
        // Whatever owns the meshes' addresses must not be scratch, which would keep them alive.
        let owner = match &new {
            Some(new) => new.whole.clone(),
            None => builder.gpu.allocate(0, Location::Device)?,
        };
        let entry = |(mesh, &origin): (&Geometry, _)| {
            let tree =
                mesh.0.tree.as_ref().map_or(0, |tree| builder.list.embed(&owner, &tree.memory));
            MeshEntry { tree, origin }
        };
        let entries: Vec<_> = meshes.iter().zip(&frame.mesh_origins).map(entry).collect();
        let table = builder.gpu.staged(&mut builder.list, &entries)?;

        let describe = |fault: u32| {
            let problem = TRANSFORM_PROBLEMS[(fault as usize).wrapping_sub(1) % 4];
            format!("instances[{}]: {problem}", fault >> 3)
        };
        let check =
            (!frame.hides_invalid).then(|| Check::new(builder.gpu, describe)).transpose()?;
        let records = builder.gpu.array(self.count, size_of::<layout::Instance>() as u64)?;
        builder.pass(&INSTANCE_RECORDS, self.count, |access, _| RecordParams {
            placed: access.read(&placed),
            meshes: access.read(&table),
            instances: access.write(&records),
            fault: check.as_ref().map_or(0, |check| access.write(&check.word)),
            bounds: access.write(&bounds),
            origin: frame.origin,
            count: self.count,
            padding: 0,
        })?;
        checks.extend(check);

        let instances =
            Instances { records, count: self.count, worlds: self.worlds.as_ref(), meshes };
        let (tree, making) = if let Some((old, new)) = old.as_ref().zip(new) {
            let leaves = builder.gpu.array(self.count, LEAF_BYTES)?;
            instances.survey(&mut builder, &leaves)?;
            reshape(&mut builder, [&old.tree, &new], true, [&instances.records, &leaves])?;
            (Some(new), Making::Refitted)
        } else {
            ((self.count > 0).then(|| instances.tree(&mut builder)).transpose()?, Making::Built)
        };
        drop(old);
        let (meshes, shape) = (meshes.to_vec(), self.shape.clone());
        Findings { checks, extent: bounds.clone(), bounds, meshes, shape, making }
            .submit(builder, tree, kind)
    }
}

impl SceneTemplate {
    /// A copy of the instances with the placements' transforms.
    fn placed(
        &self,
        gatherer: &mut Gatherer,
        list: &mut CommandList,
        placements: &[Placement<MemoryRange>],
    ) -> Result<Span> {
        type Given = Placement<MemoryRange>;
        let placed = gatherer.gpu.scratch(self.instances.size(), Location::Device)?;
        list.copy(&self.instances, &placed);
        for placement in placements {
            let count = placement.check(self.count, |range| range.length)?;
            let (mut places, mut run) = (None, (0, 1));
            match &placement.which {
                &Which::Run { first, step } => run = (first, step),
                Which::Listed(view) => {
                    let target = (
                        Target::Places(self.count),
                        &*places.insert(gatherer.gpu.array(count, 4)?),
                    );
                    let mut gather =
                        gatherer.gather((Given::WHICH, view), 0..count.into(), target, [0.0; 3])?;
                    list.fill(gather.places.insert(gatherer.gpu.array(self.count, 4)?), 0);
                    gather.record(gatherer.gpu, list)?;
                }
            }
            for view in &placement.transforms {
                let target = (Target::Instances, &placed);
                let mut gather = gatherer.gather(
                    (Given::TRANSFORMS, view),
                    0..count.into(),
                    target,
                    [0.0; 3],
                )?;
                (gather.params.first_place, gather.params.place_step) = run;
                gather.places = places.clone();
                gather.record(gatherer.gpu, list)?;
            }
        }
        Ok(placed)
    }
}
