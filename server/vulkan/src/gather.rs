//! Converting a view's elements on the device (see `gather.comp`).

use std::ops::Range;

use raycastd_backend::{Error, MemoryRange, Result};
use raycastd_gpu::{CommandList, Location, Span};
use raycastd_kernels::{GATHER, constants::*, params::GatherParams};
use raycastd_model::{Element, Number, Part, Role, View};

use crate::{
    attached::Attached,
    gpu::{Gpu, first},
};

/// A word in host memory, in which a kernel leaves the first thing that it found wrong.
pub(crate) struct Check {
    pub word: Span,
    describe: Box<dyn Fn(u32) -> String + Send + Sync>,
}

impl Check {
    pub fn new(
        gpu: &mut Gpu,
        describe: impl Fn(u32) -> String + Send + Sync + 'static,
    ) -> Result<Self> {
        let word = gpu.scratch(4, Location::Host)?;
        word.store(&[0u32]);
        Ok(Self { word, describe: Box::new(describe) })
    }

    /// Once the kernel's submission has been waited for.
    pub fn verdict(&self) -> Result<()> {
        match first::<u32>(&self.word) {
            0 => Ok(()),
            word => Err(Error::Invalid((self.describe)(!word))),
        }
    }
}

/// What to make of a view's elements, where that is not what a query's column holds.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    Column,
    Vertices,
    /// Below this many vertices.
    Corners(u32),
    /// Among this many instances.
    Places(u32),
    /// The transforms of the model's `Instance`s.
    Instances,
}

/// One dispatch.
pub(crate) struct Gather {
    from: Span,
    to: Span,
    pub places: Option<Span>,
    pub params: GatherParams,
    fault: Span,
}

/// Sets up gathers, and collects their checks.
pub(crate) struct Gatherer<'a> {
    pub gpu: &'a mut Gpu,
    pub attached: &'a Attached,
    pub checks: Vec<Check>,
}

impl Gatherer<'_> {
    /// Gathers `elements`, which go round past the view's end, to the start of `to`.
    pub fn gather(
        &mut self,
        (role, view): (Role, &View<MemoryRange>),
        elements: Range<u64>,
        (target, to): (Target, &Span),
        shift: [f64; 3],
    ) -> Result<Gather> {
        view.check(role, view.memory.length)?;
        let (kind, limit, problem) = conversion(role.element, view, target);
        let (name, rank, size) = (role.name, view.outer_rank(role.element), view.number.bytes());
        let check = Check::new(self.gpu, move |index| format!("{name}[{index}]: {problem}"))?;
        let (element_bytes, is_wide) = match target {
            Target::Instances => (size_of::<raycastd_model::Instance>() as u64, true),
            _ => (role.element.bytes(), false),
        };
        let mut params = GatherParams {
            from: view.start.wrapping_mul(size),
            to: if view.part == Part::Primitive { 4 } else { 0 },
            shift,
            shape: [1; _],
            first: elements.start as u32,
            count: (elements.end - elements.start) as u32,
            limit,
            kinds: u32::from_le_bytes([
                number_type(view.number) as u8,
                size as u8 | u8::from(is_wide) << 4,
                kind as u8,
                (element_bytes / 4) as u8,
            ]),
            place_step: 1,
            ..GatherParams::default()
        };
        for (axis, (size, stride)) in
            view.merged_axes(rank).into_iter().enumerate().take(VIEW_RANK as usize)
        {
            (params.shape[axis], params.strides[axis]) = (size as u32, stride as i32);
        }
        params.inner_strides[2 - (view.shape.len() - rank)..]
            .copy_from_slice(&view.strides[rank..]);
        let from = self.attached.input(self.gpu, view.memory, 0, view.memory.length)?;
        let gather =
            Gather { from, to: to.clone(), places: None, params, fault: check.word.clone() };
        self.checks.push(check);
        Ok(gather)
    }
}

impl Gather {
    pub fn record(&self, gpu: &mut Gpu, list: &mut CommandList) -> Result<()> {
        gpu.pass(list, &GATHER, self.params.count, |access| GatherParams {
            from: access.read(&self.from) + self.params.from,
            to: access.write(&self.to) + self.params.to,
            places: self.places.as_ref().map_or(0, |places| access.write(places)),
            fault: access.write(&self.fault),
            ..self.params
        })
    }
}

/// The kernel's kind and limit, and what it means if that finds a fault.
fn conversion(element: Element, view: &View<MemoryRange>, target: Target) -> (u32, u32, String) {
    let id = "not a whole number from -2147483648 to 4294967295";
    let (kind, limit, problem) = match (target, view.part, element) {
        (Target::Vertices, ..) => (GATHER_VERTEX, 0, "not finite"),
        (Target::Corners(count), ..) => {
            return (
                GATHER_CORNERS,
                count,
                format!("an index is out of range for {count} vertices"),
            );
        }
        (Target::Places(count), ..) => {
            return (
                GATHER_PLACE,
                count,
                format!("listed twice, or out of range for {count} instances"),
            );
        }
        (_, Part::Position, _) => (GATHER_TRANSLATION, 0, ""),
        (_, Part::QuaternionXyzw, _) => (GATHER_ROTATION, 3, ""),
        (_, Part::QuaternionWxyz, _) => (GATHER_ROTATION, 0, ""),
        (_, Part::Whole, Element::Face) => (GATHER_IDS, 2, id),
        (.., Element::Face | Element::Id) => (GATHER_IDS, 1, id),
        (.., Element::OfInstance) => (GATHER_LABEL, 0, "not a whole number of 64 bits"),
        (.., Element::Pose) => {
            let rows = view.shape[view.shape.len() - 2];
            (GATHER_POSE, rows, "the last row must be 0, 0, 0, 1; is it transposed?")
        }
        (.., Element::Lens) => (
            GATHER_LENS,
            0,
            "not [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], finite, with fx and fy not zero",
        ),
        _ => (GATHER_REALS, 0, ""),
    };
    (kind, limit, problem.into())
}

fn number_type(number: Number) -> u32 {
    match number {
        Number::Float16 | Number::Float32 | Number::Float64 => NUMBER_FLOAT,
        Number::Bfloat16 => NUMBER_BRAIN_FLOAT,
        Number::Int8 | Number::Int16 | Number::Int32 | Number::Int64 => NUMBER_SIGNED,
        _ => NUMBER_UNSIGNED,
    }
}
