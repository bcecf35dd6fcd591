//! `raycastd._native`: the Rust client and the file readers, on flat NumPy arrays.
//!
//! Shapes, broadcasting, names and pickling are the Python package's work. `_native.pyi` describes
//! this module to it.

mod array;
mod batch;
mod call;
mod client;
mod files;
mod handle;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("DEFAULT_ADDRESS", raycastd_client::DEFAULT_ADDRESS)?;
    module.add_class::<client::Session>()?;
    module.add_class::<handle::Handle>()?;
    module.add_function(wrap_pyfunction!(files::read_model, module)?)?;
    module.add_function(wrap_pyfunction!(files::read_points, module)?)?;
    module.add_function(wrap_pyfunction!(files::read_rays, module)?)
}
