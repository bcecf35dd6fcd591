//! `raycastd._native`: the Rust client and the file readers, on flat NumPy arrays and CUDA
//! arrays.
//!
//! Shapes, broadcasting, names and pickling are the Python package's work. `_native.pyi` describes
//! this module to it.

mod array;
mod call;
mod client;
mod cuda;
mod files;
mod handle;
mod poses;
mod query;
mod rules;

use std::collections::HashMap;

use pyo3::prelude::*;
use raycastd_model::{Field, Scalar};

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("DEFAULT_ADDRESS", raycastd_client::DEFAULT_ADDRESS)?;
    rules::add_limits(module)?;
    module.add_function(wrap_pyfunction!(rules::check_mesh, module)?)?;
    module.add_function(wrap_pyfunction!(rules::check_materials, module)?)?;
    module.add_function(wrap_pyfunction!(rules::scale_for, module)?)?;
    module.add_function(wrap_pyfunction!(rules::spread_over, module)?)?;
    let layout = |field: &Field| {
        let dtype = match field.info().scalar {
            Scalar::Bit | Scalar::Bool => "bool",
            Scalar::U32 => "uint32",
            Scalar::F32 => "float32",
            Scalar::U64 => "int64",
            Scalar::F64 => "float64",
        };
        (field.info().name, (dtype, field.info().width))
    };
    module.add("FIELDS", Field::EVERY.iter().map(layout).collect::<HashMap<_, _>>())?;
    module
        .add("DEFAULT_FIELDS", Vec::from_iter(Field::ALL.iter().map(|field| field.info().name)))?;
    module.add_class::<client::Session>()?;
    module.add_class::<handle::Handle>()?;
    module.add_class::<cuda::Arena>()?;
    module.add_class::<cuda::Tensor>()?;
    module.add_function(wrap_pyfunction!(poses::poses, module)?)?;
    module.add_function(wrap_pyfunction!(poses::lenses, module)?)?;
    module.add_function(wrap_pyfunction!(files::read_model, module)?)?;
    module.add_function(wrap_pyfunction!(files::read_points, module)?)?;
    module.add_function(wrap_pyfunction!(files::read_rays, module)?)
}
