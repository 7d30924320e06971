//! The arguments that say which existing files a procedure imports.

use datafusion::error::Result;
use iceberg_core::catalog::HiveTable;
use iceberg_core::transaction::CatalogTransaction;
use iceberg_core::write::FileSource;

use crate::error::external;
use crate::planner::arguments::Arguments;
use crate::planner::{StatementContext, lookup};

const DEFAULT_PARALLELISM: usize = 16;

pub(super) enum Source<'a> {
    Location(&'a str),
    Hive(HiveTable),
}

impl<'a> Source<'a> {
    /// A Hive table, or a location, alone or in Spark's form: `` `parquet`.`location` ``.
    pub(super) async fn named(
        context: &StatementContext,
        arguments: &'a Arguments,
        parameter: &str,
    ) -> Result<Self> {
        let text = arguments.text(parameter).unwrap_or_default();
        if text.is_empty() {
            return Err(arguments.invalid(parameter, "it is empty"));
        }
        let is_name = !text.contains('/') && arguments.dotted_name(parameter).is_ok();
        let in_format = text.strip_suffix('`').and_then(|rest| rest.split_once(".`"));
        if let Some((format, location)) = in_format
            && format.trim_matches('`').eq_ignore_ascii_case("parquet")
            && !location.is_empty()
        {
            return Ok(Self::Location(location));
        }
        if is_name && let Some(table) = hive_table(context, arguments, parameter).await? {
            return Ok(Self::Hive(table));
        }
        if in_format.is_some() {
            let why = "only Parquet files can be added, as `parquet`.`location` or as a Hive table";
            return Err(arguments.invalid(parameter, why));
        }
        context.sources().check_allowed(text)?;
        if is_name && !std::path::Path::new(text).exists() {
            let why = format!("{text} is neither a file or folder nor a Hive table");
            return Err(arguments.invalid(parameter, why));
        }
        Ok(Self::Location(text))
    }

    pub(super) fn files(&self) -> FileSource<'_> {
        match self {
            Self::Location(location) => FileSource::Location(location),
            Self::Hive(table) => FileSource::Hive(table),
        }
    }
}

pub(super) async fn hive_table(
    context: &StatementContext,
    arguments: &Arguments,
    parameter: &str,
) -> Result<Option<HiveTable>> {
    let parts = arguments.dotted_name(parameter)?;
    if lookup::in_datafusion(context, &parts).await?.is_some() {
        return Ok(None);
    }
    let name = lookup::full_name(context, &parts).await?;
    CatalogTransaction::committed(&name.catalog)
        .load_hive_table(&name.ident)
        .await
        .map_err(external)
}

/// How many footers to read at once.
pub(super) fn parallelism(arguments: &Arguments) -> Result<usize> {
    Ok(arguments.positive("parallelism")?.unwrap_or(DEFAULT_PARALLELISM))
}
