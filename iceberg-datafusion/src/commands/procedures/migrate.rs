//! `snapshot` and `migrate`: Iceberg tables made of the files of a Hive table or a Parquet folder.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::Int64;
use datafusion::error::Result;
use iceberg_core::catalog::TableIdent;
use iceberg_core::maintenance::Migration;

use super::file_source::{self, Source};
use super::{Columns, Procedure, count, refuse_transaction};
use crate::commands::ddl;
use crate::error::external;
use crate::planner::StatementContext;
use crate::planner::arguments::{Arguments, Kind, Parameter};

pub(super) struct Snapshot;

impl Procedure for Snapshot {
    fn name(&self) -> &'static str {
        "snapshot"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const {
            &[
                Parameter::required("source_table", Kind::Text),
                Parameter::required("table", Kind::Text),
                Parameter::optional("location", Kind::Text),
                Parameter::optional("properties", Kind::Map),
                Parameter::optional("parallelism", Kind::Integer),
                Parameter::optional("ignore_missing_files", Kind::Boolean),
            ]
        }
    }

    fn columns(&self) -> Columns {
        const { &[("imported_files_count", Int64)] }
    }

    fn is_for_clients(&self, _: &Arguments) -> bool {
        false
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let source = Source::named(context, arguments, "source_table").await?;
        let migration = migration(context, arguments).await?;
        let files = migration.snapshot(source.files(), arguments.text("location")).await;
        Ok(vec![count(files.map_err(external)?)])
    }
}

pub(super) struct Migrate;

impl Procedure for Migrate {
    fn name(&self) -> &'static str {
        "migrate"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const {
            &[
                Parameter::required("table", Kind::Text),
                Parameter::optional("properties", Kind::Map),
                Parameter::optional("drop_backup", Kind::Boolean),
                Parameter::optional("backup_table_name", Kind::Text),
                Parameter::optional("parallelism", Kind::Integer),
                Parameter::optional("ignore_missing_files", Kind::Boolean),
                Parameter::optional("source_table", Kind::Text),
            ]
        }
    }

    fn columns(&self) -> Columns {
        const { &[("migrated_files_count", Int64)] }
    }

    fn is_for_clients(&self, _: &Arguments) -> bool {
        false
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        refuse_transaction(context, "migrate a table")?;
        let (backup, drops_backup) =
            (arguments.text("backup_table_name"), arguments.boolean("drop_backup"));
        let files = if arguments.text("source_table").is_some() {
            let source = Source::named(context, arguments, "source_table").await?;
            if matches!(source, Source::Hive(_)) || backup.is_some() || drops_backup.is_some() {
                let why = "it names a folder, which has no backup; a Hive table is named by the argument table";
                return Err(arguments.invalid("source_table", why));
            }
            migration(context, arguments).await?.migrate_folder(source.files()).await
        } else {
            let Some(table) = file_source::hive_table(context, arguments, "table").await? else {
                let why = "it is no Hive table of a Hive or Glue catalog; for a folder, add source_table => 'folder'";
                return Err(arguments.invalid("table", why));
            };
            let migration = migration(context, arguments).await?;
            let name = &migration.name;
            let backup = backup.map_or_else(|| format!("{}_BACKUP_", name.name()), str::to_owned);
            // Metastores keep names in lower case.
            let backup = TableIdent::new(name.namespace().clone(), backup.to_lowercase());
            migration.migrate_hive(&table, &backup, drops_backup.unwrap_or(false)).await
        };
        Ok(vec![count(files.map_err(external)?)])
    }
}

async fn migration(context: &StatementContext, arguments: &Arguments) -> Result<Migration> {
    let name = ddl::name_to_create(context, &arguments.dotted_name("table")?).await?;
    Ok(Migration {
        catalog: name.catalog,
        name: name.ident,
        properties: arguments.map("properties").cloned().unwrap_or_default(),
        parallelism: file_source::parallelism(arguments)?,
        ignore_missing: arguments.boolean("ignore_missing_files").unwrap_or(false),
    })
}
