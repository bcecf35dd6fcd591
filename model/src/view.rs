//! Arrays in shared memory that are not in a column's own layout, which a backend converts.

use serde::{Deserialize, Serialize};

use crate::{Element, Result, Role, require};

/// Elements and their indices stay within 31 bits.
const MAX_ELEMENTS: u64 = 1 << 31;
/// The most axes of elements that cannot be merged.
const MAX_AXES: usize = 5;

/// The type of an array's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Number {
    Float32,
    Float64,
    Float16,
    Bfloat16,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
}

impl Number {
    /// In the order of their numbers in the protocol.
    #[doc(hidden)]
    pub const EVERY: [Self; 12] = {
        use Number::*;
        [
            Float32, Float64, Float16, Bfloat16, Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32,
            Uint64,
        ]
    };

    pub fn bytes(self) -> u64 {
        match self {
            Self::Int8 | Self::Uint8 => 1,
            Self::Float16 | Self::Bfloat16 | Self::Int16 | Self::Uint16 => 2,
            Self::Float32 | Self::Int32 | Self::Uint32 => 4,
            Self::Float64 | Self::Int64 | Self::Uint64 => 8,
        }
    }
}

/// What a view gives of each element. Each has its number in the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    Whole,
    /// Of a face.
    Instance,
    Primitive,
    /// Of a pose.
    Position,
    QuaternionXyzw,
    QuaternionWxyz,
}

impl Part {
    pub const EVERY: [Self; 6] = {
        use Part::*;
        [Whole, Instance, Primitive, Position, QuaternionXyzw, QuaternionWxyz]
    };

    /// The shapes that this part of an `element` may have. All have the same rank.
    fn shapes(self, element: Element) -> &'static [&'static [u32]] {
        match (self, element) {
            (Self::Whole, Element::Distance | Element::Id | Element::OfInstance)
            | (Self::Instance | Self::Primitive, Element::Face) => &[&[]],
            (Self::Whole, Element::Face) => &[&[2]],
            (Self::Whole, Element::Vector | Element::Position | Element::Corners)
            | (Self::Position, Element::Pose) => &[&[3]],
            (Self::QuaternionXyzw | Self::QuaternionWxyz, Element::Pose) => &[&[4]],
            (Self::Whole, Element::Ray) => &[&[8]],
            (Self::Whole, Element::Pose) => &[&[3, 4], &[4, 4]],
            (Self::Whole, Element::Lens) => &[&[3, 3]],
            _ => &[],
        }
    }
}

impl Element {
    /// The shape that a view of packed elements gives each, if a view can be in their layout.
    pub fn shape(self) -> Option<&'static [u32]> {
        Part::Whole.shapes(self).first().copied().filter(|_| self != Self::Lens)
    }
}

/// A strided array. Its last axes are those of one element, and the others index the elements in
/// row-major order. `start` and the strides count numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct View<Memory> {
    pub memory: Memory,
    pub number: Number,
    pub start: u64,
    pub shape: Vec<u32>,
    pub strides: Vec<i32>,
    pub part: Part,
}

impl<Memory> View<Memory> {
    /// The same array in other memory.
    pub fn with<Other>(&self, memory: Other) -> View<Other> {
        let (shape, strides) = (self.shape.clone(), self.strides.clone());
        View { memory, number: self.number, start: self.start, shape, strides, part: self.part }
    }

    /// How many axes index the elements.
    pub fn outer_rank(&self, element: Element) -> usize {
        let inner = self.part.shapes(element).first().map_or(0, |shape| shape.len());
        self.shape.len().saturating_sub(inner)
    }

    pub fn length(&self, element: Element) -> u64 {
        let outer = &self.shape[..self.outer_rank(element)];
        outer.iter().fold(1, |length: u64, &size| length.saturating_mul(size.into()))
    }

