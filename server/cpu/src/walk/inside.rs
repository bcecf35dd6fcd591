//! Whether points are inside, under each rule. The one here goes by the parity of crossings.

use glam::Vec3A;
use raycastd_model::{Cull, InsideRule, NO_ID, Ray};

use super::{
    batch::{Batch, Filter, Overdue},
    tracer::Tracer,
};
use crate::{
    geometry::Shape,
    tree::{Bounds, Child},
};

/// In the mesh's space. They avoid the axes and diagonals that models are drawn along.
const PROBES: [[f32; 3]; 3] =
    [[1.0, 0.4142135, 0.7320508], [-0.2360679, -1.0, 0.6457513], [-0.6055512, 0.3166247, -1.0]];
/// The pairs that are tested at once.
const MAX_PAIRS: usize = 4096;

/// A point, and an instance whose box holds it. A lone mesh is [`NO_ID`].
#[derive(Clone, Copy)]
struct Pair {
    point: usize,
    instance: u32,
}

fn holds(bounds: Bounds, point: Vec3A) -> bool {
    (bounds.low.cmple(point) & point.cmple(bounds.high)).all()
}

impl Tracer<'_> {
    pub fn inside(&self, batch: Batch, rule: InsideRule) -> Result<Vec<bool>, Overdue> {
        match rule {
            InsideRule::Winding => Ok(self
                .winding_numbers(batch, true)?
                .into_iter()
                .map(|number| number.abs() >= 0.5)
                .collect()),
            InsideRule::Enclosed => self.enclosed(batch),
            _ => self.inside_by_parity(batch),
        }
    }

    /// A point is inside an instance if two of its three probes count odd.
    fn inside_by_parity(&self, batch: Batch) -> Result<Vec<bool>, Overdue> {
        let (mut inside, mut pairs, mut stack) =
            (vec![false; batch.rays.len()], Vec::new(), Vec::new());
        for point in 0..batch.rays.len() {
            self.list_pairs(batch, point, &mut stack, &mut pairs);
            if pairs.len() < MAX_PAIRS && point + 1 < batch.rays.len() {
                continue;
            }
            let [first, second] =
                [self.are_odd(batch, &pairs, 0)?, self.are_odd(batch, &pairs, 1)?];
            let mut undecided = Vec::new();
            for ((pair, first), second) in pairs.drain(..).zip(first).zip(second) {
                inside[pair.point] |= first && second;
                undecided.extend((first != second).then_some(pair));
            }
            for (pair, third) in undecided.iter().zip(self.are_odd(batch, &undecided, 2)?) {
                inside[pair.point] |= third;
            }
            batch.check_time()?;
        }
        Ok(inside)
    }

    fn list_pairs(
        &self,
        batch: Batch,
        point: usize,
        stack: &mut Vec<Child>,
        pairs: &mut Vec<Pair>,
    ) {
        let (at, filter) = (Vec3A::from_array(batch.rays[point].origin), batch.filter(point));
        let Shape::Scene(scene) = self.shape else {
            return pairs
                .extend(filter.sees_lone_mesh().then_some(Pair { point, instance: NO_ID }));
        };
        stack.extend(scene.roots(filter.world));
        while let Some(child) = stack.pop() {
            if child.is_node() {
                let slots = scene.tree.nodes[child.index()].slots();
                stack
                    .extend(slots.filter(|(_, bounds)| holds(*bounds, at)).map(|(child, _)| child));
            } else if filter.sees(child.index(), &scene.instances[child.index()]) {
                pairs.push(Pair { point, instance: child.index() as u32 });
            }
        }
    }

    fn are_odd(&self, batch: Batch, pairs: &[Pair], probe: usize) -> Result<Vec<bool>, Overdue> {
        let ray = |pair: &Pair| {
            let direction = match self.shape {
                Shape::Mesh(_) => PROBES[probe],
                Shape::Scene(scene) => (scene.instances[pair.instance as usize].to_scene
                    * Vec3A::from(PROBES[probe]))
                .into(),
            };
            Ray {
                origin: batch.rays[pair.point].origin,
                t_min: 0.0,
                direction,
                t_max: f32::INFINITY,
            }
        };
        let rays: Vec<Ray> = pairs.iter().map(ray).collect();
        let placed = pairs.iter().filter(|pair| pair.instance != NO_ID);
        let filters: Vec<_> =
            placed.map(|pair| Filter { only_instance: pair.instance, ..Filter::NONE }).collect();
        let mut are_odd = vec![false; pairs.len()];
        let probes = Batch { rays: &rays, filters: &filters, cull: Cull::None, ..batch };
        self.crossings(probes, &mut |ray, _, _| are_odd[ray] ^= true)?;
        Ok(are_odd)
    }
}
