//! Reads accessors of any component type as f64, checking every offset.

use gltf::json::accessor::{Accessor, ComponentType};
use gltf::json::validation::{Checked, USize64};

use super::document::{Document, item};
use super::view::Views;
use crate::budget::Budget;
use crate::error::{Result, cause};

pub(super) struct Accessors<'a> {
    pub document: &'a Document,
    pub views: Views<'a>,
    pub budget: &'a Budget,
}

/// Where a run of elements lies, and how its numbers are stored.
#[derive(Clone, Copy)]
struct Run {
    view: usize,
    offset: u64,
    count: u64,
    component: ComponentType,
    normalized: bool,
}

impl Accessors<'_> {
    /// The most elements that reading an accessor can give.
    pub fn count(&self, index: usize) -> u64 {
        let Some(accessor) = self.document.accessors.get(index) else { return 0 };
        let most =
            accessor.buffer_view.map_or(u64::MAX, |view| self.views.most_bytes(view.value()));
        accessor.count.0.min(most)
    }

    /// Whether an accessor has no data, which is how a morph target says that it moves nothing.
    pub fn is_zero(&self, index: usize) -> bool {
        let accessor = self.document.accessors.get(index);
        accessor.is_some_and(|one| one.buffer_view.is_none() && one.sparse.is_none())
    }

    /// The caller pays for the result.
    pub fn read<const N: usize>(&self, index: usize) -> Result<Vec<[f64; N]>> {
        self.elements(item(&self.document.accessors, index, "accessor")?)
            .map_err(|error| error.at(format_args!("accessor {index}")))
    }

    fn elements<const N: usize>(&self, accessor: &Accessor) -> Result<Vec<[f64; N]>> {
        if valid(&accessor.type_)?.multiplicity() != N {
            return Err(cause!("its elements should have {N} components"));
        }
        let count = accessor.count.0;
        let component = valid(&accessor.component_type)?.0;
        let run = |view, USize64(offset), count| Run {
            view,
            offset,
            count,
            component,
            normalized: accessor.normalized,
        };
        let mut elements = match accessor.buffer_view {
            Some(view) => {
                self.run(run(view.value(), accessor.byte_offset.unwrap_or_default(), count))?
            }
            None if accessor.sparse.is_some() => {
                // Nothing in the file backs these zeros.
                self.budget.spend(count, size_of::<[f64; N]>())?;
                vec![[0.0; N]; count as usize]
            }
            None => return Err(cause!("its {count} elements have no data")),
        };
        if let Some(sparse) = &accessor.sparse {
            if sparse.count.0 > count {
                return Err(cause!("it has {} sparse values for {count} elements", sparse.count.0));
            }
            let (indices, values) = (&sparse.indices, &sparse.values);
            let indices = self.run::<1>(Run {
                component: valid(&indices.component_type)?.0,
                normalized: false,
                ..run(indices.buffer_view.value(), indices.byte_offset, sparse.count.0)
            })?;
            let values =
                self.run(run(values.buffer_view.value(), values.byte_offset, sparse.count.0))?;
            for ([index], value) in indices.into_iter().zip(values) {
                let element = elements.get_mut(index as usize);
                *element.ok_or_else(|| cause!("sparse index {index} is not below {count}"))? =
                    value;
            }
        }
        Ok(elements)
    }

    fn run<const N: usize>(&self, run: Run) -> Result<Vec<[f64; N]>> {
        let Run { view: index, offset, count, component, normalized } = run;
        let view = item(&self.document.buffer_views, index, "buffer view")?;
        let bytes = self.views.get(index)?;

        let size = component.size();
        // Older exporters write a stride of 0 for packed elements.
        let stride = view.byte_stride.filter(|&stride| stride > 0).unwrap_or(N * size);
        if stride < N * size {
            return Err(cause!("the stride of buffer view {index} is less than an element"));
        }
        let bytes = bytes.get(offset as usize..).unwrap_or_default();
        let held = bytes.len().checked_sub(N * size).map_or(0, |spare| spare / stride + 1);
        if count > held as u64 {
            return Err(cause!("it claims {count} elements, but buffer view {index} holds {held}"));
        }
        let element = |bytes: &[u8]| {
            std::array::from_fn(|i| decode(&bytes[i * size..], component, normalized))
        };
        Ok(bytes.chunks(stride).take(count as usize).map(element).collect())
    }
}

fn valid<T>(checked: &Checked<T>) -> Result<&T> {
    match checked {
        Checked::Valid(value) => Ok(value),
        Checked::Invalid => Err(cause!("unknown type or component type")),
    }
}

fn decode(bytes: &[u8], component: ComponentType, normalized: bool) -> f64 {
    let two = || [bytes[0], bytes[1]];
    let four = || [bytes[0], bytes[1], bytes[2], bytes[3]];
    let (value, one): (f64, f64) = match component {
        ComponentType::I8 => ((bytes[0] as i8).into(), i8::MAX.into()),
        ComponentType::U8 => (bytes[0].into(), u8::MAX.into()),
        ComponentType::I16 => (i16::from_le_bytes(two()).into(), i16::MAX.into()),
        ComponentType::U16 => (u16::from_le_bytes(two()).into(), u16::MAX.into()),
        ComponentType::U32 => return u32::from_le_bytes(four()).into(),
        ComponentType::F32 => return f32::from_le_bytes(four()).into(),
    };
    if normalized { (value / one).max(-1.0) } else { value }
}
