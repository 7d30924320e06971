//! Makes DataFusion's errors.

use datafusion::common::internal_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use itertools::Itertools;

/// Carries an error of the table format through DataFusion.
pub(crate) fn external(error: iceberg_core::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// The new child of a node that has one.
pub(crate) fn only_child<T>(children: Vec<T>) -> Result<T> {
    let count = children.len();
    (children.into_iter().exactly_one())
        .map_err(|_| internal_datafusion_err!("a node with one child was given {count}"))
}
