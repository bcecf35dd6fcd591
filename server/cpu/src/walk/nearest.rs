//! The walk that finds the face nearest to a point.
//!
//! Distances in f32 narrow the search and list the faces that may be nearest. The exact distance
//! then picks one of those.

use fearless_simd::{f32x8, prelude::*, u32x8};
use glam::Vec3A;

use super::{
    batch::{Batch, Filter, Overdue},
    triangle_distance::distances,
};
use crate::{
    exact::distance_to,
    geometry::{Hit, Instance, Leaf, Mesh, Shape},
    simd::{larger, largest_size, permuted},
    tree::{Child, Node, WIDTH},
    vector::{exponent_of, power_of_two},
};

/// A distance or a gap is off by under half this share of the largest offset involved.
const PAD: f32 = 1.0 / (1 << 19) as f32;
/// Lengths are scaled so that the largest is near 2^58, where squares neither overflow nor vanish
/// unless they are below `LEAST_LENGTH`.
const LARGEST_EXPONENT: i32 = 58;
const LEAST_LENGTH: f32 = 1.0 / (1u64 << 58) as f32;
/// More candidates than this are settled at once.
const MAX_CANDIDATES: usize = 64;
/// The points between looks at the clock.
const TIMED_POINTS: usize = 16;

/// The search for one point's face.
struct Nearest<'a, 'b, S> {
    simd: S,
    shape: &'a Shape,
    point: Vec3A,
    scale: f32,
    /// The nearest face is no further than this, scaled.
    bound: f32,
    /// Faces with the least that their scaled distance may be, as `t`.
    candidates: &'b mut Vec<Hit>,
    /// Its `t` is the radius until a face is found.
    best: Hit,
}

/// The tree that the walk is in, and the point in that tree's space.
#[derive(Clone, Copy)]
struct Frame<'a> {
    nodes: &'a [Node],
    triangles: &'a [f32],
    instance: Option<(u32, &'a Instance)>,
    point: Vec3A,
    /// Turns gaps on each axis into scaled lengths in the scene, which are off by up to `slack`.
    gap_scale: Vec3A,
    slack: f32,
}

#[inline(always)]
pub fn walk<S: Simd>(
    simd: S,
    shape: &Shape,
    batch: Batch,
    hits: &mut [Hit],
) -> Result<(), Overdue> {
    let mut stack = vec![0; 2 * (shape.tree().stack_size + WIDTH + 2)];
    let (mut candidates, mut last) = (Vec::new(), Hit::MISS);
    for (index, (ray, hit)) in batch.rays.iter().zip(hits).enumerate() {
        if index % TIMED_POINTS == TIMED_POINTS - 1 {
            batch.check_time()?;
        }
        let point = Vec3A::from_array(ray.origin);
        if !(point.is_finite() && ray.t_max > 0.0) {
            continue;
        }
        let scale =
            power_of_two(LARGEST_EXPONENT - exponent_of(shape.tree().bounds.reach_from(point)));
        let (bound, best) = (ray.t_max * scale, Hit { t: ray.t_max, ..Hit::MISS });
        let mut nearest =
            Nearest { simd, shape, point, scale, bound, candidates: &mut candidates, best };
        // Points often come in order, and then the last one's face is nearly the nearest.
        if !last.is_miss() && batch.filters.is_empty() {
            let frame = nearest.frame_of(last.instance);
            nearest.measure(&frame, last.leaf);
        }
        nearest.search(batch.filter(index), &mut stack);
        nearest.settle();
        if !nearest.best.is_miss() {
            (*hit, last) = (nearest.best, nearest.best);
        }
    }
    Ok(())
}

