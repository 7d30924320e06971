//! `maintain`: what the health of each table in a catalog calls for.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringArray};
use datafusion::arrow::datatypes::DataType::Utf8;
use datafusion::error::Result;
use futures::FutureExt;
use iceberg_core::inspect::{Check, Remedy, diagnose};
use iceberg_core::maintenance::{self, ExpireOptions, RewriteManifestsOptions};
use iceberg_core::materialized_view::Bookmarks;
use iceberg_core::{Error, Table};

use super::{Columns, Procedure, refuse_transaction};
use crate::SqlError;
use crate::commands::compaction::unattended::Compaction;
use crate::error::{external, is_conflict};
use crate::planner::arguments::{Arguments, Kind, Parameter};
use crate::planner::{StatementContext, lookup};
use crate::provider::listing;

/// Each makes work for those after it.
const ACTIONS: [&str; 4] =
    ["rewrite_data_files", "rewrite_manifests", "expire_snapshots", "remove_old_metadata"];

const GAVE_WAY: &str = "yielded";

pub(super) struct Maintain;

impl Procedure for Maintain {
    fn name(&self) -> &'static str {
        "maintain"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const {
            &[
                Parameter::optional("namespace", Kind::Text),
                Parameter::optional("dry_run", Kind::Boolean),
            ]
        }
    }

    fn columns(&self) -> Columns {
        const { &[("table_name", Utf8), ("action", Utf8), ("status", Utf8), ("detail", Utf8)] }
    }

    fn writes(&self, arguments: &Arguments) -> bool {
        arguments.boolean("dry_run") != Some(true)
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        refuse_transaction(context, "maintain tables")?;
        let within =
            arguments.text("namespace").map(|_| arguments.dotted_name("namespace")).transpose()?;
        let (catalog, namespaces) = lookup::namespaces_within(context, within.as_deref()).await?;
        let round = Round {
            context,
            bookmarks: Bookmarks::in_catalog(&catalog).await,
            is_dry: !self.writes(arguments),
        };
        let mut rows = Vec::new();
        for namespace in &namespaces {
            for ident in listing::tables(catalog.as_ref(), namespace).await? {
                let name = format!("{}.{ident}", catalog.name());
                let mut note = |action: &str, status: &str, detail| {
                    rows.push([name.clone(), action.to_owned(), status.to_owned(), detail])
                };
                let tended = match Table::load(Arc::clone(&catalog), &ident).await {
                    Ok(table) => round.tend(table, &mut note).boxed().await,
                    Err(error) => Err(error),
                };
                match tended {
                    // It was dropped or renamed after it was listed.
                    Ok(()) | Err(Error::NotFound { kind: "table", .. }) => {}
                    Err(error) => note("health", "failed", error.to_string()),
                }
            }
        }
        Ok((0..4)
            .map(|at| {
                Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row[at]))) as ArrayRef
            })
            .collect())
    }
}

struct Round<'a> {
    context: &'a StatementContext,
    bookmarks: Bookmarks,
    is_dry: bool,
}

impl Round<'_> {
    async fn tend(
        &self,
        mut table: Table,
        note: &mut (impl FnMut(&str, &str, String) + Send),
    ) -> Result<(), Error> {
        let mut checks = diagnose(&table, Some(&self.bookmarks)).await?;
        for action in ACTIONS {
            let calls_for_it =
                |check: &&Check| check.needs_attention && check.remedy.procedure() == action;
            // Of two that call for a compaction, the second does more.
            let Some(check) = checks.iter().rfind(calls_for_it) else { continue };
            let applied = self.apply(&table, &check.remedy).boxed().await;
            self.context.end_step();
            match applied {
                Ok(None) => continue,
                Ok(Some(_)) if self.is_dry => note(action, "planned", check.detail.clone()),
                Ok(Some((status, detail))) => note(action, status, detail),
                Err(error) => note(
                    action,
                    if is_conflict(&error) { GAVE_WAY } else { "failed" },
                    SqlError::from(error).message().to_owned(),
                ),
            }
            if !self.is_dry {
                table = table.refresh().await?;
                checks = diagnose(&table, Some(&self.bookmarks)).await?;
            }
        }
        Ok(())
    }

    /// Gives the status and what was done, or `None` if there turns out to be nothing to do.
    async fn apply(
        &self,
        table: &Table,
        remedy: &Remedy,
    ) -> Result<Option<(&'static str, String)>> {
        let planned = Ok(Some(("planned", String::new())));
        let done = |is_any: bool, detail: String| Ok(is_any.then_some(("done", detail)));
        match remedy {
            Remedy::Compact { applies_deletes } => {
                match Compaction::plan(self.context.state(), table, *applies_deletes).await? {
                    None => Ok(None),
                    Some(_) if self.is_dry => planned,
                    Some(compaction) => {
                        let (files, report) = (compaction.file_count(), compaction.run().await?);
                        let (rewritten, added, deletes) = (
                            report.rewritten_files,
                            report.added_files,
                            report.removed_delete_files,
                        );
                        match report.failed_files {
                            0 => done(
                                files > 0 || deletes > 0,
                                format!(
                                    "data files: {rewritten} rewritten as {added}; delete files removed: {deletes}"
                                ),
                            ),
                            left => Ok(Some((
                                GAVE_WAY,
                                format!("left {left} of {files} data files to their writers"),
                            ))),
                        }
                    }
                }
            }
            Remedy::Expire | Remedy::RemoveMetadata if !table.metadata().collects_garbage() => {
                Ok(None)
            }
            _ if self.is_dry => planned,
            Remedy::RewriteManifests => {
                let manifests =
                    maintenance::rewrite_manifests(table, RewriteManifestsOptions::default())
                        .await
                        .map_err(external)?;
                done(
                    manifests.rewritten > 0,
                    format!("manifests: {} rewritten as {}", manifests.rewritten, manifests.added),
                )
            }
            Remedy::Expire => {
                let expired = maintenance::expire_sparing(
                    table,
                    ExpireOptions::default(),
                    Some(&self.bookmarks),
                )
                .await
                .map_err(external)?;
                done(
                    expired.snapshots > 0,
                    format!(
                        "snapshots expired: {}; bytes freed: {}",
                        expired.snapshots, expired.bytes
                    ),
                )
            }
            Remedy::RemoveMetadata => {
                let files = maintenance::remove_old_metadata(table).await.map_err(external)?;
                let bytes: u64 = files.iter().map(|file| file.size).sum();
                done(
                    !files.is_empty(),
                    format!("metadata files deleted: {}; bytes freed: {bytes}", files.len()),
                )
            }
        }
    }
}
