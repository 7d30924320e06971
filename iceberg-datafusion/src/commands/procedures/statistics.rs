//! `compute_table_stats` and `compute_partition_stats`: distinct counts and partition sizes, by which engines plan.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringArray};
use datafusion::arrow::datatypes::DataType::Utf8;
use datafusion::error::Result;
use iceberg_core::scan::Version;
use iceberg_core::spec::Field;
use iceberg_core::transaction::{NewFiles, Transaction};

use super::{Columns, Procedure, field_ids};
use crate::error::external;
use crate::planner::StatementContext;
use crate::planner::arguments::{Arguments, Kind, Parameter};

pub(super) struct ComputeTableStats;

impl Procedure for ComputeTableStats {
    fn name(&self) -> &'static str {
        "compute_table_stats"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const {
            &[
                Parameter::required("table", Kind::Text),
                Parameter::optional("snapshot_id", Kind::Integer),
                Parameter::optional("columns", Kind::TextList),
            ]
        }
    }

    fn columns(&self) -> Columns {
        const { &[("statistics_file", Utf8)] }
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let table = arguments.table(context, "table").await?;
        table.check_writable().map_err(external)?;
        let version = arguments.integer("snapshot_id").map_or(Version::Current, Version::Snapshot);
        let schema = table.schema_at(&version).map_err(external)?;
        let primitives = schema.fields().iter().filter(|field| field.ty().is_comparable());
        let fields = field_ids(schema, arguments, "columns")?
            .unwrap_or_else(|| primitives.map(Field::id).collect());
        let mut written = Vec::new();
        if let Some(snapshot) = table.snapshot_at(&version).map_err(external)? {
            let statistics =
                table.write_statistics(snapshot, schema, &fields).await.map_err(external)?;
            written.push(statistics.path().to_owned());
            let (mut transaction, files) = (Transaction::new(&table), NewFiles::new(&table));
            files.adopt_file(statistics.path());
            transaction.set_statistics(statistics).map_err(external)?;
            context.transaction().apply(transaction, Some(&files)).await.map_err(external)?;
        }
        Ok(vec![Arc::new(StringArray::from(written))])
    }
}

pub(super) struct ComputePartitionStats;

impl Procedure for ComputePartitionStats {
    fn name(&self) -> &'static str {
        "compute_partition_stats"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const {
            &[
                Parameter::required("table", Kind::Text),
                Parameter::optional("snapshot_id", Kind::Integer),
            ]
        }
    }

    fn columns(&self) -> Columns {
        const { &[("partition_statistics_file", Utf8)] }
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let table = arguments.table(context, "table").await?;
        table.check_writable().map_err(external)?;
        let version = arguments.integer("snapshot_id").map_or(Version::Current, Version::Snapshot);
        let statistics = table.write_partition_statistics(&version).await.map_err(external)?;
        let written = StringArray::from_iter_values(statistics.iter().map(|file| file.path()));
        if let Some(statistics) = statistics {
            let (mut transaction, files) = (Transaction::new(&table), NewFiles::new(&table));
            files.adopt_file(statistics.path());
            transaction.set_partition_statistics(statistics).map_err(external)?;
            context.transaction().apply(transaction, Some(&files)).await.map_err(external)?;
        }
        Ok(vec![Arc::new(written)])
    }
}
