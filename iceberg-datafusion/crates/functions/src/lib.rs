//! icesql's functions: those that replace DataFusion's, and those that it lacks.
//!
//! This crate serves `iceberg-datafusion`, and promises nothing to other users. It knows nothing of Iceberg.

// A `Definition` states its own name and arguments.
#![allow(missing_docs)]

pub mod comparison;
pub mod decimal;
pub mod definition;
mod dialect;
pub mod float;
pub mod json;
pub mod kernels;
pub mod library;
pub mod replacements;
pub mod time;
mod type_name;
pub mod uuid;
pub mod variant;

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};

pub use self::dialect::Dialect;
pub use self::type_name::type_name;

/// Adds the JSON and variant functions to a session, and replaces those of dates and times.
pub fn register(state: &mut SessionState) -> Result<()> {
    datafusion_functions_json::register_all(state)?;
    for function in variant::functions() {
        state.register_udf(function.into())?;
    }
    replacements::register(state)
}

/// The zone of a time that is written without one: the session's, or else UTC.
pub fn time_zone(options: &ConfigOptions) -> Arc<str> {
    options.execution.time_zone.as_deref().unwrap_or("UTC").into()
}
