//! The walk that takes any rays, on any geometry.
//!
//! One ray's steps each wait for the last, for memory, and on branches that no processor predicts.
//! So many rays are in flight, in queues by what each needs next, and a queue is worked off in a
//! loop with no such branch. The steps of different rays then overlap, and what a ray reads next
//! has a whole turn to arrive in the cache.

use fearless_simd::prelude::*;
use glam::Vec3A;
use raycastd_model::NO_ID;

use super::{
    batch::{Batch, Overdue},
    boxes::{Octant, Side, Stack, spans},
    search::{Goal, Search},
    shear::Shear,
};
use crate::{
    exact::{ScaledRay, axes_of, meet, meet_for_path, uv_of},
    geometry::{Face, Hit, Instance, Leaf, Shape},
    simd::prefetch,
    tree::{Child, Node},
};

/// The rays in flight.
const WALKS: usize = 32;
/// The turns between looks at the clock.
const TIMED_TURNS: u32 = 1024;

/// One ray's state. What a visit to a node reads comes first.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Walk<'a> {
    /// This and what follows, up to `ray`, is in the space of the tree that the walk is in.
    entry: Side,
    octant: Octant,
    interval: [f32; 2],
    /// What it visits next, and the top of its stack.
    next: u32,
    top: u32,
    bottom: u32,
    index: u32,
    instance: u32,
    /// Differs from the entry's only in an instance, and for a path.
    exit_origin: [f32; 3],
    nodes: &'a [Node],
    shear: Shear,
    triangles: &'a [f32],
    ray: ScaledRay,
    /// Of the best hit, or zero before the first.
    best_ids: u64,
}

/// Numbers of walks. Its length stays in a register, which it would not beside the array.
struct Queue<'a> {
    walks: &'a mut [u8; 256],
    length: usize,
}

impl Queue<'_> {
    #[inline(always)]
    fn push_if(&mut self, walk: usize, condition: bool) {
        self.walks[self.length % 256] = walk as u8;
        self.length += usize::from(condition);
    }

    #[inline(always)]
    fn get(&self, position: usize) -> usize {
        usize::from(self.walks[position % 256]) % WALKS
    }

    /// Empties it, and gives the positions that were in use.
    #[inline(always)]
    fn drain(&mut self) -> std::ops::Range<usize> {
        0..std::mem::take(&mut self.length)
    }
}

struct Stream<'a, 'b, S, Q, const IS_SCENE: bool> {
    simd: S,
    shape: &'a Shape,
    /// The shape's own arrays. A scene has no triangles, and a mesh no instances.
    nodes: &'a [Node],
    triangles: &'a [f32],
    instances: &'a [Instance],
    batch: Batch<'a>,
    stack: Stack<'b>,
    search: &'b mut Q,
    /// Each walk's crossings of split faces, which it may find more than once.
    repeatable: &'b mut [Vec<(Hit, bool)>; WALKS],
}

/// Walks the rays of the batch that have these numbers. `IS_SCENE` says what the shape is.
#[inline(always)]
pub fn walk<S: Simd, Q: Search, const IS_SCENE: bool>(
    simd: S,
    shape: &Shape,
    batch: Batch,
    numbers: &[u32],
    search: &mut Q,
) -> Result<(), Overdue> {
    let (triangles, instances): (&[_], &[_]) = match shape {
        Shape::Mesh(mesh) => (&mesh.triangles, &[]),
        Shape::Scene(scene) => (&[], &scene.instances),
    };
    let (nodes, room) = (&shape.tree().nodes[..], Stack::room(shape.tree().stack_size));
    let walk_count = numbers.len().min(WALKS);
    let (mut words, mut repeatable) =
        (vec![0; 2 * room * walk_count], [const { Vec::new() }; WALKS]);
    let (stack, repeatable) = (Stack::new(&mut words), &mut repeatable);
    let mut stream = Stream::<S, Q, IS_SCENE> {
        simd,
        shape,
        nodes,
        triangles,
        instances,
        batch,
        stack,
        search,
        repeatable,
    };
    let (mut walks, mut numbers) = ([Walk::default(); WALKS], numbers.iter());
    let mut storage = [[0; 256]; 5];
    let [mut moving, mut at_nodes, mut at_leaves, mut near_faces, mut others] =
        storage.each_mut().map(|walks| Queue { walks, length: 0 });
    let mut candidates = [0; WALKS];
    for (id, walk) in walks.iter_mut().enumerate().take(walk_count) {
        (walk.next, walk.bottom) = (Child::NONE.0, (id * room) as u32);
        others.push_if(id, true);
    }

    for turn in (1..=TIMED_TURNS).cycle() {
        // Walks that end and make room for new rays, or enter or leave an instance.
        for position in others.drain() {
            let id = others.get(position);
            let (next, walk) = (Child(walks[id].next), &mut walks[id]);
            if IS_SCENE && next != Child::NONE {
                stream.change_tree(walk, next);
            } else {
                stream.finish(walk, id);
                if !stream.start(walk, &mut numbers) {
                    continue;
                }
            }
            if IS_SCENE { &mut moving } else { &mut at_nodes }.push_if(id, true);
        }
        if moving.length + at_nodes.length + at_leaves.length == 0 {
            break;
        }

        for position in at_nodes.drain() {
            let id = at_nodes.get(position);
            stream.visit_node(&mut walks[id]);
            moving.push_if(id, true);
        }

        for position in at_leaves.drain() {
            let id = at_leaves.get(position);
            candidates[id] = walks[id].shear.candidates(simd, stream.leaf(&walks[id]));
            near_faces.push_if(id, candidates[id] != 0);
            moving.push_if(id, true);
        }
        for position in near_faces.drain() {
            let id = near_faces.get(position);
            stream.visit_faces(&mut walks[id], id, candidates[id]);
        }

        // Each takes its next child. Apart from the tests, these loops wait on far shorter chains.
        for position in moving.drain() {
            let id = moving.get(position);
            let next = stream.advance(&mut walks[id]);
            at_nodes.push_if(id, next.is_node());
            at_leaves.push_if(id, next.is_leaf());
            others.push_if(id, !next.is_node() & !next.is_leaf());
        }
        for position in 0..at_nodes.length {
            stream.prefetch_node(&walks[at_nodes.get(position)]);
        }
        for position in 0..at_leaves.length {
            stream.prefetch_leaf(&walks[at_leaves.get(position)]);
        }
        if turn == TIMED_TURNS {
            batch.check_time()?;
        }
    }
    Ok(())
}

