//! The procedures that tidy and check a table's metadata and storage.
//!
//! Spark's arguments that only tune how Spark executes, such as `stream_results`, are accepted so
//! that its calls run unchanged.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, Int64Array, StringArray};
use datafusion::arrow::datatypes::DataType::{Int32, Int64, Utf8};
use datafusion::error::Result;
use iceberg_core::maintenance::{
    self, ExpireOptions, OrphanOptions, PrefixMismatch, RewriteManifestsOptions,
};

use super::{Columns, Procedure};
use crate::error::external;
use crate::planner::StatementContext;
use crate::planner::arguments::{Arguments, Kind, Parameter};

const TABLE: Parameter = Parameter::required("table", Kind::Text);
const OLDER_THAN: Parameter = Parameter::optional("older_than", Kind::Timestamp);
const DRY_RUN: Parameter = Parameter::optional("dry_run", Kind::Boolean);
const MAX_CONCURRENT_DELETES: Parameter =
    Parameter::optional("max_concurrent_deletes", Kind::Integer);
const STREAM_RESULTS: Parameter = Parameter::optional("stream_results", Kind::Boolean);

pub(super) struct ExpireSnapshots;

impl Procedure for ExpireSnapshots {
    fn name(&self) -> &'static str {
        "expire_snapshots"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const {
            &[
                TABLE,
                OLDER_THAN,
                Parameter::optional("retain_last", Kind::Integer),
                MAX_CONCURRENT_DELETES,
                STREAM_RESULTS,
                Parameter::optional("snapshot_ids", Kind::IntegerList),
                Parameter::optional("clean_expired_metadata", Kind::Boolean),
                DRY_RUN,
                Parameter::optional("include_external_files", Kind::Boolean),
            ]
        }
    }

    fn columns(&self) -> Columns {
        const {
            &[
                ("deleted_data_files_count", Int64),
                ("deleted_position_delete_files_count", Int64),
                ("deleted_equality_delete_files_count", Int64),
                ("deleted_manifest_files_count", Int64),
                ("deleted_manifest_lists_count", Int64),
                ("deleted_statistics_files_count", Int64),
                ("freed_bytes", Int64),
            ]
        }
    }

    fn is_for_clients(&self, arguments: &Arguments) -> bool {
        !is_set(arguments, "include_external_files")
    }

    fn writes(&self, arguments: &Arguments) -> bool {
        !is_set(arguments, "dry_run")
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        arguments.positive("max_concurrent_deletes")?;
        let mut options = ExpireOptions::default();
        options.older_than_ms = arguments.timestamp_ms("older_than");
        options.retain_last = arguments.positive("retain_last")?;
        options.snapshot_ids = arguments.integers("snapshot_ids").unwrap_or_default().to_vec();
        options.clean_expired_metadata = is_set(arguments, "clean_expired_metadata");
        options.include_external_files = is_set(arguments, "include_external_files");
        options.dry_run = is_set(arguments, "dry_run");
        let table = arguments.table(context, "table").await?;
        let expired = maintenance::expire_snapshots(&table, options).await.map_err(external)?;
        let counts = [
            expired.data_files,
            expired.position_delete_files,
            expired.equality_delete_files,
            expired.manifests,
            expired.manifest_lists,
            expired.statistics_files,
            expired.bytes,
        ];
        let cell =
            |count: u64| Arc::new(Int64Array::from(vec![i64::try_from(count).ok()])) as ArrayRef;
        Ok(counts.map(cell).into())
    }
}

pub(super) struct RemoveOldMetadata;

impl Procedure for RemoveOldMetadata {
    fn name(&self) -> &'static str {
        "remove_old_metadata"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const { &[TABLE] }
    }

    fn columns(&self) -> Columns {
        const { &[("metadata_file_location", Utf8)] }
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let table = arguments.table(context, "table").await?;
        let files = maintenance::remove_old_metadata(&table).await.map_err(external)?;
        Ok(vec![texts(files.iter().map(|file| file.location.as_str()))])
    }
}

pub(super) struct RemoveOrphanFiles;

