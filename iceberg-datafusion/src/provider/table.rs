//! An Iceberg table as a DataFusion table.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::plan_err;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use iceberg_core::scan::{FileScanTask, Version};
use iceberg_core::spec::{Field, MetadataColumn, Schema};
use iceberg_core::{Table, TableRead};

use super::convert::to_predicate;
use super::pinned::PinnedTables;
use super::read_only::ReadOnly;
use super::scan::{self, ScanRequest};
use super::wap::Wap;
use super::write::{self, Branch};
use crate::error::external;

/// An Iceberg table that any DataFusion `SessionContext` can query.
///
/// Each statement reads the table's latest commit, unless [`at`](Self::at) has pinned a version.
/// The columns are those that the table had when the provider was made.
#[derive(Clone, Debug)]
pub struct IcebergTableProvider {
    table: Table,
    version: Version,
    follows_commits: bool,
    schema: Arc<Schema>,
    /// The schema's fields, then any metadata columns.
    columns: Vec<Field>,
    arrow_schema: SchemaRef,
    /// The write defaults, for DataFusion's own INSERT.
    defaults: Arc<HashMap<String, Expr>>,
    tasks: Option<Arc<[FileScanTask]>>,
}

impl IcebergTableProvider {
    /// A provider that follows the table's commits.
    pub fn new(table: Table) -> Result<Self> {
        Ok(Self { follows_commits: true, ..Self::pinned(table, Version::Current)? })
    }

    /// Pins a version of the metadata that the provider was made with, under that version's schema.
    pub fn at(self, version: Version) -> Result<Self> {
        let metadata_columns: Vec<_> =
            self.columns.iter().filter_map(|field| MetadataColumn::with_id(field.id())).collect();
        Ok(Self { tasks: self.tasks, ..Self::pinned(self.table, version)? }
            .with_metadata_columns(&metadata_columns))
    }

    fn pinned(table: Table, version: Version) -> Result<Self> {
        let schema = Arc::clone(table.schema_at(&version).map_err(external)?);
        let columns = schema.fields().to_vec();
        Ok(Self {
            arrow_schema: scan::arrow_schema(&columns),
            // A default that is not valid stops inserts, but not reads.
            defaults: Arc::new(write::column_defaults(&columns).unwrap_or_default()),
            columns,
            schema,
            table,
            version,
            follows_commits: false,
            tasks: None,
        })
    }

    /// Appends columns such as `_file` and `_pos`. A column of the table keeps its name against them.
    pub fn with_metadata_columns(mut self, columns: &[MetadataColumn]) -> Self {
        for column in columns {
            if self.columns.iter().all(|field| field.name() != column.name()) {
                self.columns.push(column.field());
            }
        }
        self.arrow_schema = scan::arrow_schema(&self.columns);
        self
    }

    /// Reads exactly these files, with their deletes, instead of planning.
    pub(crate) fn with_tasks(self, tasks: Vec<FileScanTask>) -> Self {
        Self { tasks: Some(tasks.into()), follows_commits: false, ..self }
    }

    /// The same columns, as they were at a snapshot.
    pub(crate) fn of_snapshot(&self, id: i64) -> Self {
        Self { version: Version::Snapshot(id), follows_commits: false, ..self.clone() }
    }

    /// The same table, whose structs lack these fields.
    pub(crate) fn without_nested(&self, ids: &[iceberg_core::spec::FieldId]) -> Result<Self> {
        let schema = Arc::new(self.schema.without_nested(ids).map_err(external)?);
        let columns =
            self.columns.iter().map(|column| schema.field(column.id()).unwrap_or(column).clone());
        let columns: Vec<_> = columns.collect();
        Ok(Self { arrow_schema: scan::arrow_schema(&columns), columns, schema, ..self.clone() })
    }

    /// The table, as it was when the provider was made.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The version that it reads.
    pub fn version(&self) -> &Version {
        &self.version
    }

    /// The Iceberg schema that it reads with.
    pub fn iceberg_schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// Its columns, unless it reads a given list of files.
    #[cfg(feature = "cluster")]
    pub(crate) fn planned_columns(&self) -> Option<&[Field]> {
        self.tasks.is_none().then_some(&self.columns)
    }

    #[cfg(feature = "cluster")]
    pub(crate) fn follows_commits(&self) -> bool {
        self.follows_commits
    }

    /// The metadata for this statement, which is the same for each of its scans.
    async fn table_for(&self, pinned: &PinnedTables) -> Result<Table> {
        match self.follows_commits {
            true => pinned.latest(&self.table).await.map_err(external),
            false => Ok(self.table.clone()),
        }
    }

