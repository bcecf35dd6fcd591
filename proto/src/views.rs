//! The conversion of views and placements between the protocol and the model.

use raycastd_model::{Invalid, Number, Part, Placement, Result, Shared, View, Which};

use crate::wire::{self, SharedRange, column::Storage};

/// The value of an enum whose `values` are in the order of their numbers.
pub(crate) fn known<T: Copy>(values: &[T], number: i32, field: &str) -> Result<T> {
    let value = values.get(number as usize).copied();
    value.ok_or_else(|| Invalid::new(field, format_args!("unknown value {number}")))
}

/// It is yet to be checked. `field` is where the request has it.
pub fn take(view: wire::View, field: &str) -> Result<View<SharedRange>> {
    let wire::View { range, number, start, shape, strides, part } = view;
    let (number, part) = (known(&Number::EVERY, number, field)?, known(&Part::EVERY, part, field)?);
    Ok(View { memory: range.unwrap_or_default(), number, start, shape, strides, part })
}

pub fn take_all(views: Vec<wire::View>, field: &str) -> Result<Vec<View<SharedRange>>> {
    views.into_iter().map(|view| take(view, field)).collect()
}

pub fn take_placement(placement: wire::Placement) -> Result<Placement<SharedRange>> {
    let wire::Placement { transforms, first, step, which } = placement;
    let listed = which.map(|view| take(view, "which")).transpose()?;
    let which = listed.map_or(Which::Run { first, step }, Which::Listed);
    Ok(Placement { transforms: take_all(transforms, "transforms")?, which })
}

impl From<View<SharedRange>> for wire::View {
    fn from(View { memory, number, start, shape, strides, part }: View<SharedRange>) -> Self {
        Self {
            range: Some(memory),
            number: number as i32,
            start,
            shape,
            strides,
            part: part as i32,
        }
    }
}

impl From<Placement<SharedRange>> for wire::Placement {
    fn from(Placement { transforms, which }: Placement<SharedRange>) -> Self {
        let transforms = transforms.into_iter().map(Into::into).collect();
        match which {
            Which::Run { first, step } => Self { transforms, first, step, which: None },
            Which::Listed(view) => Self { transforms, first: 0, step: 0, which: Some(view.into()) },
        }
    }
}

impl From<Shared<SharedRange>> for Storage {
    fn from(shared: Shared<SharedRange>) -> Self {
        match shared {
            Shared::Packed(range) => Self::Shared(range),
            Shared::Views(views) => {
                Self::Views(wire::Views { parts: views.into_iter().map(Into::into).collect() })
            }
        }
    }
}

impl From<[f64; 3]> for wire::Vector3 {
    fn from([x, y, z]: [f64; 3]) -> Self {
        Self { x, y, z }
    }
}

impl From<wire::Vector3> for [f64; 3] {
    fn from(wire::Vector3 { x, y, z }: wire::Vector3) -> Self {
        [x, y, z]
    }
}
