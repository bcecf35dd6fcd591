//! A column with its type erased, and its conversion to the wire's layout.

use std::{borrow::Cow, ops::Range, sync::Arc};

use bytemuck::Pod;
use raycastd_proto::{
    cache::{BLOCK_BYTES, copy_in, copy_through, fetch},
    v1::{self, QueryRequest, query_request::Source, rays::Aim},
};
use rayon::prelude::*;

use super::Column;
use crate::{Ray, Transform, origin::relative, process::copiers};

/// The bytes that one thread copies at a time. Less is not worth waking another for.
pub(super) const GRAIN: usize = 256 << 10;

/// Whether to split a copy of `bytes` between threads, which only the copiers may do.
pub(super) fn in_parallel(bytes: usize) -> bool {
    bytes > GRAIN && copiers().current_thread_index().is_some()
}

/// What a column is to its query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Packed,
    Origins,
    Directions,
    Targets,
    Normals,
    Points,
    Poses,
    TMin,
    TMax,
    Masks,
    Ignore,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Packed => "rays",
            Self::Origins => "origins",
            Self::Directions => "directions",
            Self::Targets => "targets",
            Self::Normals => "normals",
            Self::Points => "points",
            Self::Poses => "poses",
            Self::TMin => "t_min",
            Self::TMax => "t_max",
            Self::Masks => "mask",
            Self::Ignore => "ignore",
        }
    }

    /// The size of an element on the wire.
    pub fn element_bytes(self) -> usize {
        match self {
            Self::TMin | Self::TMax | Self::Masks => 4,
            Self::Ignore => 8,
            Self::Origins | Self::Directions | Self::Targets | Self::Normals | Self::Points => 12,
            Self::Packed => 32,
            Self::Poses => 48,
        }
    }

    /// Whether it makes the rays, as opposed to placing or filtering them.
    pub fn is_source(self) -> bool {
        !matches!(self, Self::Poses | Self::TMin | Self::TMax | Self::Masks | Self::Ignore)
    }

    pub fn holds_positions(self) -> bool {
        matches!(self, Self::Packed | Self::Origins | Self::Targets | Self::Points | Self::Poses)
    }

    /// Puts a column in this role, where the request's source has such a role.
    pub fn place(self, request: &mut QueryRequest, column: v1::Column) {
        match (self, &mut request.source) {
            (Self::Poses, _) => request.poses = Some(column),
            (Self::TMin, _) => request.t_min = Some(column),
            (Self::TMax, _) => request.t_max = Some(column),
            (Self::Masks, _) => request.masks = Some(column),
            (Self::Ignore, _) => request.ignore = Some(column),
            (_, Some(Source::Packed(only) | Source::Points(only))) => *only = column,
            (Self::Origins, Some(Source::Rays(rays))) => rays.origins = Some(column),
            (Self::Directions, Some(Source::Rays(rays))) => {
                rays.aim = Some(Aim::Directions(column))
            }
            (Self::Targets, Some(Source::Rays(rays))) => rays.aim = Some(Aim::Targets(column)),
            (Self::Normals, Some(Source::Rays(rays))) => rays.normals = Some(column),
            (Self::Points, Some(Source::Hemispheres(source))) => source.points = Some(column),
            (Self::Normals, Some(Source::Hemispheres(source))) => source.normals = Some(column),
            _ => {}
        }
    }
}

trait Elements: Send + Sync {
    fn bytes(&self) -> &[u8];
}

impl<T: Pod + Send + Sync> Elements for Cow<'_, [T]> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

#[derive(Clone)]
pub(super) struct Array<'a> {
    pub role: Role,
    pub length: u64,
    /// `None` if the caller did not set it, which means 1.
    pub repeat: Option<u64>,
    /// Whether the elements are made of f64, and so twice their size on the wire.
    wide: bool,
    elements: Arc<dyn Elements + 'a>,
}

impl<'a> Array<'a> {
    pub fn new<T: Pod + Send + Sync>(role: Role, column: Column<'a, T>) -> Self {
        Self {
            role,
            length: column.elements.len() as u64,
            repeat: column.repeat,
            wide: size_of::<T>() > role.element_bytes(),
            elements: Arc::new(column.elements),
        }
    }

    pub fn repeat(&self) -> u64 {
        self.repeat.unwrap_or(1)
    }

    /// The rays that it takes to use each element once.
    pub fn span(&self) -> Option<u64> {
        self.length.checked_mul(self.repeat())
    }

    /// The caller's own bytes, if they are what the wire needs once `shift` is subtracted.
    pub fn as_wire(&self, shift: [f64; 3]) -> Option<&[u8]> {
        (!self.wide && shift == [0.0; 3]).then(|| self.elements.bytes())
    }

    /// Writes `elements` to `target` in the wire's layout, less `shift`.
    pub fn write(&self, elements: Range<u64>, shift: [f64; 3], target: &mut [u8]) {
        let target_size = self.role.element_bytes();
        let source_size = target_size << usize::from(self.wide);
        let bytes = elements.start as usize * source_size..elements.end as usize * source_size;
        let source = &self.elements.bytes()[bytes];
        let by_blocks = |source: &[u8], target: &mut [u8]| {
            let step = BLOCK_BYTES / source_size;
            let blocks =
                source.chunks(step * source_size).zip(target.chunks_mut(step * target_size));
            for (source, target) in blocks {
                fetch(source);
                self.convert(source, shift, target);
            }
        };
        if !in_parallel(target.len()) {
            return match self.as_wire(shift) {
                Some(_) => copy_in(source, target),
                None => by_blocks(source, target),
            };
        }
        let step = GRAIN / target_size;
        let parts =
            source.par_chunks(step * source_size).zip(target.par_chunks_mut(step * target_size));
        parts.for_each(|(source, target)| match self.as_wire(shift) {
            Some(_) => copy_through(source, target),
            None => by_blocks(source, target),
        });
    }

    fn convert(&self, source: &[u8], shift: [f64; 3], target: &mut [u8]) {
        match self.role {
            Role::Packed => {
                map(source, target, |ray: Ray| Ray { origin: relative(ray.origin, shift), ..ray });
            }
            Role::Poses => map(source, target, |pose: Transform| {
                let row =
                    |([x, y, z, w], shift): ([f64; 4], f64)| [x, y, z, w - shift].map(|v| v as f32);
                [0, 1, 2].map(|axis| row((pose[axis], shift[axis])))
            }),
            _ if self.wide => map(source, target, |point: [f64; 3]| relative(point, shift)),
            _ => map(source, target, |point: [f32; 3]| relative(point, shift)),
        }
    }
}

fn map<A: Pod, B: Pod>(source: &[u8], target: &mut [u8], convert: impl Fn(A) -> B) {
    let source: &[A] = bytemuck::cast_slice(source);
    for (element, target) in source.iter().zip(target.chunks_exact_mut(size_of::<B>())) {
        target.copy_from_slice(bytemuck::bytes_of(&convert(*element)));
    }
}
