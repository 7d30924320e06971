//! `add_files`: brings existing Parquet files into a table without copying them.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::datatypes::DataType::Int64;
use datafusion::error::Result;
use iceberg_core::write::{self, Import};
use itertools::Itertools;

use super::{Columns, Procedure};
use crate::error::external;
use crate::planner::StatementContext;
use crate::planner::arguments::{Arguments, Kind, Parameter};

const DEFAULT_PARALLELISM: usize = 16;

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
        let parallelism = match arguments.integer("parallelism").map(usize::try_from) {
            None => DEFAULT_PARALLELISM,
            Some(Ok(count @ 1..)) => count,
            Some(_) => return Err(arguments.invalid("parallelism", "it must be above 0")),
        };
        let everything = BTreeMap::new();
        let import = Import {
            location: location(arguments)?,
            partition_filter: arguments.map("partition_filter").unwrap_or(&everything),
            check_duplicates: arguments.boolean("check_duplicate_files").unwrap_or(true),
            parallelism,
        };
        let files = write::add_files(&table, import).await.map_err(external)?;
        let count = |count: usize| Arc::new(Int64Array::from(vec![count as i64])) as ArrayRef;
        Ok(vec![
            count(files.len()),
            count(files.iter().map(|file| file.partition()).unique().count()),
        ])
    }
}

/// The source is a location, alone or in Spark's form: `` `parquet`.`location` ``.
fn location(arguments: &Arguments) -> Result<&str> {
    let source = arguments.text("source_table").unwrap_or_default();
    let Some((format, location)) = source.strip_suffix('`').and_then(|rest| rest.split_once(".`"))
    else {
        return if source.is_empty() {
            Err(arguments.invalid("source_table", "it is empty"))
        } else {
            Ok(source)
        };
    };
    match format.trim_matches('`') {
        format if format.eq_ignore_ascii_case("parquet") && !location.is_empty() => Ok(location),
        _ => Err(arguments
            .invalid("source_table", "only Parquet files can be added, as `parquet`.`location`")),
    }
}
