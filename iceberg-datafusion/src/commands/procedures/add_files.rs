//! `add_files`: brings existing Parquet files into a table without copying them.

use std::collections::BTreeMap;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::Int64;
use datafusion::error::Result;
use iceberg_core::write::{self, Import};
use itertools::Itertools;

use super::file_source::{self, Source};
use super::{Columns, Procedure, count};
use crate::error::external;
use crate::planner::StatementContext;
use crate::planner::arguments::{Arguments, Kind, Parameter};

pub(super) struct AddFiles;

impl Procedure for AddFiles {
    fn name(&self) -> &'static str {
        "add_files"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const PARAMETERS: &[Parameter] = &[
            Parameter::required("table", Kind::Text),
            Parameter::required("source_table", Kind::Text),
            Parameter::optional("partition_filter", Kind::Map),
            Parameter::optional("check_duplicate_files", Kind::Boolean),
            Parameter::optional("parallelism", Kind::Integer),
        ];
        PARAMETERS
    }

    fn columns(&self) -> Columns {
        const { &[("added_files_count", Int64), ("changed_partition_count", Int64)] }
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let table = arguments.table(context, "table").await?;
        crate::provider::write::refuse_materialized_view(&table)?;
        let source = Source::named(context, arguments, "source_table").await?;
        context.sources().check_allowed(&source.files().location())?;
        let everything = BTreeMap::new();
        let import = Import {
            source: source.files(),
            partition_filter: arguments.map("partition_filter").unwrap_or(&everything),
            check_duplicates: arguments.boolean("check_duplicate_files").unwrap_or(true),
            parallelism: file_source::parallelism(arguments)?,
            ignore_missing: false,
        };
        let files = write::add_files(&table, import).await.map_err(external)?;
        Ok(vec![
            count(files.len()),
            count(files.iter().map(|file| file.partition()).unique().count()),
        ])
    }
}
