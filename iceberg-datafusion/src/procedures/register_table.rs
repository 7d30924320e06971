//! `register_table`: adds an existing table to a catalog by its metadata file.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::error::Result;
use iceberg_core::Table;

use super::{Arguments, Kind, Parameter, Procedure};
use crate::ddl;
use crate::error::external;
use crate::sql::StatementContext;

pub(super) struct RegisterTable;

impl Procedure for RegisterTable {
    fn name(&self) -> &'static str {
        "register_table"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const {
            &[
                Parameter::required("table", Kind::Text),
                Parameter::required("metadata_file", Kind::Text),
            ]
        }
    }

    async fn call(&self, context: &StatementContext, arguments: &Arguments) -> Result<RecordBatch> {
        let name = ddl::name_to_create(context, &arguments.dotted_name("table")?).await?;
        let file = arguments.text("metadata_file").unwrap_or_default();
        let table = Table::register(name.catalog, &name.ident, file).await.map_err(external)?;
        let snapshot = table.metadata().current_snapshot();
        let total =
            |key| snapshot.and_then(|snapshot| i64::try_from(snapshot.summary_count(key)?).ok());
        let column = |name, value: Option<i64>| {
            (name, Arc::new(Int64Array::from(vec![value])) as ArrayRef, true)
        };
        Ok(RecordBatch::try_from_iter_with_nullable([
            column("current_snapshot_id", snapshot.map(|snapshot| snapshot.id())),
            column("total_records_count", total("total-records")),
            column("total_data_files_count", total("total-data-files")),
        ])?)
    }
}
