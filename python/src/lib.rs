//! `icesql._native`: sessions and their results for Python. The package's API is built on it in `icesql/`.

mod error;
mod exit;
mod rows;
mod runtime;
mod session;
mod tables;

use std::ffi::OsString;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `icesql` command, and gives its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| sql_shell::main(arguments))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    exit::register(module)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<session::Session>()?;
    module.add_class::<rows::Rows>()?;
    module.add_function(wrap_pyfunction!(run_command, module)?)
}
