//! A table of a metastore that is folders of Parquet files, and no Iceberg table.

use crate::spec::{Field, Properties};

/// What importing a Hive table takes. Its fields have no ids.
#[derive(Clone, Debug)]
pub struct HiveTable {
    pub(crate) name: String,
    pub(crate) location: String,
    pub(crate) columns: Vec<Field>,
    pub(crate) partition_columns: Vec<Field>,
    /// An unpartitioned table has one, without values.
    pub(crate) partitions: Vec<HivePartition>,
    /// Those that are not the metastore's or an engine's own.
    pub(crate) properties: Properties,
    pub(crate) is_bucketed: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct HivePartition {
    pub(crate) values: Vec<String>,
    pub(crate) location: String,
}