impl Procedure for RemoveOrphanFiles {
    fn name(&self) -> &'static str {
        "remove_orphan_files"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const {
            &[
                TABLE,
                OLDER_THAN,
                Parameter::optional("location", Kind::Text),
                DRY_RUN,
                MAX_CONCURRENT_DELETES,
                Parameter::optional("file_list_view", Kind::Text),
                Parameter::optional("equal_schemes", Kind::Map),
                Parameter::optional("equal_authorities", Kind::Map),
                Parameter::optional("prefix_mismatch_mode", Kind::Text),
                Parameter::optional("prefix_listing", Kind::Boolean),
                STREAM_RESULTS,
            ]
        }
    }

    fn columns(&self) -> Columns {
        const { &[("orphan_file_location", Utf8)] }
    }

    fn writes(&self, arguments: &Arguments) -> bool {
        !is_set(arguments, "dry_run")
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        arguments.positive("max_concurrent_deletes")?;
        if arguments.text("file_list_view").is_some() {
            return Err(arguments.invalid(
                "file_list_view",
                "it is not supported; leave it out to list the table's folder",
            ));
        }
        let mut options = OrphanOptions::default();
        options.older_than_ms = arguments.timestamp_ms("older_than");
        options.location = arguments.text("location").map(str::to_owned);
        options.equal_schemes = aliases(arguments.map("equal_schemes"));
        options.equal_authorities = aliases(arguments.map("equal_authorities"));
        options.prefix_mismatch =
            match arguments.text("prefix_mismatch_mode").map(str::to_ascii_uppercase).as_deref() {
                None | Some("ERROR") => PrefixMismatch::Error,
                Some("IGNORE") => PrefixMismatch::Ignore,
                Some("DELETE") => PrefixMismatch::Delete,
                Some(_) => {
                    return Err(arguments
                        .invalid("prefix_mismatch_mode", "expected ERROR, IGNORE or DELETE"));
                }
            };
        options.dry_run = is_set(arguments, "dry_run");
        let table = arguments.table(context, "table").await?;
        let orphans = maintenance::remove_orphan_files(&table, options).await.map_err(external)?;
        Ok(vec![texts(orphans.iter().map(|file| file.location.as_str()))])
    }
}

pub(super) struct RewriteManifests;

impl Procedure for RewriteManifests {
    fn name(&self) -> &'static str {
        "rewrite_manifests"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const {
            &[
                TABLE,
                Parameter::optional("use_caching", Kind::Boolean),
                Parameter::optional("spec_id", Kind::Integer),
                Parameter::optional("sort_by", Kind::TextList),
            ]
        }
    }

    fn columns(&self) -> Columns {
        const { &[("rewritten_manifests_count", Int32), ("added_manifests_count", Int32)] }
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let mut options = RewriteManifestsOptions::default();
        let spec_id = arguments.integer("spec_id").map(i32::try_from).transpose();
        options.spec_id =
            spec_id.map_err(|_| arguments.invalid("spec_id", "there is no such partition spec"))?;
        options.sort_by = arguments.texts("sort_by").unwrap_or_default().to_vec();
        let table = arguments.table(context, "table").await?;
        let manifests = maintenance::rewrite_manifests(&table, options).await.map_err(external)?;
        let cell =
            |count: usize| Arc::new(Int32Array::from(vec![i32::try_from(count).ok()])) as ArrayRef;
        Ok(vec![cell(manifests.rewritten), cell(manifests.added)])
    }
}

pub(super) struct CheckTable;

impl Procedure for CheckTable {
    fn name(&self) -> &'static str {
        "check_table"
    }

    fn parameters(&self) -> &'static [Parameter] {
        &[TABLE]
    }

    fn columns(&self) -> Columns {
        const { &[("problem", Utf8), ("location", Utf8), ("snapshot_id", Int64), ("detail", Utf8)] }
    }

    fn writes(&self, _: &Arguments) -> bool {
        false
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let table = arguments.table(context, "table").await?;
        let problems = maintenance::check_table(&table).await.map_err(external)?;
        Ok(vec![
            texts(problems.iter().map(|problem| problem.kind.as_str())),
            texts(problems.iter().map(|problem| problem.location.as_str())),
            Arc::new(Int64Array::from_iter_values(
                problems.iter().map(|problem| problem.snapshot_id),
            )),
            texts(problems.iter().map(|problem| problem.detail.as_str())),
        ])
    }
}

fn is_set(arguments: &Arguments, flag: &str) -> bool {
    arguments.boolean(flag) == Some(true)
}

/// Spark lets a key list several names, as in `map('s3a,s3n', 's3')`.
fn aliases(map: Option<&BTreeMap<String, String>>) -> BTreeMap<String, String> {
    let pairs = map.into_iter().flatten();
    pairs
        .flat_map(|(names, same)| {
            names.split(',').map(|name| (name.trim().to_owned(), same.trim().to_owned()))
        })
        .collect()
}

fn texts<'a>(values: impl Iterator<Item = &'a str>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}
