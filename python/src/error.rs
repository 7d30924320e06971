//! Errors as the exceptions of `icesql.errors`.

use iceberg_datafusion::{ErrorKind, SqlError};
use pyo3::prelude::*;

fn exception(sqlstate: &str, message: &str, hint: Option<&str>, is_retryable: bool) -> PyErr {
    Python::attach(|py| {
        let made = py
            .import("icesql.errors")
            .and_then(|errors| errors.call_method1("_of", (sqlstate, message, hint, is_retryable)));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

pub(crate) fn raise(error: impl Into<SqlError>) -> PyErr {
    let error = error.into();
    exception(error.sqlstate(), error.message(), error.hint(), error.is_retryable())
}

pub(crate) fn refuse(kind: ErrorKind, message: &str) -> PyErr {
    exception(kind.sqlstate(), message, None, false)
}
