//! `register_table`: adds an existing table to a catalog by its metadata file.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::datatypes::DataType::Int64;
use datafusion::error::Result;
use futures::FutureExt;
use iceberg_core::Table;

use super::{Columns, Procedure};
use crate::commands::ddl;
use crate::error::external;
use crate::planner::StatementContext;
use crate::planner::arguments::{Arguments, Kind, Parameter};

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

    fn columns(&self) -> Columns {
        const {
            &[
                ("current_snapshot_id", Int64),
                ("total_records_count", Int64),
                ("total_data_files_count", Int64),
            ]
        }
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let name = ddl::name_to_create(context, &arguments.dotted_name("table")?).await?;
        let file = arguments.text("metadata_file").unwrap_or_default();
        if let Some(confinement) = context.sources().confinement(&name.catalog) {
            confinement.check_registration(file).boxed().await.map_err(external)?;
        }
        let table = Table::register(name.catalog, &name.ident, file).await.map_err(external)?;
        let snapshot = table.metadata().current_snapshot();
        let total =
            |key| snapshot.and_then(|snapshot| i64::try_from(snapshot.summary_count(key)?).ok());
        let values =
            [snapshot.map(|it| it.id()), total("total-records"), total("total-data-files")];
        Ok(values.map(|value| Arc::new(Int64Array::from(vec![value])) as ArrayRef).into())
    }
}
