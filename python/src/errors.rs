//! Our errors as Python's.

use std::fmt::Display;

use pyo3::{PyErr, create_exception, exceptions::PyException};

create_exception!(
    perf_sql,
    Error,
    PyException,
    "A statement failed, or a file could not be read or written."
);

pub fn raised(error: impl Display) -> PyErr {
    Error::new_err(perf_sql::preview::escape_lines(&error.to_string()))
}

pub fn printable(notes: &[String]) -> Vec<String> {
    notes
        .iter()
        .map(|note| perf_sql::preview::escape_lines(note))
        .collect()
}

/// Why work ended early. Unlike a [`PyErr`], our own message can be read on any thread.
pub enum Failure {
    Own(String),
    /// From a signal's handler, or a warning that the user made an error.
    Exception(PyErr),
}

impl From<perf_sql::Error> for Failure {
    fn from(error: perf_sql::Error) -> Self {
        Self::Own(error.to_string())
    }
}

impl From<PyErr> for Failure {
    fn from(exception: PyErr) -> Self {
        Self::Exception(exception)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Own(message) => raised(message),
            Failure::Exception(exception) => exception,
        }
    }
}
