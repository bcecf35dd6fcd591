//! `raycastd._native`: the Rust client and the file readers, on flat NumPy arrays.
//!
//! Shapes, broadcasting, names and pickling are the Python package's work. `_native.pyi` describes
//! this module to it.

mod array;
mod call;
mod client;
mod files;
mod handle;
mod query;

use std::collections::HashMap;

use pyo3::prelude::*;
use raycastd_model::Field;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("DEFAULT_ADDRESS", raycastd_client::DEFAULT_ADDRESS)?;
    let widths = Field::EVERY.iter().map(|field| (field.info().name, field.info().width));
    module.add("FIELD_WIDTHS", widths.collect::<HashMap<_, _>>())?;
    module
        .add("DEFAULT_FIELDS", Vec::from_iter(Field::ALL.iter().map(|field| field.info().name)))?;
    module.add_class::<client::Session>()?;
    module.add_class::<handle::Handle>()?;
    module.add_function(wrap_pyfunction!(files::read_model, module)?)?;
    module.add_function(wrap_pyfunction!(files::read_points, module)?)?;
    module.add_function(wrap_pyfunction!(files::read_rays, module)?)
}