impl Walk<'_> {
    /// Follows a ray that may be off by `error` on each axis.
    #[inline(always)]
    fn aim(&mut self, origin: Vec3A, direction: Vec3A, axes: [u8; 3], error: Option<Vec3A>) {
        let rate = Vec3A::NEG_ONE / direction;
        self.octant = Octant::of(direction);
        self.shear = Shear::new(
            origin,
            direction,
            rate,
            axes,
            error.map_or(0.0, |error| 2.0 * error.max_element()),
        );
        let Some(error) = error else {
            return (self.entry, self.exit_origin) = (Side::new(origin, rate), origin.into());
        };
        let pad = (error * 1.25).copysign(direction);
        (self.entry, self.exit_origin) = (Side::new(origin + pad, rate), (origin - pad).into());
        if !(origin.abs() + pad.abs()).is_finite() {
            // After an overflow, every box that is not empty passes.
            let rate = Vec3A::NEG_INFINITY.copysign(rate);
            self.entry = Side::new(Vec3A::MAX.copysign(direction), rate);
            self.exit_origin = Vec3A::MAX.copysign(-direction).into();
            self.shear = Shear::new(Vec3A::ZERO, direction, rate, axes, f32::INFINITY);
        }
    }
}

impl<'a, S: Simd, Q: Search, const IS_SCENE: bool> Stream<'a, '_, S, Q, IS_SCENE> {
    /// A bound on a path's remainder.
    #[inline(always)]
    fn origin_error(ray: &ScaledRay) -> Option<Vec3A> {
        Q::IS_PATH.then(|| ray.origin.abs() * f32::EPSILON + f32::MIN_POSITIVE)
    }

    /// Takes up the next ray that may hit something. False if none is left.
    #[inline(always)]
    fn start(&mut self, walk: &mut Walk<'a>, numbers: &mut std::slice::Iter<u32>) -> bool {
        for &index in numbers {
            let filter = self.batch.filter(index as usize);
            let Some(ray) = ScaledRay::new(&self.batch.rays[index as usize]) else { continue };
            if !IS_SCENE && !filter.sees_lone_mesh() {
                continue;
            }
            (walk.ray, walk.interval, walk.index) = (ray, [ray.t_min, ray.t_max], index);
            (walk.top, walk.best_ids) = (walk.bottom, 0);
            walk.aim(ray.origin, ray.direction, ray.axes, Self::origin_error(&ray));
            self.stack.push(&mut walk.top, Child::NONE);
            walk.next = Child::ROOT.0;
            if IS_SCENE && let Shape::Scene(scene) = self.shape {
                walk.nodes = self.nodes;
                if filter.only_instance == NO_ID {
                    scene.roots(filter.world).for_each(|root| self.stack.push(&mut walk.top, root));
                } else {
                    self.stack.push(&mut walk.top, Child::instance(filter.only_instance));
                }
            }
            return true;
        }
        false
    }

    #[inline(always)]
    fn finish(&mut self, walk: &Walk, id: usize) {
        let crossings = &mut self.repeatable[id];
        if Q::GOAL == Goal::Crossings && !crossings.is_empty() {
            crossings.sort_unstable_by_key(|(hit, _)| hit.ids());
            crossings.dedup_by_key(|(hit, _)| hit.ids());
            for (hit, is_front) in crossings.drain(..) {
                self.search.take(walk.index as usize, hit, is_front);
            }
        }
    }

    /// Enters the instance, or leaves one at the mark.
    #[inline(always)]
    fn change_tree(&mut self, walk: &mut Walk<'a>, child: Child) {
        let (ray, instances) = (walk.ray, self.instances);
        if child == Child::END_OF_MESH {
            walk.nodes = self.nodes;
            walk.aim(ray.origin, ray.direction, ray.axes, Self::origin_error(&ray));
        } else if let instance = &instances[child.index()]
            && self.batch.filter(walk.index as usize).sees(child.index(), instance)
        {
            (walk.nodes, walk.triangles) = (&instance.mesh.tree.nodes, &instance.mesh.triangles);
            walk.instance = child.index() as u32;
            let ((origin, error), direction) = (
                instance.move_origin(ray.origin, Self::origin_error(&ray).unwrap_or_default()),
                instance.to_mesh * ray.direction,
            );
            walk.aim(origin, direction, axes_of(direction), Some(error));
            self.stack.push(&mut walk.top, Child::END_OF_MESH);
            self.stack.push(&mut walk.top, Child::ROOT);
        }
    }

    #[inline(always)]
    fn nodes(&self, walk: &Walk<'a>) -> &'a [Node] {
        if IS_SCENE { walk.nodes } else { self.nodes }
    }

    #[inline(always)]
    fn leaf(&self, walk: &Walk<'a>) -> Leaf<'a> {
        Leaf::at(if IS_SCENE { walk.triangles } else { self.triangles }, Child(walk.next))
    }

    /// Takes the next child off the stack.
    #[inline(always)]
    fn advance(&self, walk: &mut Walk<'a>) -> Child {
        let next = self.stack.pop(&mut walk.top);
        walk.next = next.0;
        next
    }

    #[inline(always)]
    fn prefetch_node(&self, walk: &Walk<'a>) {
        prefetch(
            self.nodes(walk).as_ptr().wrapping_add(walk.next as usize),
            size_of::<Node>() / 64,
        );
    }

    #[inline(always)]
    fn prefetch_leaf(&self, walk: &Walk<'a>) {
        Leaf::prefetch(if IS_SCENE { walk.triangles } else { self.triangles }, Child(walk.next));
    }

    #[inline(always)]
    fn visit_node(&mut self, walk: &mut Walk<'a>) {
        let node = &self.nodes(walk)[walk.next as usize];
        let exit = Side { origin: walk.exit_origin, rate: walk.entry.rate };
        let sides = [&walk.entry, if IS_SCENE || Q::IS_PATH { &exit } else { &walk.entry }];
        let spans = spans(self.simd, node, &walk.octant, sides, walk.interval);
        if Q::GOAL == Goal::Closest {
            self.stack.push_in_order(&mut walk.top, node, &walk.octant, spans);
        } else {
            self.stack.push_met(&mut walk.top, node, spans);
        }
    }

    /// Gives the exact test to these lanes of the walk's leaf.
    #[inline(always)]
    fn visit_faces(&mut self, walk: &mut Walk<'a>, id: usize, mut lanes: u32) {
        let (leaf, index) = (self.leaf(walk), walk.index as usize);
        let instance = if IS_SCENE { Some(&self.instances[walk.instance as usize]) } else { None };
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            lanes &= lanes - 1;
            let (face, ray) = (&Face { leaf, lane, instance }, &walk.ray);
            if Q::IS_PATH
                && self.batch.filter(index).ignored_face == [walk.instance, leaf.primitive(lane)]
            {
                continue;
            }
            let meeting = if Q::IS_PATH {
                meet_for_path(face, ray, self.search.remainder(index))
            } else {
                meet(face, ray)
            };
            let Some(meeting) = meeting else { continue };
            let (t, [t_min, t_max]) = (meeting.t, walk.interval);
            let hit = Hit {
                t: walk.ray.unscaled(t),
                uv: uv_of(meeting.weights),
                instance: walk.instance,
                primitive: leaf.primitive(lane),
                leaf: Child(walk.next),
                lane: lane as u32,
            };
            // False for NaN.
            let is_wanted =
                (t >= t_min) & ((t < t_max) | ((t == t_max) & (hit.ids() < walk.best_ids)));
            if !is_wanted
                || (self.batch.is_filtered() && self.batch.skips(index, &hit, meeting.is_front))
            {
                continue;
            }
            match Q::GOAL {
                Goal::Closest => {
                    self.search.take(index, hit, meeting.is_front);
                    (walk.interval[1], walk.best_ids) = (t, hit.ids());
                    self.stack.drop_beyond(self.simd, walk.bottom, &mut walk.top, t);
                }
                Goal::Any => {
                    self.search.take(index, hit, meeting.is_front);
                    return walk.top = walk.bottom + 1;
                }
                Goal::Crossings if !meeting.crosses => {}
                Goal::Crossings if leaf.is_split(lane) => {
                    self.repeatable[id].push((hit, meeting.is_front))
                }
                Goal::Crossings => self.search.take(index, hit, meeting.is_front),
            }
        }
    }
}