impl<'a, S: Simd> Nearest<'a, '_, S> {
    #[inline(always)]
    fn outer_frame(&self, nodes: &'a [Node], triangles: &'a [f32]) -> Frame<'a> {
        let gap_scale = Vec3A::splat(self.scale);
        Frame {
            nodes,
            triangles,
            instance: None,
            point: self.point,
            gap_scale,
            slack: LEAST_LENGTH,
        }
    }

    /// Of an instance's mesh, or of the lone mesh.
    #[inline(always)]
    fn frame_of(&self, index: u32) -> Frame<'a> {
        let instance = match self.shape {
            Shape::Mesh(mesh) => return self.outer_frame(&mesh.tree.nodes, &mesh.triangles),
            Shape::Scene(scene) => &scene.instances[index as usize],
        };
        let (Mesh { tree, triangles, .. }, offset) =
            (&*instance.mesh, self.point - instance.position);
        let size = offset.abs().max_element() + instance.extent.max_element();
        let (point, gap_scale) = (instance.to_mesh * offset, instance.gap_scale * self.scale);
        // After an overflow no gap counts.
        let is_sound = point.is_finite() && gap_scale.is_finite();
        Frame {
            nodes: &tree.nodes,
            triangles,
            instance: Some((index, instance)),
            point: if is_sound { point } else { Vec3A::ZERO },
            gap_scale: if is_sound { gap_scale } else { Vec3A::splat(f32::MIN_POSITIVE) },
            slack: if is_sound { size * PAD * self.scale + LEAST_LENGTH } else { f32::INFINITY },
        }
    }

    /// `stack` has room for the children, and then for the squares of their gaps.
    #[inline(always)]
    fn search(&mut self, filter: &Filter, stack: &mut [u32]) {
        let (children, gaps) = stack.split_at_mut(stack.len() / 2);
        let mut top = 0;
        let (outer, instances) = match self.shape {
            Shape::Mesh(_) if !filter.sees_lone_mesh() => return,
            Shape::Mesh(_) => {
                (children[0], gaps[0], top) = (Child::ROOT.0, 0, 1);
                (self.frame_of(0), &[][..])
            }
            Shape::Scene(scene) => {
                for root in scene.roots(filter.world) {
                    (children[top], gaps[top], top) = (root.0, 0, top + 1);
                }
                (self.outer_frame(&scene.tree.nodes, &[]), &scene.instances[..])
            }
        };
        let mut frame = outer;
        while top > 0 {
            top -= 1;
            let (child, reach) = (Child(children[top]), self.bound * (1.0 + PAD) + frame.slack);
            if f32::from_bits(gaps[top]) > reach * reach {
                continue;
            }
            if child.is_node() {
                let node = &frame.nodes[child.index()];
                let (keys, count) = self.sorted_gaps(&frame, node, reach * reach);
                let sorted = permuted(u32x8::load_array_ref(self.simd, &node.children), keys);
                sorted.store_slice(&mut children[top..top + WIDTH]);
                (keys & !7).store_slice(&mut gaps[top..top + WIDTH]);
                top += count;
            } else if child.is_leaf() {
                self.measure(&frame, child);
            } else if child == Child::END_OF_MESH {
                frame = outer;
            } else if filter.sees(child.index(), &instances[child.index()]) {
                frame = self.frame_of(child.index() as u32);
                children[top..top + 2].copy_from_slice(&[Child::END_OF_MESH.0, Child::ROOT.0]);
                gaps[top..top + 2].fill(0);
                top += 2;
            }
        }
    }

    /// For each slot within reach, furthest first, the bits of its squared gap with the slot in the
    /// lowest three; and how many those are.
    #[inline(always)]
    fn sorted_gaps(&self, frame: &Frame, node: &Node, squared_reach: f32) -> (u32x8<S>, usize) {
        /// A sorting network (Batcher 1968): at each stage, every lane's partner.
        const STAGES: [[u32; 8]; 6] = [
            [1, 0, 3, 2, 5, 4, 7, 6],
            [3, 2, 1, 0, 7, 6, 5, 4],
            [1, 0, 3, 2, 5, 4, 7, 6],
            [7, 6, 5, 4, 3, 2, 1, 0],
            [2, 3, 0, 1, 6, 7, 4, 5],
            [1, 0, 3, 2, 5, 4, 7, 6],
        ];
        let (simd, zero) = (self.simd, f32x8::splat(self.simd, 0.0));
        let mut squares = zero;
        for axis in 0..3 {
            let below = f32x8::load_array_ref(simd, &node.planes[2 * axis]) - frame.point[axis];
            let above = f32x8::splat(simd, frame.point[axis])
                - f32x8::load_array_ref(simd, &node.planes[2 * axis + 1]);
            let gap = larger(below.max(above), zero) * frame.gap_scale[axis];
            squares = gap.mul_add(gap, squares);
        }
        let is_used = !u32x8::load_array_ref(simd, &node.children).simd_eq(Child::NONE.0);
        let is_within = !squares.simd_gt(squared_reach) & is_used;
        // Slots out of reach get the key zero, and so come last.
        let (slots, bits) =
            (u32x8::simd_from(simd, [0, 1, 2, 3, 4, 5, 6, 7]), squares.bitcast::<u32x8<S>>());
        let mut keys = is_within.select((bits & !7).max(8) | slots, u32x8::splat(simd, 0));
        for partners in STAGES {
            let partners = u32x8::simd_from(simd, partners);
            let others = permuted(keys, partners);
            keys = slots.simd_lt(partners).select(keys.max(others), keys.min(others));
        }
        (keys, is_within.to_bitmask().count_ones() as usize)
    }

    /// Narrows the search by a leaf's faces, and lists those that may be nearest.
    #[inline(always)]
    fn measure(&mut self, frame: &Frame, child: Child) {
        let (simd, leaf) = (self.simd, Leaf::at(frame.triangles, child));
        let own = [leaf.rows(simd, 0), leaf.rows(simd, 1), leaf.rows(simd, 2)];
        let mut seen = own;
        for axis in 0..3 {
            for corner in 0..3 {
                let offset = match frame.instance {
                    None => own[axis][corner] - self.point[axis],
                    Some((_, Instance { to_scene: matrix, position, .. })) => {
                        let shift = position[axis] - self.point[axis];
                        let part = own[1][corner]
                            .mul_add(matrix.y_axis[axis], own[2][corner] * matrix.z_axis[axis]);
                        own[0][corner].mul_add(matrix.x_axis[axis], part) + shift
                    }
                };
                seen[axis][corner] = offset * self.scale;
            }
        }
        let size = largest_size(seen[0]).max(largest_size(seen[1])).max(largest_size(seen[2]));
        let (distances, error) = (distances(seen), size.mul_add(PAD, frame.slack));
        let (least, most) = (distances - error, distances + error);
        // NaN, which comes of overflow, narrows nothing and stays a candidate.
        let mut lanes = leaf.lanes() & !least.simd_gt(self.bound).to_bitmask() as u32;
        if lanes == 0 {
            return;
        }
        let is_used = <f32x8<S> as SimdBase<S>>::Mask::from_bitmask(simd, lanes.into());
        let bound = f32x8::splat(simd, self.bound);
        self.bound = (is_used & most.simd_lt(bound)).select(most, bound).reduce_min();
        lanes &= !least.simd_gt(self.bound).to_bitmask() as u32;
        while lanes != 0 {
            let lane = lanes.trailing_zeros() % 8;
            lanes &= lanes - 1;
            let (instance, primitive) =
                (frame.instance.map_or(0, |(index, _)| index), leaf.primitive(lane as usize));
            self.candidates.push(Hit {
                t: least[lane as usize],
                uv: [0.0; 2],
                instance,
                primitive,
                leaf: child,
                lane,
            });
        }
        if self.candidates.len() > MAX_CANDIDATES {
            self.settle();
        }
    }

    fn settle(&mut self) {
        self.candidates.retain(|candidate| candidate.t <= self.bound || candidate.t.is_nan());
        for candidate in self.candidates.drain(..) {
            let (t, best) = (distance_to(&self.shape.face(&candidate), self.point), &mut self.best);
            if t < best.t || (t == best.t && !best.is_miss() && candidate.ids() < best.ids()) {
                *best = Hit { t, ..candidate };
            }
        }
        self.bound = self.bound.min(self.best.t * self.scale * (1.0 + PAD));
    }
}
