//! `compute_table_stats`: distinct counts, which this and other engines use to plan joins.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringArray};
use datafusion::arrow::datatypes::DataType::Utf8;
use datafusion::error::Result;
use iceberg_core::scan::Version;
use iceberg_core::spec::{Field, FieldId, Schema};
use iceberg_core::transaction::{NewFiles, Transaction};

use super::{Columns, Procedure};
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
        let fields = chosen_fields(schema, arguments)?;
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

/// The columns named, or else every primitive top-level column.
fn chosen_fields(schema: &Schema, arguments: &Arguments) -> Result<Vec<FieldId>> {
    let find = |name: &String| {
        let field =
            schema.find(&[name]).or_else(|| schema.find(&name.split('.').collect::<Vec<_>>()));
        field
            .map(Field::id)
            .ok_or_else(|| arguments.invalid("columns", format!("the table has no column {name}")))
    };
    match arguments.texts("columns") {
        None => Ok(schema
            .fields()
            .iter()
            .filter(|field| field.ty().is_comparable())
            .map(Field::id)
            .collect()),
        Some([]) => Err(arguments.invalid("columns", "at least one is needed")),
        Some(names) => names.iter().map(find).collect(),
    }
}