    /// New files may lack a dropped field or overflow a widened one, so neither can be read as it was.
    fn check_unchanged(&self, columns: &[Field], table: &Table) -> Result<()> {
        let current = table.metadata().schema();
        // A table that was dropped and created again numbers its schemas and fields from the start.
        let is_same_table = table.metadata().uuid() == self.table.metadata().uuid();
        if !self.follows_commits || (is_same_table && current.id() == self.schema.id()) {
            return Ok(());
        }
        let stored = columns.iter().filter(|column| MetadataColumn::with_id(column.id()).is_none());
        for field in stored.flat_map(Field::descendants) {
            let id = field.id();
            let is_same_field = is_same_table || current.full_name(id) == self.schema.full_name(id);
            let keeps_type = |now: &Field| field.ty().is_nested() || now.ty() == field.ty();
            if !(is_same_field && current.field(id).is_some_and(keeps_type)) {
                let (column, table) = (field.name(), table.name());
                return plan_err!(
                    "column {column} of {table} was dropped or changed its type: create the temporary view, or register the table, again"
                );
            }
        }
        Ok(())
    }
}

#[async_trait]
impl TableProvider for IcebergTableProvider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.arrow_schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults.get(column)
    }

    /// The scan applies the filters that it fully understands, and skips them where metadata proves them.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support =
            |filter: &&Expr| match to_predicate(std::slice::from_ref(*filter), &self.schema)
                .has_opaque_part()
            {
                true => TableProviderFilterPushDown::Inexact,
                false => TableProviderFilterPushDown::Exact,
            };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let pinned = PinnedTables::of(state);
        let table = self.table_for(&pinned).await?;
        let columns: Vec<_> = match projection {
            Some(positions) => positions
                .iter()
                .filter_map(|position| self.columns.get(*position))
                .cloned()
                .collect(),
            None => self.columns.clone(),
        };
        // Given files are those of the statement's target, or of a read that was noted when they were chosen.
        if self.tasks.is_none() {
            pinned.note_read(&table);
            let lineage = [MetadataColumn::RowId, MetadataColumn::LastUpdatedSequenceNumber];
            let mut wanted =
                columns.iter().filter_map(|column| MetadataColumn::with_id(column.id()));
            table
                .note_read(|| wanted.any(|it| lineage.contains(&it)).then_some(TableRead::Lineage));
        }
        self.check_unchanged(
            &[columns.as_slice(), &scan::columns_in(filters, &self.schema)].concat(),
            &table,
        )?;
        let version = &match self.follows_commits {
            true => Wap::version(state, &table)?,
            false => self.version.clone(),
        };
        let (schema, tasks) = (&self.schema, self.tasks.as_deref());
        scan::plan(state, ScanRequest { table, version, schema, columns, filters, limit, tasks })
            .await
    }

    /// Appends to, or overwrites, `main` or the branch that the provider is pinned to.
    async fn insert_into(
        &self,
        state: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        ReadOnly::check(state)?;
        let pinned = PinnedTables::of(state);
        let table = match pinned.transaction.is_explicit() {
            true => pinned.latest(&self.table).await.map_err(external)?,
            false => self.table_for(&pinned).await?,
        };
        if operation == InsertOp::Overwrite {
            pinned.check_loaded_alike(&table).await.map_err(external)?;
        }
        let branch = match &self.version {
            Version::Current => None,
            Version::Ref(name) => Some(name.as_str()),
            _ => return plan_err!("an earlier version of {} cannot be changed", table.name()),
        };
        if self.columns != table.metadata().schema().fields() {
            let name = table.name();
            return plan_err!(
                "the columns of {name} differ from the provider's: register the table again"
            );
        }
        write::column_defaults(&self.columns)?;
        write::insert_into(state, Branch::for_rows(state, &table, branch)?, input, operation).await
    }
}

/// A scan of exactly these files of a branch, with their deletes applied.
pub(crate) fn scan_files(
    branch: &Branch,
    tasks: Vec<FileScanTask>,
    metadata_columns: &[MetadataColumn],
) -> Result<LogicalPlanBuilder> {
    let provider = IcebergTableProvider::new(branch.table.clone())?.at(branch.version())?;
    let provider = provider.with_metadata_columns(metadata_columns).with_tasks(tasks);
    // Scans of one name count as equal, so this one cannot have the table's.
    LogicalPlanBuilder::scan("$files", provider_as_source(Arc::new(provider)), None)
}
