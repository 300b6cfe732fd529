//! The native part of the Python package. `perf_sql/_native.pyi` has its types, and the package's own files its docs.

mod batches;
mod errors;
mod interrupts;
mod reader;
mod session;
mod values;
mod waiting;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        batches::Batches,
        errors::Error,
        reader::Reader,
        session::{Session, Statement},
        values::Value,
    };

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) {
        py.detach(|| perf_sql::run_command(arguments))
    }
}
