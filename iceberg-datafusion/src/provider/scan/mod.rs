//! Reads a table's rows.
//!
//! [`plan`] lists the files and cuts them into splits, which become the file groups of a
//! `DataSourceExec` over [`source::IcebergSource`]. At run time a split passes through three stages:
//!
//! 1. `parquet` decodes the stored columns, a row group at a time, through the [`DataCache`] and `decode` or, where
//!    rows can be skipped, DataFusion's Parquet source. ORC and Avro files are decoded by `iceberg-core`.
//! 2. `rows` applies deletes and adds metadata columns.
//! 3. `schedule` starts splits ahead of need, and lets idle partitions share a running one.
//!
//! Filters reach a split only to prune. Rows are tested by a `FilterExec` above the scan.

mod cache;
mod decode;
mod explain;
mod footer;
mod leaves;
mod parquet;
mod plan;
#[cfg(feature = "cluster")]
mod portable;
mod pruning;
mod row_group;
mod rows;
mod runs;
mod schedule;
mod sorted;
mod source;
mod split;
mod statistics;

use std::sync::Arc;

pub use cache::DataCache;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use iceberg_core::columnar::{Layout, field_to_arrow};
use iceberg_core::spec::Field;
pub(crate) use plan::{ScanRequest, columns_in, plan};
#[cfg(feature = "cluster")]
pub(crate) use portable::{PortableScan, ScanParts};
pub(crate) use runs::in_sort_order;

/// Columns as a scan produces them.
pub(crate) fn arrow_schema(columns: &[Field]) -> SchemaRef {
    Arc::new(Schema::new(
        columns.iter().map(|field| field_to_arrow(field, Layout::Views)).collect::<Vec<_>>(),
    ))
}
