//! Carries the table format's errors through DataFusion.

use datafusion::error::DataFusionError;

pub(crate) fn external(error: iceberg_core::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