    /// The size and stride of each of the first `rank` axes, merged where that changes nothing.
    pub fn merged_axes(&self, rank: usize) -> Vec<(u64, i64)> {
        let mut axes: Vec<(u64, i64)> = Vec::new();
        for (&size, &stride) in self.shape.iter().zip(&self.strides).take(rank) {
            let (size, stride) = (u64::from(size), i64::from(stride));
            match axes.last_mut() {
                _ if size == 1 => {}
                Some(last) if last.1 == size as i64 * stride => {
                    *last = (last.0.saturating_mul(size), stride);
                }
                _ => axes.push((size, stride)),
            }
        }
        axes
    }

    /// Whether its numbers lie one after another.
    pub fn is_contiguous(&self) -> bool {
        matches!(self.merged_axes(self.shape.len())[..], [] | [(_, 1)])
    }

    /// Checks it against memory of `bytes`, and gives its length.
    pub fn check(&self, Role { name, element }: Role, bytes: u64) -> Result<u64> {
        let (shape, part, shapes) = (&self.shape, self.part, self.part.shapes(element));
        require(shape.len() == self.strides.len(), name, "each axis needs a size and a stride")?;
        require(!shapes.is_empty(), name, format_args!("cannot be a view of the part {part:?}"))?;
        let problem = format_args!("the shape {shape:?} ends in none of {shapes:?}");
        require(shapes.iter().any(|inner| shape.ends_with(inner)), name, problem)?;
        let length = self.length(element);
        require(length < MAX_ELEMENTS, name, "a view has 2^31 elements or more")?;
        let is_simple = length == 0 || self.merged_axes(self.outer_rank(element)).len() <= MAX_AXES;
        require(
            is_simple,
            name,
            format_args!("a view has over {MAX_AXES} axes that do not merge"),
        )?;

        let reach = |side: fn(i128, i128) -> i128| {
            let ends = shape.iter().zip(&self.strides);
            let ends =
                ends.map(|(&size, &stride)| side((i128::from(size) - 1) * i128::from(stride), 0));
            i128::from(self.start) + ends.sum::<i128>()
        };
        let room = i128::from(bytes / self.number.bytes());
        let is_within = length == 0 || (reach(i128::min) >= 0 && reach(i128::max) < room);
        require(is_within, name, format_args!("a view reaches outside its {bytes} bytes"))?;
        Ok(length)
    }
}

/// A column's elements in shared memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shared<Memory> {
    /// In the column's own layout.
    Packed(Memory),
    /// Equally long, and together giving the whole of each element.
    Views(Vec<View<Memory>>),
}

impl<Memory> Shared<Memory> {
    pub fn try_map<Other, E>(
        &self,
        mut convert: impl FnMut(&Memory) -> Result<Other, E>,
    ) -> Result<Shared<Other>, E> {
        Ok(match self {
            Self::Packed(memory) => Shared::Packed(convert(memory)?),
            Self::Views(views) => Shared::Views(map_views(views, convert)?),
        })
    }

    pub fn memories(&self) -> Vec<&Memory> {
        match self {
            Self::Packed(memory) => vec![memory],
            Self::Views(views) => views.iter().map(|view| &view.memory).collect(),
        }
    }
}

pub(crate) fn map_views<Memory, Other, E>(
    views: &[View<Memory>],
    mut convert: impl FnMut(&Memory) -> Result<Other, E>,
) -> Result<Vec<View<Other>>, E> {
    views.iter().map(|view| Ok(view.with(convert(&view.memory)?))).collect()
}

/// Checks the views of one column, whose memories have `bytes`, and gives its length.
pub fn check_views<Memory>(
    views: &[View<Memory>],
    role: Role,
    bytes: impl Fn(&Memory) -> u64,
) -> Result<u64> {
    use Part::*;
    let parts: Vec<_> = views.iter().map(|view| view.part).collect();
    let is_whole = matches!(
        parts[..],
        [Whole] | [Instance, Primitive] | [Position, QuaternionXyzw | QuaternionWxyz]
    );
    require(is_whole, role.name, format_args!("the parts {parts:?} do not make an element"))?;
    let length = views[0].length(role.element);
    for view in views {
        let is_as_long = view.check(role, bytes(&view.memory))? == length;
        require(is_as_long, role.name, "its views differ in length")?;
    }
    Ok(length)
}
