//! Makes DataFusion's errors.

use datafusion::error::DataFusionError;
pub(crate) use icesql_workarounds::tree::only_child;

/// Carries an error of the table format through DataFusion.
pub(crate) fn external(error: iceberg_core::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
